"""All that our stores do, on top of a backend that only keeps rows of bytes."""

from __future__ import annotations

import heapq
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, closing
from datetime import datetime, timezone
from itertools import islice
from typing import Any, NamedTuple

from agentcore._concurrency.os_threads import in_thread
from agentcore._journal.values.codec import decode, encode
from agentcore.errors import UnstorableValueError
from agentcore.store._fields import texts_at
from agentcore.store._filters import FieldCondition, compile_filter, field_conditions, meets
from agentcore.store._operations import (
    GetOp,
    Item,
    ListNamespacesOp,
    Namespace,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    checked,
)
from agentcore.store._vectors import IndexEmbedder, Vectors, scorer
from agentcore.store.base import BaseStore, IndexConfig


class Row(NamedTuple):
    """An item as it is kept. The value is encoded, so nobody else holds a part of it."""

    namespace: Namespace
    key: str
    value: bytes
    vectors: list[bytes]
    created_at: float
    updated_at: float
    ttl: float | None
    """In minutes. The two times above are in seconds since 1970."""

    def decoded(self) -> dict[str, Any]:
        """A new copy of the value. Raises JournalError if it cannot be read."""
        value: dict[str, Any] = decode(self.value)
        return value


class RowSearch(NamedTuple):
    """A search, for a backend that can rule rows out before they are read."""

    prefix: Namespace
    conditions: list[FieldCondition]
    """Comparisons that every match meets. The filter may ask for more."""
    matches: Callable[[Row], bool]
    """Whether a row passes the whole filter."""
    query: bytes | None
    """The vector to be near to. Like a row's, it has unit length, in little-endian 32-bit floats."""
    wanted: int
    """How many of the best matches the answer needs: its offset and its limit."""


def _item_fields(row: Row) -> tuple[Namespace, str, dict[str, Any], datetime, datetime]:
    """Return a row's fields as an Item takes them."""
    created = datetime.fromtimestamp(row.created_at, timezone.utc)
    updated = datetime.fromtimestamp(row.updated_at, timezone.utc)
    return row.namespace, row.key, row.decoded(), created, updated


class _EncodedPut(NamedTuple):
    """A value that is ready to be written, and the texts in it that need vectors."""

    value: bytes
    texts: list[str]
    ttl: float | None


class _PreparedBatch(NamedTuple):
    """Operations that have been checked and encoded, so that a bad one fails before anything is done."""

    ops: list[Op]
    changes: dict[tuple[Namespace, str], _EncodedPut | None]  # None deletes the item.
    documents: list[str]
    queries: list[str]


class _SearchHit(NamedTuple):
    """A row that a search has found, and its similarity to the query if both have vectors."""

    row: Row
    score: float | None

    def rank(self) -> float:
        """Return the key to sort by, which puts rows without a score last."""
        return -math.inf if self.score is None else self.score


class RowStore(BaseStore):
    """The base class of a store that only keeps rows of bytes. It adds values, filters and search.

    In a batch, reads see the store as it was before it, and the writes apply together or not at all.
    """

    _waits_for_io = True
    """Whether the backend can block, so that an async batch must leave the event loop."""

    def __init__(self, index: IndexConfig | None) -> None:
        settings: dict[str, Any] = dict(index or {})
        if settings.get("distance_type", "cosine") != "cosine":
            raise ValueError("Search ranks by cosine similarity only. Leave out 'distance_type'.")
        self.index_config = index
        self._embedder = IndexEmbedder(settings.get("embed")) if index else None
        # LangGraph's SQLite store calls the setting "text_fields".
        self._fields = settings.get("fields") or settings.get("text_fields") or "$"

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        batch = self._prepare(ops)
        vectors = self._embedder.embed(batch.documents, batch.queries) if self._embedder else ({}, {})
        return self._apply(batch, *vectors)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        batch = self._prepare(ops)
        vectors = await self._embedder.aembed(batch.documents, batch.queries) if self._embedder else ({}, {})
        if self._waits_for_io or batch.queries:
            return await in_thread(self._apply, batch, *vectors)
        return self._apply(batch, *vectors)

    # What a backend provides. The methods after `_access` are called inside `_access`.

    @abstractmethod
    def _access(self, *, writes: bool) -> AbstractContextManager[object]:
        """Keeps other OS threads out. If `writes`, it is also a transaction."""

    @abstractmethod
    def _read(self, namespace: Namespace, key: str) -> Row | None:
        """The row of that key, if there is one."""

    @abstractmethod
    def _scan(self, prefix: Namespace) -> Generator[Row, None, None]:
        """The rows under a prefix, in the order of a search without a query."""

    @abstractmethod
    def _namespaces(self) -> Iterable[Namespace]:
        """Each namespace that has a row."""

    @abstractmethod
    def _write(self, row: Row) -> None:
        """Adds the row, or replaces the one of its key."""

    @abstractmethod
    def _erase(self, namespace: Namespace, key: str) -> None:
        """Deletes the row of that key, if there is one."""

    def _candidates(self, search: RowSearch) -> Generator[Row, None, None]:
        """The rows of `_scan`, in its order, less any that are sure not to be in the search's answer."""
        return self._scan(search.prefix)

    def _renew(self, rows: list[Row]) -> None:
        """Starts these rows' time to live again, in a backend that has one."""

    def _renewing(self) -> AbstractContextManager[object]:
        """The `_access` in which `_renew` is called."""
        return self._access(writes=True)

    # How a batch is carried out.

    def _prepare(self, ops: Iterable[Op]) -> _PreparedBatch:
        """Checks and encodes the operations, and gathers the distinct texts to embed."""
        ops = [checked(op) for op in ops]
        changes = {(op.namespace, op.key): self._encode(op) for op in ops if isinstance(op, PutOp)}
        documents = {text: None for put in changes.values() if put for text in put.texts}
        queries = {op.query: None for op in ops if isinstance(op, SearchOp) and op.query and self._embedder}
        return _PreparedBatch(ops, changes, list(documents), list(queries))

    def _encode(self, op: PutOp) -> _EncodedPut | None:
        """Checks and encodes what a put writes. It is None for a deletion."""
        if op.value is None:
            return None
        subject = f"Cannot store {op.key!r} in {op.namespace!r}"
        if not isinstance(op.value, Mapping):
            raise TypeError(f"{subject}: a value is a dict, not {type(op.value).__name__}. Wrap it in one.")
        if op.ttl is not None and not (isinstance(op.ttl, int | float) and op.ttl >= 0):
            raise ValueError(f"{subject}: a ttl is a number of minutes or None, not {op.ttl!r}.")
        value = op.value if isinstance(op.value, dict) else dict(op.value)
        try:
            encoded = encode(value)
        except UnstorableValueError as error:
            raise UnstorableValueError(f"{subject}: {error}") from None
        fields = self._fields if op.index in (None, True) else op.index
        return _EncodedPut(encoded, texts_at(value, fields) if self._embedder and fields else [], op.ttl)

    def _apply(self, batch: _PreparedBatch, documents: Vectors, queries: Vectors) -> list[Result]:
        """Answers the batch's reads, applies its writes, and then renews the rows that were read."""
        with self._access(writes=bool(batch.changes)):
            to_renew: list[Row] = []
            results = [self._answer(op, queries, to_renew) for op in batch.ops]
            now = time.time()
            for (namespace, key), put in batch.changes.items():
                if put is None:
                    self._erase(namespace, key)
                    continue
                old = self._read(namespace, key)
                vectors = [documents[text] for text in put.texts]
                created_at = old.created_at if old else now
                self._write(Row(namespace, key, put.value, vectors, created_at, now, put.ttl))
        if expiring := [row for row in to_renew if row.ttl is not None]:
            with self._renewing():
                self._renew(expiring)
        return results

    def _answer(self, op: Op, queries: Vectors, to_renew: list[Row]) -> Result:
        """Returns one operation's result, and adds to `to_renew` the rows whose time to live starts again."""
        if isinstance(op, GetOp):
            row = self._read(op.namespace, op.key)
            if row and op.refresh_ttl:
                to_renew.append(row)
            return Item(*_item_fields(row)) if row else None
        if isinstance(op, SearchOp):
            found = self._search(op, queries.get(op.query or ""))
            if op.refresh_ttl:
                to_renew.extend(hit.row for hit in found)
            return [SearchItem(*_item_fields(row), score) for row, score in found]
        return self._list(op) if isinstance(op, ListNamespacesOp) else None

    def _search(self, op: SearchOp, query: bytes | None) -> list[_SearchHit]:
        """Returns one page of the rows that pass the filter, with the nearest first if there is a query."""
        passes = compile_filter(op.filter) if op.filter else None

        def matches(row: Row) -> bool:
            return not passes or passes(row.decoded())

        conditions = list(field_conditions(op.filter or {}))
        search = RowSearch(op.namespace_prefix, conditions, matches, query, op.offset + op.limit)
        with closing(self._candidates(search)) as candidates:
            rows = filter(matches, candidates)
            if query is None:
                return [_SearchHit(row, None) for row in islice(islice(rows, op.offset, None), op.limit)]
            score = scorer(query)
            hits = (_SearchHit(row, score(row.vectors)) for row in rows)
            best = heapq.nlargest(search.wanted, hits, key=_SearchHit.rank)
            return best[op.offset :]

    def _list(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        found = {
            namespace[: op.max_depth]
            for namespace in self._namespaces()
            if all(meets(namespace, condition) for condition in conditions)
        }
        return sorted(found)[op.offset : op.offset + op.limit]
