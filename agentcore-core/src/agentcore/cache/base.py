"""The base of every cache."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

__all__ = ["BaseCache", "FullKey", "Namespace"]

Namespace: TypeAlias = tuple[str, ...]
"""Names the work: a node, or a task."""
FullKey: TypeAlias = tuple[Namespace, str]
"""The work, and a digest of its input."""


class BaseCache(ABC):
    """Implement the three sync methods. Override their twins too if they would block the event loop."""

    @abstractmethod
    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """The values of those keys that are present and have not expired."""

    @abstractmethod
    def set(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        """Keep each value, for its number of seconds if it has one."""

    @abstractmethod
    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Forget those namespaces, or all."""

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        """`get` for asyncio."""
        return self.get(keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        """`set` for asyncio."""
        self.set(pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """`clear` for asyncio."""
        self.clear(namespaces)
