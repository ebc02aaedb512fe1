"""The base of every cache."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from agentcore._concurrency.os_threads import in_thread

__all__ = ["BaseCache", "FullKey", "Namespace"]

Namespace: TypeAlias = tuple[str, ...]
"""The name of the node or the task whose results are cached."""
FullKey: TypeAlias = tuple[Namespace, str]
"""A namespace, and a digest of the input."""


class BaseCache(ABC):
    """A place that keeps the results of nodes and tasks, by their input.

    A subclass implements `get`, `set` and `clear`. The async methods run those on an OS thread, unless it
    overrides them too.
    """

    def __class_getitem__(cls, arguments: object) -> Any:
        """Take LangGraph's type argument, as in `BaseCache[str]`."""
        return cls

    @abstractmethod
    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """Return the values of those keys that are present and have not expired."""

    @abstractmethod
    def set(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        """Keep values. Each key has a pair: the value, and its seconds to live or None for no limit."""

    @abstractmethod
    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Forget those namespaces, or all."""

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """`get` for asyncio."""
        return await in_thread(self.get, keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        """`set` for asyncio."""
        await in_thread(self.set, pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """`clear` for asyncio."""
        await in_thread(self.clear, namespaces)
