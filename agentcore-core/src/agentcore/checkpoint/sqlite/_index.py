"""The index of threads on SQLite, with FTS5: in the journal's file, or in memory beside any checkpointer."""

from __future__ import annotations

import sqlite3
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any

from agentcore._journal.log.inboxes import inbox_of, thread_of_inbox
from agentcore._journal.log.records import FORMAT_VERSION
from agentcore._journal.log.storage import Storage
from agentcore._journal.sqlite.database import FAILURES, Database
from agentcore.checkpoint.index import Execute, IndexTables, Passage, Phrase, entry_text
from agentcore.checkpoint.sqlite import _index_format
from agentcore.checkpoint.sqlite._index_format import PASSAGE_BITS, SHARDS, rowids_of, shard_of, version_in
from agentcore.errors import JournalError
from agentcore.sqlite_file import SqliteFile

_BUSY_SECONDS = 2.0
"""How long the index waits for another writer. A page can be shown without its update."""
_CHANGED = """SELECT id FROM {} t LEFT JOIN agentcore_index_threads ON name = CAST(id AS BLOB)
    WHERE entry IS NOT t.microseconds || ' ' || t.sequence || ' ' || t.status || ' ' || metadata
    AND id NOT GLOB ?1 ORDER BY t.status = 'finished', t.microseconds DESC"""
_NEWEST = "(SELECT * FROM agentcore_threads ORDER BY microseconds DESC LIMIT {:d})"
_HAS_RECORD = """SELECT 1 FROM agentcore_records WHERE digest = ?3
    AND id = (SELECT id >> 32 << 32 FROM agentcore_records WHERE thread = ?1 LIMIT 1) + ?2"""


class _SqliteIndex(IndexTables):
    def __init__(self, file: SqliteFile) -> None:
        self._file = file

    @abstractmethod
    def _connected(self) -> AbstractContextManager[sqlite3.Connection]:
        """Hold the connection, and turn its errors into ours."""

    def fetch(self, query: str, *parameters: object) -> list[Any]:
        with self._connected() as connection:
            return _execute(connection, query, *parameters)

    def write(self, work: Callable[[Execute], None]) -> None:
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            work(partial(_execute, connection))

    def add_passages(self, execute: Execute, number: int, passages: Sequence[Passage]) -> None:
        first, last = rowids_of(number)
        statement = (
            f"REPLACE INTO {shard_of(number)} (rowid, words, cursor, role, text) VALUES (?, ?, ?, ?, ?)"
        )
        for passage in passages:
            if first + passage.number <= last:
                words = " ".join(passage.words)
                execute(statement, first + passage.number, words, passage.cursor, passage.role, passage.text)

    def having(self, phrases: Sequence[Phrase], bind: Callable[[object], str]) -> str:
        # SQLite walks the threads from the newest, and lists a shard's matches of a phrase when it first
        # needs them. With the rarest phrase first, it needs the fewest.
        queries = [bind(query) for query in sorted(map(_as_query, phrases), key=self._estimate_matches)]

        def has_all(shard: str) -> str:
            tests = (f"number IN (SELECT rowid >> {PASSAGE_BITS} FROM {shard}({each}))" for each in queries)
            return f"CASE WHEN {' AND '.join(tests)} THEN 1 END"  # Only in a condition does AND stop early.

        branches = (f"WHEN {each} THEN {has_all(shard_of(each))}" for each in range(SHARDS))
        return f"CASE number % {SHARDS} {' '.join(branches)} END"

    def find_passage(self, number: int, phrases: Sequence[Phrase], *, has_all: bool) -> Passage | None:
        # It looks through the thread's own words. For a prefix, FTS5 would first merge every thread's.
        tests = (" AND " if has_all else " OR ").join("instr(' ' || words || ' ', ?)" for _ in phrases)
        query = f"""SELECT rowid - ?1, cursor, role, text FROM {shard_of(number)}
            WHERE rowid > ?1 AND rowid <= ?2 AND ({tests}) ORDER BY rowid LIMIT 1"""
        wanted = (f" {' '.join(each.words)}{'' if each.is_prefix else ' '}" for each in phrases)
        return next((Passage(*row) for row in self.fetch(query, *rowids_of(number), *wanted)), None)

    def _estimate_matches(self, query: str) -> int:
        """How many passages of one shard match."""
        [(count,)] = self.fetch(f"SELECT count(*) FROM {shard_of(1)}(?)", query)
        return int(count)


class FileIndex(_SqliteIndex):
    """The index in a journal's file. It has a connection of its own, so no run waits for a search."""

    def __init__(self, database: Database) -> None:
        super().__init__(SqliteFile(database.path, timeout=_BUSY_SECONDS))
        self._database = database
        self._is_closed = False
        self._is_writable = False

    def close(self) -> None:
        with self._file.lock:
            self._is_closed = True
            self._file.close()

    def prepare(self) -> bool:
        with self._connected() as connection:
            if self._is_writable and version_in(connection) == _index_format.VERSION:
                return True
            # An earlier release may still use a journal of its format, and would erase nothing here.
            if version_in(connection, "journal") != FORMAT_VERSION:
                return False
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    connection.execute("UPDATE agentcore_formats SET version = version WHERE part = 'index'")
                    if version_in(connection) is None:
                        _index_format.create(connection)
            except sqlite3.OperationalError as error:
                if "readonly" in str(error):
                    return False
                if "locked" not in str(error) or version_in(connection) is None:
                    raise
            self._is_writable = True
            return version_in(connection) == _index_format.VERSION

    def find_changed(self, newest: int | None) -> list[str]:
        if newest is not None:
            rows = self.fetch(_CHANGED.format(_NEWEST.format(newest)), inbox_of("*"))
        else:  # This takes long, so it has a connection of its own, for which no search waits.
            with closing(FileIndex(self._database)) as other:
                rows = other.fetch(_CHANGED.format("agentcore_threads"), inbox_of("*"))
        return [thread for (thread,) in rows]

    def hold_records(self, execute: Execute, thread: str, sequence: int, digest: bytes) -> bool:
        if not sequence:
            return bool(execute("SELECT 1 FROM agentcore_threads WHERE id = ?", thread))
        return bool(execute(_HAS_RECORD, thread, sequence, digest))

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._file.lock, self._database.reporting("use the index of"):
            if self._is_closed:
                raise sqlite3.ProgrammingError("it has been closed")
            if not self._file.is_open:  # An update that a power cut loses is made again.
                self._file.connection.execute("PRAGMA synchronous = NORMAL")
            yield self._file.connection


class MemoryIndex(_SqliteIndex):
    """The index of a checkpointer that cannot keep it. It is built again in each process."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(SqliteFile(":memory:"))
        self._storage = storage
        with self._connected() as connection:
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute("CREATE TABLE agentcore_formats (part, version)")
            _index_format.create(connection)

    def prepare(self) -> bool:
        return True

    def find_changed(self, newest: int | None) -> list[str]:
        listed = list(islice(self._storage.find_threads(), newest))
        is_whole = newest is None or len(listed) < newest
        oldest = 0 if is_whole else listed[-1].microseconds + 1
        query = "SELECT name, entry FROM agentcore_index_threads WHERE microseconds >= ?"
        indexed = {name.decode(errors="surrogatepass"): entry for name, entry in self.fetch(query, oldest)}
        infos = [info for info in listed if info.microseconds >= oldest and not thread_of_inbox(info.id)]
        changed = [info for info in infos if indexed.pop(info.id, None) != entry_text(info)]
        changed.sort(key=lambda info: info.status == "finished")
        return [*indexed, *(info.id for info in changed)]  # First, those that are no longer listed.

    def hold_records(self, execute: Execute, thread: str, sequence: int, digest: bytes) -> bool:
        return True  # A search checks each thread that it finds against the journal.

    def forget(self, thread: str) -> None:
        with self._connected() as connection:
            _index_format.erase(connection, thread)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._file.lock:
                yield self._file.connection
        except FAILURES as error:
            raise JournalError(f"Cannot use the index of threads in memory: {error}.") from error


def _execute(connection: sqlite3.Connection, statement: str, *parameters: object) -> list[Any]:
    return connection.execute(statement.replace("$schema.", "").replace("$", "?"), parameters).fetchall()


def _as_query(phrase: Phrase) -> str:
    """A phrase in FTS5's syntax. No word has a quotation mark, so none is taken for more than text."""
    return f'"{" ".join(phrase.words)}"{" *" if phrase.is_prefix else ""}'
