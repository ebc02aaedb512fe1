"""The interface of a store. Every call becomes an operation, so a store of your own needs only `batch`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal, TypedDict

from agentcore._concurrency.bridges import in_thread
from agentcore.store._operations import (
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Namespace,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    checked,
)

__all__ = [
    "NOT_PROVIDED",
    "BaseStore",
    "GetOp",
    "IndexConfig",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "NotProvided",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "TTLConfig",
]


class IndexConfig(TypedDict, total=False):
    """Turns on search by meaning."""

    embed: Any
    """A function from texts to vectors (sync or async), LangChain `Embeddings`, or an embedder's spec."""
    dims: int
    """The vectors' length, for stores that must know it in advance."""
    fields: list[str] | None
    """The paths of the parts to embed. By default the whole value is one text."""


class TTLConfig(TypedDict, total=False):
    """When items expire. Times are in minutes."""

    default_ttl: float | None
    refresh_on_read: bool
    sweep_interval_minutes: float | None


class NotProvided(Enum):
    """Tells an omitted `ttl`, which is the store's default, from None, which is forever."""

    NOT_PROVIDED = "not provided"
    """As a `ttl`: the store's default."""

    def __bool__(self) -> bool:
        return False


NOT_PROVIDED = NotProvided.NOT_PROVIDED
_Fields = Literal[False] | list[str] | None


class BaseStore(ABC):
    """Dicts under a namespace, which is a tuple of labels, and a key."""

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Carry out the operations, and return a result for each."""

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        """The item, or None."""
        item: Item | None = self.__run(GetOp(namespace, key, self.__refreshes(refresh_ttl)))
        return item

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: _Fields = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Add or replace an item. `index` names the fields to embed, or is False for none."""
        self.__run(PutOp(namespace, key, value, index, self.__lifetime(ttl)))

    def delete(self, namespace: Namespace, key: str) -> None:
        """Remove the item, if there is one."""
        self.__run(PutOp(namespace, key, None))

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """The items under a prefix that pass `filter`. With an index, those nearest `query` come first."""
        op = SearchOp(namespace_prefix, filter, limit, offset, query, self.__refreshes(refresh_ttl))
        items: list[SearchItem] = self.__run(op)
        return items

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """The namespaces that hold items, sorted, and cut to `max_depth` labels."""
        names: list[Namespace] = self.__run(ListNamespacesOp(_ends(prefix, suffix), max_depth, limit, offset))
        return names

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """`batch`, by default on a worker thread."""
        return await in_thread(self.batch, ops)

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        """See `get`."""
        item: Item | None = await self.__arun(GetOp(namespace, key, self.__refreshes(refresh_ttl)))
        return item

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: _Fields = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """See `put`."""
        await self.__arun(PutOp(namespace, key, value, index, self.__lifetime(ttl)))

    async def adelete(self, namespace: Namespace, key: str) -> None:
        """See `delete`."""
        await self.__arun(PutOp(namespace, key, None))

    async def asearch(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """See `search`."""
        op = SearchOp(namespace_prefix, filter, limit, offset, query, self.__refreshes(refresh_ttl))
        items: list[SearchItem] = await self.__arun(op)
        return items

    async def alist_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """See `list_namespaces`."""
        op = ListNamespacesOp(_ends(prefix, suffix), max_depth, limit, offset)
        names: list[Namespace] = await self.__arun(op)
        return names

    # These names are mangled so that they can't clash with those of an existing subclass.

    def __run(self, op: Op) -> Any:
        results = self.batch([checked(op)])
        return None if isinstance(op, PutOp) else results[0]

    async def __arun(self, op: Op) -> Any:
        results = await self.abatch([checked(op)])
        return None if isinstance(op, PutOp) else results[0]

    def __refreshes(self, wish: bool | None) -> bool:
        return (self.ttl_config or {}).get("refresh_on_read", True) if wish is None else wish

    def __lifetime(self, ttl: float | NotProvided | None) -> float | None:
        if isinstance(ttl, NotProvided):
            return (self.ttl_config or {}).get("default_ttl")
        if ttl is not None and not self.supports_ttl:
            raise NotImplementedError(
                f"{type(self).__name__} has no TTL. Leave out ttl=, or use SqliteStore."
            )
        return ttl


def _ends(prefix: Namespace | None, suffix: Namespace | None) -> tuple[MatchCondition, ...]:
    conditions = MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ())
    return tuple(condition for condition in conditions if condition.path)
