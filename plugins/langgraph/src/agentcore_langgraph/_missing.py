"""What to use in place of each part of LangGraph that AgentCore lacks."""

_OWN_ENCODING = (
    "AgentCore's checkpointers encode values themselves, and take no serde=. For a class that they refuse, "
    "call agentcore.checkpoint.serde.register_type. To encrypt threads, encrypt the database."
)
STREAM_MODES = 'Stream with stream_mode=, or with astream_events(version="v2").'
_CHECKPOINTS = "Read threads with graph.get_state. To write a checkpointer, subclass BaseCheckpointSaver."
_CHANNELS = "Annotate the key with a reducer or with EphemeralValue, and join with add_edge([a, b], c)."
_GRAPHS = "Build the graph with StateGraph or entrypoint."
_CUSTOM_STREAM = 'Send data with get_stream_writer(), and read it with stream_mode="custom".'
_RUNS = "To stop a run between steps, use agentcore.runs.Runner. Pass the user in context=."
_STORES = "Use InMemoryStore, SqliteStore or PostgresStore, or subclass BaseStore."
_TOOL_NODE = "Use ToolNode, which checks each call's arguments."
_ELSEWHERE = "docs/recipes/move-from-langgraph.md lists what AgentCore has."

_FOR_MODULES = {
    "cache": "Use InMemoryCache, or subclass BaseCache.",
    "callbacks": "Read pauses from the stream, or from graph.get_state.",
    "channels": _CHANNELS,
    "checkpoint": "Use InMemorySaver, SqliteSaver or PostgresSaver. " + _CHECKPOINTS,
    "checkpoint.serde": _OWN_ENCODING,
    "graph.ui": _CUSTOM_STREAM,
    "managed": "Use RemainingSteps or IsLastStep, or pass the value in context=.",
    "prebuilt": _TOOL_NODE,
    "pregel": _GRAPHS,
    "store": _STORES,
    "stream": STREAM_MODES,
}
"""Each entry also stands for the modules under it."""

_FOR_NAMES = {
    name: advice
    for names, advice in {
        "AnyValue LastValueAfterFinish NamedBarrierValue NamedBarrierValueAfterFinish Topic": _CHANNELS,
        "DeltaChannelHistory PersistentDict copy_checkpoint create_checkpoint empty_checkpoint": _CHECKPOINTS,
        "CONFIG_KEY_CHECKPOINTER get_checkpoint_id get_checkpoint_metadata": _CHECKPOINTS,
        "EmptyChannelError NodeBuilder PregelExecutableTask TASKS TaskNotFound": _GRAPHS,
        "BaseUser GraphDrained RunControl": _RUNS,
        "ensure_embeddings get_text_at_path tokenize_path validate_op_namespace": _STORES,
        "ValidationNode msg_content_output": _TOOL_NODE,
        "create_tool_calling_executor": "Use create_react_agent.",
        "ErrorCode": "Catch the error by its class.",
        "NodeCancelledError": "Catch asyncio.CancelledError.",
        "UnknownInterruptError is_invalid_resume": "Catch agentcore.errors.ResumeError.",
        "RemainingStepsManager": "Annotate the key with RemainingSteps.",
        "RemoteException": "Call the server with langgraph_sdk.",
        "default_retry_on": "It is the default of RetryPolicy().retry_on.",
        "ensure_valid_checkpointer": "compile() checks the checkpointer.",
        "input_message_id": "Give the message an id of your own.",
    }.items()
    for name in names.split()
}


def explain(path: str) -> str:
    """The text of the error for a module or a name. `path` is its dotted name without the package's."""
    advice = _FOR_NAMES.get(path.rpartition(".")[2])
    module = path
    while module and module not in _FOR_MODULES:
        module = module.rpartition(".")[0]
    return f"AgentCore has no langgraph.{path}. {advice or _FOR_MODULES.get(module, _ELSEWHERE)}"
