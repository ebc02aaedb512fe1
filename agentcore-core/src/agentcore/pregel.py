"""LangGraph's low-level graph API, which AgentCore does not have."""

from agentcore._types.old_spellings import USE_THE_PLUGIN

raise ImportError(
    "AgentCore has no raw Pregel. Build graphs with agentcore.graph.StateGraph or agentcore.func.entrypoint; "
    f"for an annotation or an isinstance check, use agentcore.graph.CompiledStateGraph. {USE_THE_PLUGIN}"
)
