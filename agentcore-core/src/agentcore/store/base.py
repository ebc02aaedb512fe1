"""The interface of a store. Every call becomes an operation, so a store of your own needs only `batch`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal, TypedDict

from agentcore._concurrency.os_threads import in_thread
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
    """The settings of a store's index, which lets it search by meaning."""

    embed: Any
    """A function from texts to vectors (sync or async), LangChain `Embeddings`, or an embedder's spec."""
    dims: int
    """The vectors' length, for stores that must know it in advance."""
    fields: list[str] | None
    """The paths to embed, such as `title`, `by.name` or `parts[*].text`. By default it is the whole value."""


class TTLConfig(TypedDict, total=False):
    """The settings of when a store's items expire. Times are in minutes."""

    default_ttl: float | None
    """The time to live of an item that is put without a `ttl`."""
    refresh_on_read: bool
    """Whether reading an item starts its time to live again. By default it does."""
    sweep_interval_minutes: float | None
    """How often the sweeper deletes expired items, once it is started."""


class NotProvided(Enum):
    """The type of an omitted `ttl`, which means the store's default. None means forever."""

    NOT_PROVIDED = "not provided"
    """As a `ttl`: the store's default."""

    def __bool__(self) -> bool:
        return False


NOT_PROVIDED = NotProvided.NOT_PROVIDED
_FieldsToEmbed = Literal[False] | list[str] | None


class BaseStore(ABC):
    """Long-term memory that all threads share: dicts, each under a namespace and a key.

    A namespace is a tuple of labels, like the folders of a path. A subclass implements only `batch`.

    Example:
        store = InMemoryStore()
        store.put(("users", "ann"), "diet", {"likes": "fish"})
        assert store.get(("users", "ann"), "diet").value == {"likes": "fish"}
        assert [item.key for item in store.search(("users",), filter={"likes": "fish"})] == ["diet"]
    """

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Carry out the operations, and return a result for each, in their order.

        In AgentCore's own stores, the reads see the store as it was before the batch, and the writes apply
        together or not at all.
        """

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        """Return an item, or None if there is none.

        Args:
            namespace: The labels under which it was put.
            key: Its key in that namespace.
            refresh_ttl: Whether reading starts its time to live again. By default it does, unless the store's
                `refresh_on_read` is False.

        Raises:
            InvalidNamespaceError: The namespace is not a tuple of usable labels.
        """
        item: Item | None = self.__run(GetOp(namespace, key, self.__should_refresh(refresh_ttl)))
        return item

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: _FieldsToEmbed = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Add an item, or replace the one of that key.

        Args:
            namespace: One or more labels. A label is text that is not empty, and has no period or NUL.
            key: The item's key in that namespace.
            value: A dict of what a checkpoint can hold.
            index: The paths of the fields to embed, or False for none. By default they are the index's own.
            ttl: The minutes until it expires, or None for never. By default it is the store's `default_ttl`.

        Raises:
            InvalidNamespaceError: The namespace is empty, or is not a tuple of usable labels.
            TypeError: The value is not a dict.
            UnstorableValueError: A part of the value cannot be stored.
            NotImplementedError: There is a `ttl`, and this store does not support one.
        """
        self.__run(PutOp(namespace, key, value, index, self.__ttl_minutes(ttl)))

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
        """Return the items under a prefix that pass a filter.

        A filter reaches inside a value with `{"by.name": "Ada"}`, and a missing field counts as None. An
        item's `score` is the best cosine similarity of its fields, or None if it has no vectors. Without an
        index, the query is ignored.

        Args:
            namespace_prefix: The first labels of their namespaces. `()` searches the whole store.
            query: With an index, the items that are nearest to this text in meaning come first.
            filter: The values that fields must have, or conditions on them such as `{"age": {"$gte": 18}}`.
            limit: The most items to return.
            offset: How many items to skip.
            refresh_ttl: Whether the found items' time to live starts again, as for `get`.

        Raises:
            InvalidNamespaceError: The prefix is not a tuple of usable labels.
            ValueError: The filter has an unknown operator, or `limit` or `offset` is negative.
        """
        op = SearchOp(namespace_prefix, filter, limit, offset, query, self.__should_refresh(refresh_ttl))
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
        """Return the namespaces that hold items, sorted.

        Args:
            prefix: The labels that they start with. "*" stands for any one label.
            suffix: The labels that they end with, likewise.
            max_depth: Cuts each to this many labels. Those that are then alike are listed once.
            limit: The most namespaces to return.
            offset: How many namespaces to skip.

        Raises:
            InvalidNamespaceError: The prefix or the suffix is not a tuple of usable labels.
            ValueError: `limit` or `offset` is negative.
        """
        op = ListNamespacesOp(_match_conditions(prefix, suffix), max_depth, limit, offset)
        names: list[Namespace] = self.__run(op)
        return names

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """`batch` for asyncio. Unless overridden, it runs that on an OS thread."""
        return await in_thread(self.batch, ops)

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        """`get` for asyncio."""
        item: Item | None = await self.__arun(GetOp(namespace, key, self.__should_refresh(refresh_ttl)))
        return item

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: _FieldsToEmbed = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """`put` for asyncio."""
        await self.__arun(PutOp(namespace, key, value, index, self.__ttl_minutes(ttl)))

    async def adelete(self, namespace: Namespace, key: str) -> None:
        """`delete` for asyncio."""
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
        """`search` for asyncio."""
        op = SearchOp(namespace_prefix, filter, limit, offset, query, self.__should_refresh(refresh_ttl))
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
        """`list_namespaces` for asyncio."""
        op = ListNamespacesOp(_match_conditions(prefix, suffix), max_depth, limit, offset)
        names: list[Namespace] = await self.__arun(op)
        return names

    # These names are mangled so that they can't clash with those of an existing subclass.

    def __run(self, op: Op) -> Any:
        results = self.batch([checked(op)])
        return None if isinstance(op, PutOp) else results[0]

    async def __arun(self, op: Op) -> Any:
        results = await self.abatch([checked(op)])
        return None if isinstance(op, PutOp) else results[0]

    def __should_refresh(self, refresh_ttl: bool | None) -> bool:
        if refresh_ttl is None:
            return (self.ttl_config or {}).get("refresh_on_read", True)
        return refresh_ttl

    def __ttl_minutes(self, ttl: float | NotProvided | None) -> float | None:
        if isinstance(ttl, NotProvided):
            return (self.ttl_config or {}).get("default_ttl")
        if ttl is not None and not self.supports_ttl:
            raise NotImplementedError(
                f"{type(self).__name__} has no TTL. Leave out ttl=, or use SqliteStore."
            )
        return ttl


def _match_conditions(prefix: Namespace | None, suffix: Namespace | None) -> tuple[MatchCondition, ...]:
    conditions = MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ())
    return tuple(condition for condition in conditions if condition.path)
