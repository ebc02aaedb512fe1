"""AgentCore."""
