"""A language model that runs inside your process, as an AgentCore model."""
