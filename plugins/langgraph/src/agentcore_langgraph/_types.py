"""LangGraph's names for annotations, its classes of warning, and its old way to pause."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from typing_extensions import TypedDict, TypeVar

from agentcore.errors import GraphInterrupt
from agentcore.types import Interrupt
from agentcore_langgraph._versions import TESTED_WITH

__version__ = TESTED_WITH["langgraph"]

INTERRUPT = "__interrupt__"

StateT = TypeVar("StateT")
ContextT = TypeVar("ContextT", default=None)
InputT = TypeVar("InputT", default=StateT)
OutputT = TypeVar("OutputT", default=StateT)

Prompt: TypeAlias = Any
StateSchemaType: TypeAlias = type[Any]
StructuredResponse: TypeAlias = Any
StructuredResponseSchema: TypeAlias = dict[str, Any] | type[Any]
SubgraphStatus: TypeAlias = str
ToolCallWrapper: TypeAlias = Callable[..., Any]
AsyncToolCallWrapper: TypeAlias = Callable[..., Awaitable[Any]]
TransformerFactory: TypeAlias = Callable[..., Any]

# At run time a TypedDict is a dict, and calling one makes a dict of its keywords.
ActionRequest = HumanInterrupt = HumanInterruptConfig = HumanResponse = dict
ChannelVersions = Checkpoint = CheckpointMetadata = ProtocolEvent = ToolCallWithContext = dict
CheckpointPayload = CheckpointTask = DebugPayload = TaskPayload = TaskResultPayload = ToolsPayload = dict
CheckpointStreamPart = CustomStreamPart = DebugStreamPart = MessagesStreamPart = StreamPart = dict
TasksStreamPart = ToolsStreamPart = UpdatesStreamPart = ValuesStreamPart = dict


class DeprecatedKwargs(TypedDict):
    """For the annotation of a function's other keywords."""


class NodeInterrupt(GraphInterrupt):
    """Raised by a node to pause the run. Continue with None, and the node runs again."""

    def __init__(self, value: Any, id: str | None = None) -> None:
        super().__init__([Interrupt(value) if id is None else Interrupt(value, id)])


class LangGraphDeprecationWarning(DeprecationWarning):
    """What programs filter, and libraries warn with. AgentCore itself never does."""


LangGraphDeprecatedSinceV05 = LangGraphDeprecatedSinceV10 = LangGraphDeprecationWarning
LangGraphDeprecatedSinceV11 = LangGraphDeprecatedSinceV13 = LangGraphDeprecationWarning
