"""The store, and its statements that write."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

from agentcore.store.backend import AwaitedUpkeep, ExpiringStore, Namespace, Row, RowSearch
from agentcore.store.base import IndexConfig, TTLConfig
from agentcore_postgres._address import with_keywords
from agentcore_postgres._database import Tables, as_bytes
from agentcore_postgres._items import (
    COLUMNS,
    FORMAT,
    LIVE,
    NOW,
    SEARCH_COLUMNS,
    as_row,
    item_of,
    labels,
    search_columns,
    spell,
)
from agentcore_postgres._search import ItemSearch
from agentcore_postgres._sessions import Cursor

if TYPE_CHECKING:
    from typing_extensions import Self

_PUT = f"""
    INSERT INTO $schema.agentcore_items ({COLUMNS}, expires_at, revision{{columns}})
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, {NOW} + $8::float8 * 60, {NOW} * 1e6 + $9{{values}})
    ON CONFLICT (item) DO UPDATE
    SET (value, vectors, created_at, updated_at, ttl_minutes, expires_at, revision{{columns}})
        = ($4, $5, $6, $7, $8, excluded.expires_at, excluded.revision{{values}})"""
_PLAIN_PUT = _PUT.format(columns="", values="")
_SEARCHABLE_PUT = _PUT.format(
    columns=f", {SEARCH_COLUMNS}", values=f", $10::jsonb, $11::float4[], $12, $13, {NOW} * 1e6 + $9"
)
_ERASE = "DELETE FROM $schema.agentcore_items WHERE item = $1"
_RENEW = f"UPDATE $schema.agentcore_items SET expires_at = {NOW} + ttl_minutes * 60 WHERE item = $1"
_SWEEP = f"""
    DELETE FROM $schema.agentcore_items WHERE item IN (
        SELECT item FROM $schema.agentcore_items WHERE expires_at <= {NOW} FOR UPDATE SKIP LOCKED)"""


class PoolConfig(TypedDict, total=False):
    """LangGraph's way to size a store's pool."""

    min_size: int
    """Not used: connections are opened as they are needed."""
    max_size: int | None
    kwargs: dict[str, Any]
    """More of libpq's connection keywords."""


class _Changes(threading.local):
    """The writes that an OS thread's batch has gathered."""

    by_item: dict[bytes, tuple[str, tuple[object, ...]]]
    """The statement, and its other parameters, that this thread's batch will end with."""


class PostgresStore(ExpiringStore):
    """A store in PostgreSQL. It takes what `PostgresSaver` takes, and searches list the latest put first.

    Filters and queries run in the database, and give the same items and scores as in any store. Queries use
    pgvector if the database had that extension when the store opened. A namespace must fit an index entry,
    which is about 2.7 kB.
    """

    def __init__(
        self,
        conn: str | Any,
        *,
        pipe: object = None,
        deserializer: None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        schema: str | None = None,
        pool_size: int | None = None,
    ) -> None:
        super().__init__(index, ttl, deserializer)
        self._changes = _Changes()
        self._database = Tables(conn, FORMAT, schema, pool_size)
        self._item_search = ItemSearch(self._database)

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str,
        *,
        pipeline: bool = False,
        pool_config: PoolConfig | None = None,
        **settings: Any,
    ) -> Self:
        """A store for `with` or `async with`, with the constructor's settings. `pipeline` changes nothing."""
        if pool_config:
            settings.setdefault("pool_size", pool_config.get("max_size"))
            conn_string = with_keywords(conn_string, pool_config.get("kwargs") or {})
        return cls(conn_string, **settings)

    def setup(self) -> None:
        """Let the database search the items that release 0.1 has written. It is safe to call at any time.

        Call it once as the table's owner, and restart the other processes. Until then, Python filters and
        ranks those items.
        """
        self._item_search.upgrade()

    def close(self) -> None:
        super().close()
        self._database.close()

    @contextmanager
    def _access(self, *, writes: bool) -> Iterator[None]:
        self._changes.by_item = {}
        yield
        if changes := self._changes.by_item:
            self._database.write(partial(self._apply_changes, changes))

    def _apply_changes(self, changes: Mapping[bytes, tuple[str, tuple[object, ...]]], cursor: Cursor) -> None:
        with cursor.connection.transaction() if len(changes) > 1 else nullcontext():
            # Everyone locks rows in the same order, so two batches cannot deadlock.
            for item, (statement, parameters) in sorted(changes.items()):
                cursor.execute(self._database.qualified(statement), (item, *parameters))

    def _read(self, namespace: Namespace, key: str) -> Row | None:
        found = self._database.fetch(f"SELECT {COLUMNS} {LIVE} AND item = $1", item_of(namespace, key))
        return next(map(as_row, found), None)

    def _scan(self, prefix: Namespace) -> Generator[Row, None, None]:
        return self._item_search.scan(prefix)

    def _candidates(self, search: RowSearch) -> Generator[Row, None, None]:
        return self._item_search.candidates(search)

    def _namespaces(self) -> Iterable[Namespace]:
        return [labels(name) for (name,) in self._database.fetch(f"SELECT DISTINCT namespace {LIVE}")]

    def _write(self, row: Row) -> None:
        ttl = None if row.ttl is None else float(row.ttl)
        columns = (spell(row.namespace), as_bytes(row.key), *row[2:-1], ttl, len(self._changes.by_item))
        if self._item_search.has_columns:
            change = _SEARCHABLE_PUT, (*columns, *search_columns(row))
        else:
            change = _PLAIN_PUT, columns
        self._changes.by_item[item_of(row.namespace, row.key)] = change

    def _erase(self, namespace: Namespace, key: str) -> None:
        self._changes.by_item[item_of(namespace, key)] = _ERASE, ()

    def _renew(self, rows: list[Row]) -> None:
        self._changes.by_item |= {item_of(row.namespace, row.key): (_RENEW, ()) for row in rows}

    def _sweep(self) -> int:
        return self._database.write(lambda cursor: cursor.execute(self._database.qualified(_SWEEP)).rowcount)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._database.name}>"


class AsyncPostgresStore(AwaitedUpkeep, PostgresStore):
    """A PostgresStore whose upkeep is awaited. Either serves sync and async graphs."""

    async def setup(self) -> None:  # type: ignore[override]
        """`PostgresStore.setup` for asyncio."""
        import asyncio

        await asyncio.to_thread(self._item_search.upgrade)
