"""A cache that lasts as long as its process."""

from __future__ import annotations

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from agentcore.cache.base import BaseCache, FullKey, Namespace

__all__ = ["InMemoryCache"]


class _CacheEntry(NamedTuple):
    """A cached value, and when it expires, in seconds since 1970."""

    value: Any
    expires_at: float


class InMemoryCache(BaseCache):
    """A cache in this process's memory. It keeps and hands out copies.

    Past `max_size` values, it forgets the one that was used longest ago.
    """

    def __init__(self, *, max_size: int | None = None) -> None:
        self._max_size = math.inf if max_size is None else max_size
        self._entries: OrderedDict[FullKey, _CacheEntry] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        found = {}
        with self._lock:
            for key in keys:
                entry = self._entries.pop(key, None)
                if entry is not None and entry.expires_at > time.time():
                    self._entries[key] = entry  # At the end, as the one that was used last.
                    found[key] = entry.value
        return {key: deepcopy(value) for key, value in found.items()}

    def set(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        now = time.time()
        entries = {
            key: _CacheEntry(deepcopy(value), math.inf if ttl is None else now + ttl)
            for key, (value, ttl) in pairs.items()
        }
        with self._lock:
            self._entries.update(entries)
            while self._entries:
                oldest = next(iter(self._entries.values()))
                if len(self._entries) <= self._max_size and oldest.expires_at > now:
                    break
                self._entries.popitem(last=False)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        with self._lock:
            for namespace, digest in list(self._entries):
                if namespaces is None or namespace in namespaces:
                    del self._entries[namespace, digest]

    # Memory never waits, so these need no OS thread.

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        return self.get(keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        self.set(pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self.clear(namespaces)
