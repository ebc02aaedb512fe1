"""The store that a chat's tools get."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import ExitStack

from agentcore import default_registry
from agentcore.store.base import BaseStore, Op, Result


class ChatStore(BaseStore):
    """A store in the threads' own database. It opens at its first use, so that other chats add no table."""

    def __init__(self, checkpointer_spec: str) -> None:
        self._spec = checkpointer_spec
        self._store: BaseStore | None = None
        self._lock = threading.Lock()
        self._opened = ExitStack()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        with self._lock:
            if self._store is None:
                self._store = default_registry.stores.build(self._spec)
                if close := getattr(self._store, "close", None):
                    self._opened.callback(close)
            store = self._store
        return store.batch(ops)

    def close(self) -> None:
        self._opened.close()
