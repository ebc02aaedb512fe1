"""A checkpointer on a SQLite file, which several processes on one machine can share."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal import file_locks
from agentcore._journal.database import Database
from agentcore._journal.records import FORMAT_VERSION
from agentcore.checkpoint.base import BaseCheckpointSaver, Record, Scalar, ThreadInfo

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["SqliteSaver"]

_SCHEMA = (
    """CREATE TABLE agentcore_records (
        thread TEXT NOT NULL, sequence INTEGER NOT NULL, namespace TEXT NOT NULL,
        checkpoint INTEGER NOT NULL, kind INTEGER NOT NULL, body BLOB NOT NULL,
        previous BLOB NOT NULL, digest BLOB NOT NULL, UNIQUE (thread, sequence))""",
    "CREATE INDEX agentcore_steps ON agentcore_records (thread, namespace, checkpoint, sequence)",
    """CREATE TABLE agentcore_threads (
        id TEXT PRIMARY KEY, status TEXT NOT NULL, metadata TEXT NOT NULL,
        microseconds INTEGER NOT NULL, sequence INTEGER NOT NULL) WITHOUT ROWID""",
    "CREATE INDEX agentcore_statuses ON agentcore_threads (status, microseconds)",
    "CREATE INDEX agentcore_changes ON agentcore_threads (microseconds)",
    """CREATE TABLE agentcore_labels (
        thread TEXT, key TEXT, value, PRIMARY KEY (thread, key)) WITHOUT ROWID""",
    "CREATE INDEX agentcore_labelled ON agentcore_labels (key, value)",
)
_INSERT = "INSERT INTO agentcore_records VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_SELECT = f"SELECT {', '.join(Record._fields)} FROM agentcore_records WHERE thread = ?"
_NO_BOUND = 1 << 62


class SqliteSaver(BaseCheckpointSaver):
    """Takes a path, or a sqlite3 or aiosqlite connection. As a context manager, it closes at the end."""

    def __init__(self, conn: str | os.PathLike[str] | sqlite3.Connection | Any) -> None:
        self._database = Database(conn, part="journal", version=FORMAT_VERSION, schema=_SCHEMA)
        self._lock_path = self._database.path and f"{self._database.path}-lock"
        self._syncs: sqlite3.Connection | None = None  # The connection, while it is set to fsync commits.

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str]) -> Self:
        """A saver on that file, or on ":memory:", for `with` or `async with`."""
        return cls(conn_string)

    def setup(self) -> None:
        """Does nothing: opening makes the tables."""

    def close(self) -> None:
        self._database.close()

    def append_records(self, thread: str, records: Sequence[Record], *, durable: bool) -> bool:
        database = self._database
        try:
            with database.lock:
                connection = database.connection
                self._set_durable(durable)
                if len(records) == 1 and database.path:
                    connection.execute(_INSERT, (thread, *records[0]))
                else:
                    with database.transaction():
                        connection.executemany(_INSERT, [(thread, *record) for record in records])
        except sqlite3.IntegrityError:
            return False
        except sqlite3.Error as error:
            raise database.failure("write to", error) from error
        return True

    def last_record(self, thread: str) -> Record | None:
        rows = self._fetch(f"{_SELECT} ORDER BY sequence DESC LIMIT 1", thread)
        return Record(*rows[0]) if rows else None

    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        query = (
            f"{_SELECT} AND namespace = ? AND (checkpoint, sequence) < (?, ?) "
            "ORDER BY checkpoint DESC, sequence DESC LIMIT ?"
        )
        # In growing pages: most callers want one record, and an open cursor would pin the write-ahead log.
        bound, page = (_NO_BOUND if upto is None else upto, _NO_BOUND), 2
        while rows := self._fetch(query, thread, namespace, *bound, page):
            for row in rows:
                yield (record := Record(*row))
            bound, page = (record.checkpoint, record.sequence), min(page * 8, 1024)

    def read_records(self, thread: str) -> Iterator[Record]:
        sequence = 0
        while rows := self._fetch(
            f"{_SELECT} AND sequence > ? ORDER BY sequence LIMIT 1024", thread, sequence
        ):
            yield from (Record(*row) for row in rows)
            sequence = rows[-1][0]

    def replace_records(self, thread: str, records: Sequence[Record]) -> None:
        with self._database.reporting("write to"), self._database.lock:
            self._set_durable(True)
            with self._database.transaction() as connection:
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("DELETE FROM agentcore_records WHERE thread = ?", (thread,))
                connection.executemany(_INSERT, [(thread, *record) for record in records])
                if not records:
                    connection.execute("DELETE FROM agentcore_threads WHERE id = ?", (thread,))
                    connection.execute("DELETE FROM agentcore_labels WHERE thread = ?", (thread,))

    def put_thread(self, info: ThreadInfo) -> None:
        row = (info.id, info.status, json.dumps(info.metadata), info.microseconds, info.sequence)
        with self._database.reporting("write to"), self._database.lock:
            self._set_durable(False)
            with self._database.transaction() as connection:
                connection.execute("REPLACE INTO agentcore_threads VALUES (?, ?, ?, ?, ?)", row)
                labels = [(info.id, key, json.dumps(value)) for key, value in info.metadata.items()]
                connection.executemany("REPLACE INTO agentcore_labels VALUES (?, ?, ?)", labels)

    def get_thread(self, thread: str) -> ThreadInfo | None:
        rows = self._fetch("SELECT * FROM agentcore_threads WHERE id = ?", thread)
        return self._as_info(rows[0]) if rows else None

    def find_threads(
        self, *, status: str | None = None, metadata: Mapping[str, Scalar] | None = None
    ) -> Iterator[ThreadInfo]:
        query, wanted = "SELECT * FROM agentcore_threads WHERE (microseconds, id) < (?, ?)", []
        if status is not None:
            query, wanted = f"{query} AND status = ?", [status]
        for key, value in (metadata or {}).items():
            query += " AND id IN (SELECT thread FROM agentcore_labels WHERE key = ? AND value = ?)"
            wanted += (key, json.dumps(value))
        bound = (_NO_BOUND, "")
        while rows := self._fetch(f"{query} ORDER BY microseconds DESC, id DESC LIMIT 256", *bound, *wanted):
            yield from map(self._as_info, rows)
            bound = (rows[-1][3], rows[-1][0])

    @property
    def location(self) -> Hashable:
        return self._database.path or id(self._database.connection)

    def try_lock(self, thread: str) -> bool:
        with self._database.reporting("lock"):
            return not self._lock_path or file_locks.try_lock(self._lock_path, thread)

    def unlock(self, thread: str) -> None:
        if self._lock_path:
            file_locks.unlock(self._lock_path, thread)

    def _set_durable(self, durable: bool) -> None:
        connection = self._database.connection
        if durable != (self._syncs is connection):
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._syncs = connection if durable else None

    def _as_info(self, row: Sequence[Any]) -> ThreadInfo:
        try:
            return ThreadInfo(row[0], row[1], dict(json.loads(row[2])), int(row[3]), int(row[4]))
        except (TypeError, ValueError) as error:
            raise self._database.failure("read", f"the entry of thread {row[0]!r} is damaged") from error

    def _fetch(self, query: str, *parameters: object) -> list[Any]:
        try:
            with self._database.lock:
                return self._database.connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._database.failure("read", error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
