"""A SQLite file as read-only tools for an AgentCore agent."""
