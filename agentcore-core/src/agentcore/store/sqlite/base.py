"""The SQLite store's table, and the expiry of its rows."""

from __future__ import annotations

import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Any

from agentcore._journal.values.codec import decode, encode
from agentcore.store.backend import ExpiringStore, Namespace, Row
from agentcore.store.base import IndexConfig, TTLConfig

if TYPE_CHECKING:
    import sqlite3

    from typing_extensions import Self

__all__ = ["SqliteStore"]

_FORMAT_VERSION = 1
# A namespace is its labels, each followed by a period, so a prefix of labels is a prefix of the text.
# A put replaces its row, so ids rise with the time of the last put. Times are seconds since 1970.
_SCHEMA = (
    """CREATE TABLE agentcore_items (
        id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, key TEXT NOT NULL,
        created_at REAL NOT NULL, updated_at REAL NOT NULL, ttl_minutes REAL, expires_at REAL,
        value BLOB NOT NULL, vectors BLOB NOT NULL, UNIQUE (namespace, key))""",
    "CREATE INDEX agentcore_expiry ON agentcore_items (expires_at) WHERE expires_at IS NOT NULL",
)
_COLUMNS = "namespace, key, value, vectors, created_at, updated_at, ttl_minutes"
_LIVE = "FROM agentcore_items WHERE (expires_at IS NULL OR expires_at > ?)"
_AT_KEY = "namespace = ? AND key = ?"


class SqliteStore(ExpiringStore):
    """A store in a SQLite file. As a context manager, it closes at the end.

    A search without a query lists the newest puts first.

    Example:
        with SqliteStore("memory.db") as store:
            store.put(("users", "ann"), "diet", {"likes": "fish"}, ttl=60)
    """

    def __init__(
        self,
        conn: str | os.PathLike[str] | sqlite3.Connection | Any,
        *,
        deserializer: None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        """Open the store, and make its table if there is none.

        Args:
            conn: A path, or a sqlite3 or aiosqlite connection.
            deserializer: LangGraph's option, which must be None: values come back as they were put.
            index: Turns on search by meaning.
            ttl: When items expire.

        Raises:
            JournalError: The database cannot be opened.
            ValueError: There is a `deserializer`, or the index is unusable.
        """
        from agentcore._journal.sqlite.database import Database

        super().__init__(index, ttl, deserializer)
        self._database = Database(conn, part="store", version=_FORMAT_VERSION, schema=_SCHEMA)
        self._has_deleted = False
        """Whether the current transaction has deleted a row."""

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str | os.PathLike[str],
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Self:
        """A store on that file, or on ":memory:", for `with` or `async with`."""
        return cls(conn_string, index=index, ttl=ttl)

    def close(self) -> None:
        super().close()
        self._database.close()

    def _sweep(self) -> int:
        with self._access(writes=True):
            return self._delete("expires_at <= ?", time.time())

    def _access(self, *, writes: bool) -> AbstractContextManager[None]:
        return self._writing(durable=True) if writes else self._reading()

    def _renewing(self) -> AbstractContextManager[None]:
        return self._writing(durable=False)  # A read should not wait for the disk.

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._database.reporting("read"), self._database.lock:
            yield

    @contextmanager
    def _writing(self, *, durable: bool) -> Iterator[None]:
        """A write transaction. If it deletes rows, their bytes are erased from the files afterwards."""
        database = self._database
        with database.reporting("write to"), database.lock:
            database.writer(durable=durable)
            self._has_deleted = False
            with database.transaction():
                yield
            has_deleted = self._has_deleted
        if has_deleted:
            database.erase_deleted()

    def _read(self, namespace: Namespace, key: str) -> Row | None:
        query = f"SELECT {_COLUMNS} {_LIVE} AND {_AT_KEY}"
        found = self._execute(query, time.time(), _namespace_to_text(namespace), key).fetchall()
        return _row_from_columns(*found[0]) if found else None

    def _scan(self, prefix: Namespace) -> Generator[Row, None, None]:
        # Only ids are sorted, so a search reads no more values than it needs. "/" follows "." in ASCII.
        under = "AND id IN (SELECT id FROM agentcore_items WHERE namespace >= ? AND namespace < ?)"
        bounds = (_namespace_to_text(prefix), ".".join(prefix) + "/") if prefix else ()
        query = f"SELECT {_COLUMNS} {_LIVE} {under if prefix else ''} ORDER BY id DESC"
        with closing(self._execute(query, time.time(), *bounds)) as cursor:
            yield from (_row_from_columns(*columns) for columns in cursor)

    def _namespaces(self) -> Iterable[Namespace]:
        found = self._execute(f"SELECT DISTINCT namespace {_LIVE}", time.time())
        return [_namespace_from_text(text) for (text,) in found]

    def _write(self, row: Row) -> None:
        expires_at = None if row.ttl is None else row.updated_at + row.ttl * 60
        self._execute(
            f"REPLACE INTO agentcore_items ({_COLUMNS}, expires_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            _namespace_to_text(row.namespace),
            row.key,
            row.value,
            encode(row.vectors),
            row.created_at,
            row.updated_at,
            row.ttl,
            expires_at,
        )

    def _erase(self, namespace: Namespace, key: str) -> None:
        self._delete(_AT_KEY, _namespace_to_text(namespace), key)

    def _renew(self, rows: list[Row]) -> None:
        query = f"UPDATE agentcore_items SET expires_at = ? + ttl_minutes * 60 WHERE {_AT_KEY}"
        for row in rows:
            self._execute(query, time.time(), _namespace_to_text(row.namespace), row.key)

    def _delete(self, condition: str, *parameters: object) -> int:
        count = self._execute(f"DELETE FROM agentcore_items WHERE {condition}", *parameters).rowcount
        self._has_deleted |= count > 0
        return count

    def _execute(self, query: str, *parameters: object) -> sqlite3.Cursor:
        return self._database.connection.execute(query, parameters)


def _namespace_to_text(namespace: Namespace) -> str:
    return ".".join(namespace) + "."


def _namespace_from_text(text: str) -> Namespace:
    return tuple(text.split(".")[:-1])


def _row_from_columns(
    namespace: str,
    key: str,
    value: bytes,
    vectors: bytes,
    created_at: float,
    updated_at: float,
    ttl: float | None,
) -> Row:
    return Row(_namespace_from_text(namespace), key, value, decode(vectors), created_at, updated_at, ttl)
