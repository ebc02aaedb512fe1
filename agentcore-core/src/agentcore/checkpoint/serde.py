"""LangGraph's serializers, which AgentCore does not have."""

raise ImportError(
    "AgentCore's checkpointers take no serializer. To store a type of your own, use "
    "agentcore.checkpoint.register_type."
)
