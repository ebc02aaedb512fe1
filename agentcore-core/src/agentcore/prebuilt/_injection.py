"""The parameters of a tool that the graph fills, and the model neither sees nor sets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from agentcore._contract.injection import Injected, WholeContext
from agentcore.graph._typing import ContextT, LooselyGeneric, StateT
from agentcore.prebuilt._bases import HiddenArgument, HiddenType
from agentcore.prebuilt._conversation import read
from agentcore.runtime import ExecutionInfo, get_runtime

if TYPE_CHECKING:
    from agentcore.store.base import BaseStore

_ABSENT = object()


class _Unchecked(Injected):
    """A marker of a parameter whose value pydantic neither validates nor dumps."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """langchain-core validates and dumps each argument. For a state that is slow, and can fail."""
        from pydantic_core import core_schema

        if hasattr(source, "model_validate"):  # The tool wants that model, whatever the state is.
            return handler(source)
        unread = core_schema.plain_serializer_function_ser_schema(lambda value: None)
        return core_schema.any_schema(serialization=unread)


class InjectedState(_Unchecked, HiddenArgument):
    """`Annotated[T, InjectedState]` gets the graph's state, and `InjectedState("key")` one key of it."""

    field: str | None = None

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(_Unchecked, HiddenArgument):
    """`Annotated[BaseStore, InjectedStore()]` gets the graph's store."""


@dataclass
class ToolRuntime(_Unchecked, WholeContext, HiddenType, LooselyGeneric, Generic[ContextT, StateT]):
    """A tool's parameter of this type gets what the graph knows about the call."""

    state: StateT
    context: ContextT
    config: Any
    stream_writer: Callable[[Any], None]
    tool_call_id: str | None
    store: BaseStore | None
    tools: list[Any] = field(default_factory=list)
    execution_info: ExecutionInfo | None = None

    @property
    def idempotency_key(self) -> str:
        """Read inside the tool: a key to pass on, which is the same each time that this call is tried."""
        return get_runtime().idempotency_key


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
            value = read(state, marker.field, _ABSENT) if marker.field else state
            if value is not _ABSENT:
                values[name] = value
            elif name not in optional:
                raise (ValueError if isinstance(runtime.state, list) else KeyError)(
                    f"The tool's parameter {name!r} needs the state's {marker.field!r}, which is not set. "
                    "Set it, or give the parameter a default."
                )
    return values
