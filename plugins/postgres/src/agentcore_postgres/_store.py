"""The store's table and statements."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

from agentcore.store.backend import AwaitedUpkeep, ExpiringStore, Namespace, Row
from agentcore.store.base import IndexConfig, TTLConfig
from agentcore_postgres._address import with_keywords
from agentcore_postgres._database import Format, Tables, as_bytes, as_text, key_of
from agentcore_postgres._sessions import Cursor

if TYPE_CHECKING:
    from typing_extensions import Self

# A namespace is its labels, each followed by a period, so a prefix of labels is a prefix of the bytes.
# `item` is the SHA-256 of the namespace, a NUL and the key. Times are seconds since 1970.
# `revision` orders the puts: the server's time in microseconds, plus the put's place in its batch.
_FORMAT = Format(
    "store",
    1,
    (
        """CREATE TABLE $schema.agentcore_items (
            item bytea PRIMARY KEY, namespace bytea NOT NULL, key bytea NOT NULL, value bytea NOT NULL,
            vectors bytea[] NOT NULL, created_at float8 NOT NULL, updated_at float8 NOT NULL,
            ttl_minutes float8, expires_at float8, revision bigint NOT NULL)""",
        "CREATE INDEX agentcore_namespaces ON $schema.agentcore_items (namespace)",
        "CREATE INDEX agentcore_revisions ON $schema.agentcore_items (revision)",
        "CREATE INDEX agentcore_expiry ON $schema.agentcore_items (expires_at) WHERE expires_at IS NOT NULL",
    ),
    langgraph_table="store_migrations",
)
_NOW = "date_part('epoch', now())"  # The server's clock, on which all machines agree.
_COLUMNS = "item, namespace, key, value, vectors, created_at, updated_at, ttl_minutes"
_LIVE = f"FROM $schema.agentcore_items WHERE (expires_at IS NULL OR expires_at > {_NOW})"
_UNDER = f"{_LIVE} AND namespace >= $1 AND namespace < $2 ORDER BY revision DESC"
_PUT = f"""
    INSERT INTO $schema.agentcore_items ({_COLUMNS}, expires_at, revision)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, {_NOW} + $8::float8 * 60, {_NOW} * 1e6 + $9)
    ON CONFLICT (item) DO UPDATE
    SET (value, vectors, created_at, updated_at, ttl_minutes, expires_at, revision)
        = ($4, $5, $6, $7, $8, excluded.expires_at, excluded.revision)"""
_ERASE = "DELETE FROM $schema.agentcore_items WHERE item = $1"
_RENEW = f"UPDATE $schema.agentcore_items SET expires_at = {_NOW} + ttl_minutes * 60 WHERE item = $1"
_SWEEP = f"""
    DELETE FROM $schema.agentcore_items WHERE item IN (
        SELECT item FROM $schema.agentcore_items WHERE expires_at <= {_NOW} FOR UPDATE SKIP LOCKED)"""
_FIRST_PAGE = 32
_PAGE = 512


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
    """A store in PostgreSQL. It takes what `PostgresSaver` takes, and searches list the latest put first."""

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
        self._database = Tables(conn, _FORMAT, schema, pool_size)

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
        found = self._database.fetch(f"SELECT {_COLUMNS} {_LIVE} AND item = $1", _item(namespace, key))
        return next(map(_as_row, found), None)

    def _scan(self, prefix: Namespace) -> Generator[Row, None, None]:
        # "/" follows "." in ASCII, and no UTF-8 starts with 0xFF.
        bounds = (_spell(prefix), _spell(prefix)[:-1] + b"/") if prefix else (b"", b"\xff")
        first = self._database.fetch(f"SELECT {_COLUMNS} {_UNDER} LIMIT {_FIRST_PAGE}", *bounds)
        yield from map(_as_row, first)
        if len(first) < _FIRST_PAGE:
            return
        # The rest are listed at once. Paging by revision would miss an item that is put meanwhile.
        seen = {row[0] for row in first}
        rest = [
            item for (item,) in self._database.fetch(f"SELECT item {_UNDER}", *bounds) if item not in seen
        ]
        query = f"SELECT {_COLUMNS} {_LIVE} AND item = ANY($1) ORDER BY revision DESC"
        for start in range(0, len(rest), _PAGE):
            yield from map(_as_row, self._database.fetch(query, rest[start : start + _PAGE]))

    def _namespaces(self) -> Iterable[Namespace]:
        return [_labels(name) for (name,) in self._database.fetch(f"SELECT DISTINCT namespace {_LIVE}")]

    def _write(self, row: Row) -> None:
        ttl = None if row.ttl is None else float(row.ttl)
        columns = (_spell(row.namespace), as_bytes(row.key), *row[2:-1], ttl, len(self._changes.by_item))
        self._changes.by_item[_item(row.namespace, row.key)] = _PUT, columns

    def _erase(self, namespace: Namespace, key: str) -> None:
        self._changes.by_item[_item(namespace, key)] = _ERASE, ()

    def _renew(self, rows: list[Row]) -> None:
        self._changes.by_item |= {_item(row.namespace, row.key): (_RENEW, ()) for row in rows}

    def _sweep(self) -> int:
        return self._database.write(lambda cursor: cursor.execute(self._database.qualified(_SWEEP)).rowcount)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._database.name}>"


class AsyncPostgresStore(AwaitedUpkeep, PostgresStore):
    """A PostgresStore whose upkeep is awaited. Either serves sync and async graphs."""


def _spell(namespace: Namespace) -> bytes:
    return as_bytes(".".join(namespace) + ".")


def _labels(spelt: bytes) -> Namespace:
    return tuple(as_text(spelt).split(".")[:-1])


def _item(namespace: Namespace, key: str) -> bytes:
    return key_of(f"{'.'.join(namespace)}.\0{key}")


def _as_row(columns: Sequence[Any]) -> Row:
    _, namespace, key, *rest = columns
    return Row(_labels(namespace), as_text(key), *rest)
