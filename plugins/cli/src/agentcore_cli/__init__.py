"""The agentcore command."""
