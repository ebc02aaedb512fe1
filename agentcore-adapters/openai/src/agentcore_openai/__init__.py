"""OpenAI and compatible servers as AgentCore models."""
