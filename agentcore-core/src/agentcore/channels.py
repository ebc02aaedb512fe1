"""LangGraph's channel objects, which AgentCore does not have."""

raise ImportError(
    "AgentCore has no channel objects. A plain key keeps its last value, Annotated[T, reducer] folds "
    "updates, add_edge([a, b], c) is a barrier, and context= carries what should not be saved."
)
