"""A cache that lasts as long as its process."""

from __future__ import annotations

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from agentcore.cache.base import BaseCache, FullKey, Namespace

__all__ = ["InMemoryCache"]


class InMemoryCache(BaseCache):
    """Keeps and hands out copies. Past `max_size` values, it forgets the one that was used longest ago."""

    def __init__(self, *, max_size: int | None = None) -> None:
        self._max_size = math.inf if max_size is None else max_size
        self._entries: OrderedDict[FullKey, tuple[Any, float]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        found = {}
        with self._lock:
            for key in keys:
                value, expires = self._entries.pop(key, (None, -math.inf))
                if expires > time.time():
                    self._entries[key], found[key] = (value, expires), value
        return {key: deepcopy(value) for key, value in found.items()}

    def set(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        now = time.time()
        entries = {
            k: (deepcopy(value), math.inf if ttl is None else now + ttl) for k, (value, ttl) in pairs.items()
        }
        with self._lock:
            self._entries.update(entries)
            while self._entries and (
                len(self._entries) > self._max_size or next(iter(self._entries.values()))[1] <= now
            ):
                self._entries.popitem(last=False)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        with self._lock:
            for key in [key for key in self._entries if namespaces is None or key[0] in namespaces]:
                del self._entries[key]
