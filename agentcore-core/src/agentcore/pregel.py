"""LangGraph's low-level graph API, which AgentCore does not have."""

raise ImportError(
    "AgentCore has no raw Pregel. Build graphs with agentcore.graph.StateGraph or agentcore.func.entrypoint; "
    "for an annotation or an isinstance check, use agentcore.graph.CompiledStateGraph."
)
