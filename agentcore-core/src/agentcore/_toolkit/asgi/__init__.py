"""The parts of `agentcore.asgi`."""
