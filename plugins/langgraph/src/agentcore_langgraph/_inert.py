"""Classes that libraries name or subclass when they are imported, for features that AgentCore refuses.

Stream transformers act only in version 3 of the events, so nothing ever calls one. Making any of the others
raises, and none can change a result.
"""

from __future__ import annotations

from types import GenericAlias
from typing import Any, ClassVar

from agentcore_langgraph._missing import STREAM_MODES


class StreamTransformer:
    """The base of what reshapes the events of version 3."""

    required_stream_modes: ClassVar[tuple[str, ...]] = ()

    def __init__(self, scope: tuple[str, ...] = ()) -> None:
        self.scope = scope


class _Refused:
    """The base of a class that can be named, and not made."""

    _advice: ClassVar[str] = STREAM_MODES
    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise NotImplementedError(f"AgentCore has no {type(self).__name__}. {self._advice}")


class RemoteGraph(_Refused):
    _advice = "Call the server from a node, with langgraph_sdk's client."


class AsyncSubgraphRunStream(_Refused): ...


class MessagesTransformer(_Refused): ...


class StreamChannel(_Refused): ...


class StreamMux(_Refused): ...


class SubgraphRunStream(_Refused): ...


class ToolCallTransformer(_Refused): ...


class _TasksLifecycleBase(_Refused): ...
