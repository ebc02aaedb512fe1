"""The callbacks that a run gives its nodes. Imported only if the program has langchain-core's."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager

_NO_RUN = UUID(int=0)


def with_handlers(callbacks: Any, handlers: list[BaseCallbackHandler]) -> Any:
    """The callbacks with more handlers. They may be None, a list of handlers, or a callback manager."""
    if not callbacks:  # Even if nobody listens, `dispatch_custom_event` raises unless they name a parent.
        return CallbackManager(handlers, handlers.copy(), _NO_RUN)
    if isinstance(callbacks, list):
        return [*(other for other in callbacks if other not in handlers), *handlers]
    manager = callbacks.copy() if handlers else callbacks
    for handler in handlers:
        manager.add_handler(handler, inherit=True)
    return manager
