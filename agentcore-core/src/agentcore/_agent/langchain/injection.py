"""The parameters of a tool that the graph fills, and the model neither sees nor sets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from agentcore._agent.langchain.bases import HiddenArgument, HiddenType
from agentcore._agent.langchain.conversation import read_field
from agentcore._contract.injection import Injected, WholeContext
from agentcore._runtime.streams.tool_calls import emit_delta
from agentcore.graph._typing import ContextT, LooselyGeneric, StateT
from agentcore.runtime import ExecutionInfo, get_runtime

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore

_ABSENT = object()


class _Unchecked(Injected):
    """A marker of a parameter whose value pydantic neither validates nor dumps."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """A schema that takes any value. langchain-core would validate and dump a whole state."""
        from pydantic_core import core_schema

        if hasattr(source, "model_validate"):  # The tool wants that model, whatever the state is.
            return handler(source)
        unread = core_schema.plain_serializer_function_ser_schema(lambda value: None)
        return core_schema.any_schema(serialization=unread)


class InjectedState(_Unchecked, HiddenArgument):
    """Marks a tool's parameter that gets the graph's state.

    `Annotated[dict, InjectedState]` gets all of it, and `Annotated[T, InjectedState("key")]` one key.
    """

    field: str | None = None

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(_Unchecked, HiddenArgument):
    """Marks a tool's parameter that gets the graph's store: `Annotated[BaseStore, InjectedStore()]`."""


@dataclass
class ToolRuntime(_Unchecked, WholeContext, HiddenType, LooselyGeneric, Generic[ContextT, StateT]):
    """What the graph knows about a tool call. A tool's parameter of this type gets it."""

    state: StateT
    context: ContextT
    config: Any
    stream_writer: Callable[[Any], None]
    tool_call_id: str | None
    store: BaseStore | None
    tools: list[Any] = field(default_factory=list)
    execution_info: ExecutionInfo | None = None
    server_info: None = None

    @property
    def idempotency_key(self) -> str:
        """A key to pass on to a service, the same each time that this call is tried. Read it in the tool."""
        return get_runtime().idempotency_key

    def emit_output_delta(self, delta: Any) -> None:
        """Send a part of the tool's output to the `tools` stream. Without such a stream, it does nothing."""
        emit_delta(delta)


def values_for(
    markers: Mapping[str, Any], optional: Collection[str], runtime: ToolRuntime, messages_key: str
) -> dict[str, Any]:
    """The value of each marked parameter. Markers that are not ours are left to whoever knows them."""
    state = {messages_key: runtime.state} if isinstance(runtime.state, list) else runtime.state
    values: dict[str, Any] = {}
    for name, marker in markers.items():
        kind = marker if isinstance(marker, type) else type(marker)
        if issubclass(kind, ToolRuntime):
            values[name] = runtime
        elif issubclass(kind, InjectedStore):
            if runtime.store is None:
                raise ValueError(f"The tool's parameter {name!r} needs a store. Pass store= to compile().")
            values[name] = runtime.store
        elif issubclass(kind, InjectedState):
            value = read_field(state, marker.field, _ABSENT) if marker.field else state
            if value is not _ABSENT:
                values[name] = value
            elif name not in optional:
                error_class = ValueError if isinstance(runtime.state, list) else KeyError  # As in LangGraph.
                raise error_class(
                    f"The tool's parameter {name!r} needs the state's {marker.field!r}, which is not set. "
                    "Set it, or give the parameter a default."
                )
    return values
