"""The command `agentcore swarm`."""
