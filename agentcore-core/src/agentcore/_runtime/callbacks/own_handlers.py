"""The callbacks that a run gives its nodes. Imported only if the program has langchain-core's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager

from agentcore._runtime.callbacks.model_usage import RECORDER
from agentcore._runtime.foreign_calls import GUARD
from agentcore._runtime.foreign_graphs import foreign_graph_type
from agentcore._runtime.streams.langchain_tools import TOOL_HANDLER

if TYPE_CHECKING:
    from agentcore._runtime.streams.stream import Stream

_NO_RUN = UUID(int=0)


def with_own_handlers(
    callbacks: Any, streams: Sequence[Stream], *, counts_usage: bool, refuses_langgraph: bool
) -> Any:
    """The callbacks, with the handlers that the run's streams, its accounts and its checkpoints need."""
    handlers: list[BaseCallbackHandler] = []
    if streams:
        handlers += (stream.token_handler() for stream in streams if "messages" in stream.modes)
        if any("tools" in stream.modes for stream in streams):
            handlers.append(TOOL_HANDLER)  # It tells all of the streams.
    if refuses_langgraph and foreign_graph_type():
        handlers.append(GUARD)
    if counts_usage:
        handlers.append(RECORDER)
    return _with_handlers(callbacks, handlers)


def _with_handlers(callbacks: Any, handlers: list[BaseCallbackHandler]) -> Any:
    """The callbacks with more handlers. They may be None, a list of handlers, or a callback manager."""
    if not callbacks:  # Even if nobody listens, `dispatch_custom_event` raises unless they name a parent.
        return CallbackManager(handlers, handlers.copy(), _NO_RUN)
    if isinstance(callbacks, list):
        return [*(other for other in callbacks if other not in handlers), *handlers]
    manager = callbacks.copy() if handlers else callbacks
    for handler in handlers:
        manager.add_handler(handler, inherit=True)
    return manager
