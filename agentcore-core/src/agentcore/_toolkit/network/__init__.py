"""The parts of `agentcore.network`."""
