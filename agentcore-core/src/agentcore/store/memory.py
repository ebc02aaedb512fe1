"""A store that lasts as long as its process."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager

from agentcore.store._operations import Namespace
from agentcore.store._rows import Row, RowStore
from agentcore.store.base import IndexConfig

__all__ = ["InMemoryStore"]


class InMemoryStore(RowStore):
    """A store in this process's memory. With an `index`, it can search by meaning.

    A search without a query lists items by namespace and then by key, each in the order of its first put.
    """

    _waits_for_io = False

    def __init__(self, *, index: IndexConfig | None = None) -> None:
        super().__init__(index)
        self._lock = threading.RLock()
        self._rows: dict[Namespace, dict[str, Row]] = {}

    def _access(self, *, writes: bool) -> AbstractContextManager[object]:
        return self._lock

    def _read(self, namespace: Namespace, key: str) -> Row | None:
        return self._rows.get(namespace, {}).get(key)

    def _scan(self, prefix: Namespace) -> Generator[Row, None, None]:
        for namespace, rows in self._rows.items():
            if namespace[: len(prefix)] == prefix:
                yield from rows.values()

    def _namespaces(self) -> Iterable[Namespace]:
        return self._rows

    def _write(self, row: Row) -> None:
        self._rows.setdefault(row.namespace, {})[row.key] = row

    def _erase(self, namespace: Namespace, key: str) -> None:
        rows = self._rows.get(namespace, {})
        if rows.pop(key, None) and not rows:
            del self._rows[namespace]
