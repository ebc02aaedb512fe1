"""A checkpointer on a SQLite file, which several processes on one machine can share."""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal import file_locks
from agentcore._journal.database import FAILURES, Database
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
    # Digests show a changed record, but not one that a damaged index hides. So a scan asks two.
    "CREATE INDEX agentcore_steps_twin ON agentcore_records (thread, namespace, checkpoint, sequence)",
    """CREATE TABLE agentcore_threads (
        id TEXT PRIMARY KEY, status TEXT NOT NULL, metadata TEXT NOT NULL,
        microseconds INTEGER NOT NULL, sequence INTEGER NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID""",
    "CREATE INDEX agentcore_statuses ON agentcore_threads (status, microseconds)",
    "CREATE INDEX agentcore_changes ON agentcore_threads (microseconds)",
    """CREATE TABLE agentcore_labels (
        thread TEXT, key TEXT, value, PRIMARY KEY (thread, key)) WITHOUT ROWID""",
    "CREATE INDEX agentcore_labelled ON agentcore_labels (key, value)",
)
_INSERT = "INSERT INTO agentcore_records VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
# Through the row id, so that each field is the table's own and not an index's copy of it.
_SELECT = f"""SELECT r.rowid, r.thread, {", ".join(f"r.{field}" for field in Record._fields)}
    FROM agentcore_records i {{}} CROSS JOIN agentcore_records r ON r.rowid = i.rowid WHERE i.thread = ?1"""
_LAST = f"{_SELECT.format('')} ORDER BY i.sequence DESC LIMIT 1"
_READ = f"{_SELECT.format('')} AND i.sequence > ?2 ORDER BY i.sequence LIMIT 1024"
_LAST_SEQUENCE = "(SELECT max(sequence) FROM agentcore_records WHERE thread = ?1)"
_PAGE = """AND i.namespace = ?2 AND (i.checkpoint, i.sequence) < (?3, ?4)
    ORDER BY i.checkpoint DESC, i.sequence DESC LIMIT ?5"""
# A page, then the row ids that the twin has for it: one statement, so that no write comes between.
# A record past the thread's end is left out of the twin's, since the next to be added would sort before it.
_SCAN = f"""SELECT * FROM ({_SELECT.format("INDEXED BY agentcore_steps")} {_PAGE})
    UNION ALL SELECT *{", NULL" * 8} FROM (
        SELECT rowid FROM agentcore_records i INDEXED BY agentcore_steps_twin
        WHERE thread = ?1 AND +sequence <= {_LAST_SEQUENCE} {_PAGE})"""
_TALLY = "SELECT count(*), total(rowid), total(sequence) FROM agentcore_records {} WHERE thread = ?1"
_TALLIES = " UNION ".join(
    _TALLY.format(f"INDEXED BY {index}")
    for index in ("agentcore_steps", "sqlite_autoindex_agentcore_records_1")
)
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
        except sqlite3.IntegrityError as error:
            if (last := self.last_record(thread)) and last.sequence >= records[0].sequence:
                return False
            raise self._damaged_index(thread) from error
        except FAILURES as error:
            raise database.failure("write to", error) from error
        return True

    def last_record(self, thread: str) -> Record | None:
        records = self._as_records(thread, self._fetch(_LAST, thread))
        return records[0] if records else None

    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        # In growing pages: most callers want one record, and an open cursor would pin the write-ahead log.
        bound, page = (_NO_BOUND if upto is None else upto, _NO_BOUND), 2
        while both := self._fetch(_SCAN, thread, namespace, *bound, page):
            rows = [row for row in both if row[1] is not None]
            if [row[0] for row in rows] != [row[0] for row in both if row[1] is None]:
                raise self._damaged_index(thread)
            yield from (records := self._as_records(thread, rows))
            if len(records) < page:
                return
            bound, page = (records[-1].checkpoint, records[-1].sequence), min(page * 8, 1024)

    def read_records(self, thread: str) -> Iterator[Record]:
        expected, count, sequence = self._count(thread), 0, 0
        while records := self._as_records(thread, self._fetch(_READ, thread, sequence)):
            yield from records
            if not (isinstance(records[-1].sequence, int) and records[-1].sequence > sequence):
                raise self._damaged_index(thread)
            count, sequence = count + len(records), records[-1].sequence
        if count < expected <= self._count(thread):  # Not because it was pruned or erased meanwhile.
            raise self._damaged_index(thread)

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
                connection.execute(
                    "REPLACE INTO agentcore_threads VALUES (?, ?, ?, ?, ?, ?)", (*row, _checksum(row))
                )
                labels = [(info.id, key, json.dumps(value)) for key, value in info.metadata.items()]
                connection.execute("DELETE FROM agentcore_labels WHERE thread = ?", (info.id,))
                connection.executemany("INSERT INTO agentcore_labels VALUES (?, ?, ?)", labels)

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

    @property
    def _is_shared(self) -> bool:
        return bool(self._lock_path)

    def try_lock(self, thread: str) -> bool:
        with self._database.reporting("lock"):
            return not self._lock_path or file_locks.try_lock(self._lock_path, thread)

    def unlock(self, thread: str) -> None:
        if self._lock_path:
            file_locks.unlock(self._lock_path, thread)

    def is_locked(self, thread: str) -> bool | None:
        with self._database.reporting("lock"):
            return bool(self._lock_path) and file_locks.is_locked(self._lock_path, thread)

    def _set_durable(self, durable: bool) -> None:
        connection = self._database.connection
        if durable != (self._syncs is connection):
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._syncs = connection if durable else None

    def _count(self, thread: str) -> int:
        tally, *dissent = self._fetch(_TALLIES, thread)
        if dissent:
            raise self._damaged_index(thread)
        return int(tally[0])

    def _as_records(self, thread: str, rows: Sequence[Any]) -> list[Record]:
        if any(row[1] != thread for row in rows):  # Another thread's record would match its digest.
            raise self._damaged_index(thread)
        return [Record(*row[2:]) for row in rows]

    def _as_info(self, row: Sequence[Any]) -> ThreadInfo:
        if _checksum(row[:5]) != row[5]:
            raise self._database.damage(f"the entry of thread {row[0]!r}")
        return ThreadInfo(row[0], row[1], json.loads(row[2]), row[3], row[4])

    def _damaged_index(self, thread: str) -> Exception:
        return self._database.damage(f"the index of thread {thread!r}")

    def _fetch(self, query: str, *parameters: object) -> list[Any]:
        try:
            with self._database.lock:
                return self._database.connection.execute(query, parameters).fetchall()
        except FAILURES as error:
            raise self._database.failure("read", error) from error


def _checksum(fields: Sequence[object]) -> int:
    return zlib.crc32("\0".join(map(str, fields)).encode())
