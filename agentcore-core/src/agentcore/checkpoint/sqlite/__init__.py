"""A checkpointer on a SQLite file, which several processes on one machine can share."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from agentcore._journal.log.records import FORMAT_VERSION
from agentcore._journal.sqlite import file_locks
from agentcore._journal.sqlite.database import FAILURES, Database
from agentcore.checkpoint.base import BaseCheckpointSaver, Commit, Head, Record, Scalar, ThreadInfo
from agentcore.checkpoint.sqlite import _index_format
from agentcore.checkpoint.sqlite._listing import as_info, as_labels, checksum, find_threads

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore.checkpoint.sqlite._index import FileIndex

__all__ = ["SqliteSaver"]

# A commit writes a page of each tree that it touches, and that is most of a step's cost. So the table is its
# own index by thread and sequence: a row's id is a number for its thread, and then 32 bits of sequence.
_LAST_SEQUENCE = (1 << 32) - 1
# With the usual 4096, a turn of a chat would write three times the bytes.
_PAGE_SIZE = 1024
_BATCH = 256
_SCHEMA = (
    f"""CREATE TABLE agentcore_records (
        id INTEGER PRIMARY KEY, thread TEXT NOT NULL, sequence INTEGER NOT NULL, namespace TEXT NOT NULL,
        checkpoint INTEGER NOT NULL, kind INTEGER NOT NULL, body BLOB NOT NULL,
        previous BLOB NOT NULL, digest BLOB NOT NULL, CHECK (id > 0 AND id & {_LAST_SEQUENCE} = sequence))""",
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
_BASE, _TWINS_BASE = (  # What the ids of the thread's rows count from, or NULL if it has none.
    f"(SELECT id >> 32 << 32 FROM agentcore_records INDEXED BY {index} WHERE thread = ?1 LIMIT 1)"
    for index in ("agentcore_steps", "agentcore_steps_twin")
)
_NEW_BASE = "(SELECT ((max(id) >> 32) + 1) << 32 FROM agentcore_records)"
_INSERT = f"""INSERT INTO agentcore_records
    VALUES (coalesce({_BASE}, {_NEW_BASE}, 0) + ?2, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"""
# Each field is the table's own, not an index's copy. A row that only an index knows of comes as NULLs.
_SELECT = "SELECT r.* FROM ({}) i LEFT JOIN agentcore_records r ON r.id = i.id"
_LAST_ID = f"(SELECT max(id) FROM agentcore_records WHERE id BETWEEN base AND base + {_LAST_SEQUENCE})"
_LAST = _SELECT.format(
    f"""SELECT {_LAST_ID} AS id
    FROM (SELECT {_BASE} AS base, {_TWINS_BASE} AS twins) WHERE coalesce(base, twins) NOT NULL"""
)
# Whether an index knows the thread, its entry, and its last record.
_HEAD = f"""SELECT coalesce(base, twins) NOT NULL, t.*, r.*
    FROM (SELECT {_BASE} AS base, {_TWINS_BASE} AS twins)
    LEFT JOIN agentcore_threads t ON t.id = ?1 LEFT JOIN agentcore_records r ON r.id = {_LAST_ID}"""
_ROWS = f"FROM agentcore_records NOT INDEXED WHERE id > {_BASE} + ?2 AND id <= {_BASE} + {_LAST_SEQUENCE}"
_READ = f"SELECT * {_ROWS} ORDER BY id LIMIT 1024"
_BETWEEN = f"""SELECT * FROM agentcore_records NOT INDEXED
    WHERE id > {_BASE} + ?2 AND id <= {_BASE} + min(?3 - 1, {_LAST_SEQUENCE}) ORDER BY id LIMIT {_BATCH}"""
_TALLY = f"SELECT count(*), total(id & {_LAST_SEQUENCE}), total(sequence)"
_TALLIES = f"""{_TALLY} {_ROWS}
    UNION {_TALLY} FROM agentcore_records INDEXED BY agentcore_steps_twin WHERE thread = ?1"""
_PAGE = """SELECT id FROM agentcore_records INDEXED BY {}
    WHERE thread = ?1 AND namespace = ?2 AND (checkpoint, sequence) < (?3, ?4)
    ORDER BY checkpoint DESC, sequence DESC LIMIT ?5"""
# A page, then the ids that the twin has for it: one statement, so that no write comes between.
_SCAN = f"""{_SELECT.format(_PAGE.format("agentcore_steps"))}
    UNION ALL SELECT id{", NULL" * 8} FROM ({_PAGE.format("agentcore_steps_twin")})"""
_UPDATE_IF_LABELLED_ALIKE = """UPDATE agentcore_threads
    SET status = ?2, microseconds = ?4, sequence = ?5, checksum = ?6 WHERE id = ?1 AND metadata = ?3"""
_PUT_LABEL = """INSERT INTO agentcore_labels VALUES (?, ?, ?)
    ON CONFLICT (thread, key) DO UPDATE SET value = excluded.value"""
_OUT_OF_IDS = "a thread can take 2**32 records, and a file 2**31 threads. Go on in a new one"
_NO_BOUND = 1 << 62
_ID, _THREAD, _SEQUENCE, _NAMESPACE = range(4)  # The first columns of a record's row.
_ENTRY_COLUMNS = 6


class SqliteSaver(BaseCheckpointSaver):
    """A checkpointer on a SQLite file. As a context manager, it closes at the end.

    The file must be on a local disk, and gets a file `PATH-lock` beside it. To share it with tables of your
    own, pass a connection. If a reader such as a backup keeps deleted rows from being overwritten, that is
    finished in the background, and closing before then warns.

    ```python
    graph = builder.compile(checkpointer=SqliteSaver("chats.db"))
    ```

    Args:
        conn: A path, ":memory:", or a sqlite3 or aiosqlite connection. A missing file is made.

    Raises:
        JournalError: The file cannot be opened, is another program's, or is from a later release.
    """

    put_thread_flushes = True

    def __init__(self, conn: str | os.PathLike[str] | sqlite3.Connection | Any) -> None:
        self._database = Database(
            conn, part="journal", version=FORMAT_VERSION, schema=_SCHEMA, page_size=_PAGE_SIZE
        )
        self.conn = None if isinstance(conn, (str, os.PathLike)) else conn
        """The connection that it was lent, which is still its giver's to close."""
        self._lock_path = self._database.path and f"{self._database.path}-lock"
        self._is_in_memory = not self._database.path
        self._index: FileIndex | None = None

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str]) -> Self:
        """A saver on that file, or on ":memory:", for `with` or `async with`."""
        return cls(conn_string)

    def setup(self) -> None:
        """Does nothing: opening makes the tables."""

    def close(self) -> None:
        super().close()
        if self._index:
            self._index.close()
        self._database.close()

    def append_records(self, thread: str, records: Sequence[Record], *, durable: bool) -> bool:
        database = self._database
        rows = [(thread, *record) for record in records]
        try:
            database.write(
                methodcaller("executemany", _INSERT, rows), durable=durable, is_one_statement=len(rows) == 1
            )
        except sqlite3.IntegrityError as error:
            if (last := self.last_record(thread)) and last.sequence >= records[0].sequence:
                return False
            if "CHECK" in str(error):
                raise database.failure("write to", _OUT_OF_IDS) from error
            raise self._damaged_index(thread) from error
        except FAILURES as error:
            raise database.failure("write to", error) from error
        return True

    def last_record(self, thread: str) -> Record | None:
        records = self._as_records(thread, self._database.fetch(_LAST, thread))
        return records[0] if records else None

    def scan_records(self, thread: str, namespace: str, upto: int | None = None) -> Iterator[Record]:
        # In growing pages: most callers want one record, and an open cursor would pin the write-ahead log.
        bound = (_NO_BOUND if upto is None else upto, _NO_BOUND)
        page = 2
        while records := self._read_page(thread, namespace, bound, page):
            yield from records
            if len(records) < page:
                return
            bound = (records[-1].checkpoint, records[-1].sequence)
            page = min(page * 8, 1024)

    def scan_together(self, threads: Sequence[str], namespace: str, limit: int) -> list[list[Record]]:
        return [self._read_page(thread, namespace, (_NO_BOUND, _NO_BOUND), limit) for thread in threads]

    def read_records(self, thread: str) -> Iterator[Record]:
        expected = self._count(thread)
        count = 0
        sequence = 0
        while records := self._as_records(thread, self._database.fetch(_READ, thread, sequence)):
            yield from records
            if not (isinstance(records[-1].sequence, int) and records[-1].sequence > sequence):
                raise self._damaged_index(thread)
            count = count + len(records)
            sequence = records[-1].sequence
        if count < expected <= self._count(thread):  # Not because it was pruned or erased meanwhile.
            raise self._damaged_index(thread)

    def read_between(self, thread: str, after: int, before: int) -> Iterator[Record]:
        while records := self._as_records(thread, self._database.fetch(_BETWEEN, thread, after, before)):
            yield from records
            if len(records) < _BATCH:
                return
            if not (isinstance(records[-1].sequence, int) and records[-1].sequence > after):
                raise self._damaged_index(thread)
            after = records[-1].sequence

    def replace_records(self, thread: str, records: Sequence[Record]) -> None:
        def replace(connection: sqlite3.Connection) -> None:
            connection.execute("DELETE FROM agentcore_records WHERE thread = ?", (thread,))
            connection.executemany(_INSERT, [(thread, *record) for record in records])
            _index_format.erase(connection, thread)
            if not records:
                connection.execute("DELETE FROM agentcore_threads WHERE id = ?", (thread,))
                connection.execute("DELETE FROM agentcore_labels WHERE thread = ?", (thread,))

        with self._database.reporting("write to"):
            self._database.write(replace, durable=True)

    def delete_thread(self, thread_id: str) -> None:
        super().delete_thread(thread_id)
        self._database.erase_deleted()

    def discard_thread(self, thread_id: str) -> None:
        super().discard_thread(thread_id)
        self._database.erase_deleted_soon()

    def prune_thread(self, thread_id: str) -> int:
        dropped = super().prune_thread(thread_id)
        self._database.erase_deleted()
        return dropped

    def discard_history(self, thread_id: str) -> None:
        super().prune_thread(thread_id)
        self._database.erase_deleted_soon()

    def _erase_deleted_soon(self) -> None:
        self._database.erase_deleted_soon()

    def open_index(self) -> FileIndex | None:
        from agentcore.checkpoint.sqlite._index import FileIndex

        if self._database.path and not self._index:
            self._index = FileIndex(self._database)
        return self._index

    def drop_index(self) -> None:
        with self._database.reporting("write to"):
            self._database.write(_index_format.drop, durable=True)
        self._database.erase_deleted()

    def put_thread(self, info: ThreadInfo) -> None:
        database = self._database
        if database.is_interrupting():
            database.postpone(partial(self.put_thread, info))
            return
        with database.reporting("write to"):
            database.write(partial(_put_entry, info=info), durable=info.status != "running")

    def commit_together(self, commits: Sequence[Commit]) -> bool:
        database = self._database
        if database.is_interrupting():
            return False
        try:
            database.write(partial(_commit, commits), durable=any(commit.durable for commit in commits))
        except (sqlite3.IntegrityError, sqlite3.DataError):  # One thread's fault.
            return False
        except FAILURES as error:
            raise database.failure("write to", error) from error
        return True

    def get_thread(self, thread: str) -> ThreadInfo | None:
        rows = self._database.fetch("SELECT * FROM agentcore_threads WHERE id = ?", thread)
        return as_info(self._database, rows[0]) if rows else None

    def read_heads(self, threads: Sequence[str]) -> list[Head]:
        heads = []
        for thread in threads:
            [[has_records, *row]] = self._database.fetch(_HEAD, thread)
            entry = row[:_ENTRY_COLUMNS]
            info = None if entry[_ID] is None else as_info(self._database, entry)
            last = self._as_records(thread, [row[_ENTRY_COLUMNS:]])[0] if has_records else None
            heads.append(Head(info, last))
        return heads

    def find_threads(
        self, *, status: str | None = None, metadata: Mapping[str, Scalar] | None = None
    ) -> Iterator[ThreadInfo]:
        return find_threads(self._database, status, metadata or {})

    @property
    def location(self) -> Hashable:
        return self._database.path or id(self._database.connection)

    @property
    def _is_shared(self) -> bool:
        return bool(self._lock_path)

    def try_lock(self, thread: str) -> bool:
        try:
            return not self._lock_path or file_locks.try_lock(self._lock_path, thread)
        except OSError as error:
            raise self._database.failure("lock", error) from error

    def unlock(self, thread: str) -> None:
        if self._database.is_interrupting():  # The run's status must come first.
            self._database.postpone(partial(self.unlock, thread))
        elif self._lock_path:
            file_locks.unlock(self._lock_path, thread)

    def is_locked(self, thread: str) -> bool | None:
        with self._database.reporting("lock"):
            return bool(self._lock_path) and file_locks.is_locked(self._lock_path, thread)

    def _read_page(self, thread: str, namespace: str, bound: tuple[int, int], limit: int) -> list[Record]:
        """A namespace's records below a checkpoint and a sequence number, if both indexes agree on them."""
        both = self._database.fetch(_SCAN, thread, namespace, *bound, limit)
        rows = [row for row in both if row[_NAMESPACE] == namespace]
        twin_ids = [row[_ID] for row in both if row[_NAMESPACE] != namespace]
        if [row[_ID] for row in rows] != twin_ids:
            raise self._damaged_index(thread)
        return self._as_records(thread, rows)

    def _count(self, thread: str) -> int:
        """How many records the thread has. Raises JournalError if the table and its index disagree."""
        tally, *dissent = self._database.fetch(_TALLIES, thread, 0)
        if dissent:
            raise self._damaged_index(thread)
        return int(tally[0])

    def _as_records(self, thread: str, rows: Sequence[Any]) -> list[Record]:
        if any(row[_THREAD] != thread for row in rows):  # Another thread's record would match its digest.
            raise self._damaged_index(thread)
        return [Record._make(row[_SEQUENCE:]) for row in rows]

    def _damaged_index(self, thread: str) -> Exception:
        return self._database.damage(f"the index of thread {thread!r}")


def _commit(commits: Sequence[Commit], connection: sqlite3.Connection) -> None:
    connection.executemany(
        _INSERT, [(commit.thread, *record) for commit in commits for record in commit.records]
    )
    for commit in commits:
        if commit.info:
            _put_entry(connection, commit.info)


def _put_entry(connection: sqlite3.Connection, info: ThreadInfo) -> None:
    """Write a thread's row in the index, and the labels that have changed. Call it in a transaction."""
    metadata = json.dumps(info.metadata) if info.metadata else "{}"
    fields = (info.id, info.status, metadata, info.microseconds, info.sequence)
    row = (*fields, checksum(fields))
    if connection.execute(_UPDATE_IF_LABELLED_ALIKE, row).rowcount:
        return
    connection.execute("REPLACE INTO agentcore_threads VALUES (?, ?, ?, ?, ?, ?)", row)
    stored = dict(connection.execute("SELECT key, value FROM agentcore_labels WHERE thread = ?", (info.id,)))
    for key in stored.keys() - info.metadata.keys():
        connection.execute("DELETE FROM agentcore_labels WHERE thread = ? AND key = ?", (info.id, key))
    labels = [(info.id, key, value) for key, value in as_labels(info.metadata) if stored.get(key) != value]
    if labels:
        connection.executemany(_PUT_LABEL, labels)
