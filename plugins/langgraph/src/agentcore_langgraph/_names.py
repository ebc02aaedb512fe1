"""Where each name of `langgraph` comes from. Modules are named without the package, as in "graph.state"."""

CORE_MODULES = (
    "cache.base",
    "cache.memory",
    "channels",
    "checkpoint.base",
    "checkpoint.memory",
    "checkpoint.postgres",
    "checkpoint.postgres.aio",
    "checkpoint.sqlite",
    "checkpoint.sqlite.aio",
    "config",
    "constants",
    "errors",
    "func",
    "graph",
    "graph.message",
    "graph.state",
    "managed",
    "managed.is_last_step",
    "prebuilt",
    "prebuilt.chat_agent_executor",
    "prebuilt.tool_node",
    "runtime",
    "store.base",
    "store.memory",
    "store.postgres",
    "store.postgres.aio",
    "store.postgres.base",
    "store.sqlite",
    "store.sqlite.aio",
    "store.sqlite.base",
    "types",
)
"""These have all the names that the core's module of the same path exports."""

_BUILDERS = "agentcore_langgraph._builders"
_CHANNELS = "agentcore_langgraph._channels"
_COMMANDS = "agentcore_langgraph._commands"
_CONFIG = "agentcore_langgraph._config"
_INERT = "agentcore_langgraph._inert"
_PREBUILT = "agentcore_langgraph._prebuilt"
_RUNNABLE = "agentcore_langgraph._runnable"
_TYPES = "agentcore_langgraph._types"

_CONSTANTS = "CONF CONFIG_KEY_READ CONFIG_KEY_RUNTIME CONFIG_KEY_SEND"

ADDED_NAMES: dict[str, dict[str, str]] = {
    "_internal._config": {_CONFIG: "ensure_config patch_configurable"},
    "_internal._constants": {_CONFIG: _CONSTANTS},
    "_internal._runnable": {_RUNNABLE: "RunnableCallable RunnableLike"},
    "_internal._typing": {_TYPES: "DeprecatedKwargs"},
    "channels": {_CHANNELS: "BinaryOperatorAggregate DeltaChannel LastValue"},
    "channels.binop": {_CHANNELS: "BinaryOperatorAggregate"},
    "channels.delta": {_CHANNELS: "DeltaChannel"},
    "channels.ephemeral_value": {"agentcore.channels": "EphemeralValue"},
    "channels.last_value": {_CHANNELS: "LastValue"},
    "channels.untracked_value": {"agentcore.channels": "UntrackedValue"},
    "checkpoint.base": {_TYPES: "ChannelVersions Checkpoint CheckpointMetadata"},
    "checkpoint.memory": {"agentcore.checkpoint.base": "BaseCheckpointSaver"},
    "config": {_CONFIG: "get_config get_store", "langchain_core.runnables": "RunnableConfig"},
    "constants": {
        _CONFIG: f"{_CONSTANTS} TAG_HIDDEN",
        "agentcore.types": "Interrupt Send",
        _TYPES: "INTERRUPT",
    },
    "errors": {_TYPES: "NodeInterrupt"},
    "func": {_BUILDERS: "entrypoint task"},
    "graph": {_BUILDERS: "MessageGraph StateGraph"},
    "graph.message": {_BUILDERS: "MessageGraph", "langchain_core.messages": "BaseMessage"},
    "graph.state": {
        _BUILDERS: "StateGraph",
        _COMMANDS: "Command",
        "agentcore.types": "Send",
        "langchain_core.runnables": "RunnableConfig",
    },
    "prebuilt": {_PREBUILT: "ToolNode create_react_agent", _INERT: "ToolCallTransformer"},
    "prebuilt.chat_agent_executor": {
        _PREBUILT: "AgentStatePydantic AgentStateWithStructuredResponse _should_bind_tools"
        " AgentStateWithStructuredResponsePydantic create_react_agent",
        _TYPES: "Prompt StateSchemaType StructuredResponse StructuredResponseSchema",
    },
    "prebuilt.interrupt": {_TYPES: "ActionRequest HumanInterrupt HumanInterruptConfig HumanResponse"},
    "prebuilt.tool_node": {
        _PREBUILT: "ToolNode",
        _TYPES: "AsyncToolCallWrapper ToolCallWithContext ToolCallWrapper",
        "langchain_core.messages": "ToolCall ToolMessage",
        "langchain_core.tools": "BaseTool InjectedToolArg",
    },
    "pregel": {_BUILDERS: "Pregel"},
    "pregel.main": {_BUILDERS: "Pregel"},
    "pregel.remote": {_INERT: "RemoteGraph"},
    "pregel.types": {
        "agentcore.types": "All CachePolicy PregelTask RetryPolicy StateSnapshot StateUpdate StreamMode"
        " StreamWriter"
    },
    "store.memory": {"agentcore.store.base": "BaseStore"},
    "stream": {_INERT: "StreamChannel StreamTransformer", _TYPES: "ProtocolEvent"},
    "stream._mux": {_INERT: "StreamMux", _TYPES: "TransformerFactory"},
    "stream._types": {_INERT: "StreamTransformer", _TYPES: "ProtocolEvent"},
    "stream.run_stream": {_INERT: "AsyncSubgraphRunStream SubgraphRunStream"},
    "stream.stream_channel": {_INERT: "StreamChannel"},
    "stream.transformers": {_INERT: "MessagesTransformer _TasksLifecycleBase", _TYPES: "SubgraphStatus"},
    "types": {
        _COMMANDS: "Command",
        _TYPES: "CheckpointPayload CheckpointStreamPart CheckpointTask CustomStreamPart DebugPayload"
        " DebugStreamPart MessagesStreamPart StreamPart TaskPayload TaskResultPayload TasksStreamPart"
        " ToolsPayload ToolsStreamPart UpdatesStreamPart ValuesStreamPart",
    },
    "typing": {_TYPES: "ContextT InputT OutputT StateT"},
    "utils.config": {_CONFIG: "ensure_config get_config get_store patch_configurable"},
    "utils.runnable": {_RUNNABLE: "RunnableCallable RunnableLike"},
    "version": {_TYPES: "__version__"},
    "warnings": {
        _TYPES: "LangGraphDeprecatedSinceV05 LangGraphDeprecatedSinceV10 LangGraphDeprecatedSinceV11"
        " LangGraphDeprecatedSinceV13 LangGraphDeprecationWarning"
    },
}
"""For each module, the names that it gains or has in another form, by where they are defined."""
