"""Opens a SQLite file for one of our stored formats, and refuses one that holds something else."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from agentcore._concurrency.event_loops import wait_for
from agentcore._journal.sqlite.erasing import Eraser
from agentcore.errors import DatabaseLockedError, JournalError
from agentcore.sqlite_file import SqliteFile

_BUSY_SECONDS = 30.0
_LOG_BYTES = 1 << 20
"""Past this the write-ahead log starts over. That takes flushes, but a log that grows is slower to flush."""
_EMPTYING_MILLISECONDS = 20
"""How long a try to empty the write-ahead log waits for readers. No connection can write meanwhile."""
_ADDRESS = re.compile(r"://|\b(host|dbname|password)\s*=|:[^/\\]*@", re.IGNORECASE)

_CLOSED = "it has been closed"
_LANGGRAPHS = (
    "it holds LangGraph's data. Give AgentCore a file of its own. To bring finished threads along, run "
    "`agentcore threads import --langgraph OLD_FILE --db NEW_FILE`"
)

FAILURES = (sqlite3.Error, OSError, UnicodeDecodeError)
"""What a call to SQLite may raise: the last when its message quotes a damaged file."""

_LOCKED = "database is locked"
_ADVICE = {
    _LOCKED: "End the other program's transaction, then resume",
    "disk is full": "Free some space, then resume: what was saved is intact",
    "disk I/O error": "The disk may be full, or the file at a size limit. Make room, then resume",
    "malformed": "Restore it from a backup",
}


class Database(SqliteFile):
    """A SQLite file that holds one of our stored formats. Once it is closed, it stays closed.

    `source` is a path, or a sqlite3 or aiosqlite connection. A connection to a file only lends its path,
    so that the caller's transactions and OS thread stay theirs; and only such a file may hold other tables.
    `part` names the format, so that several can share a file. `page_size` is that of a file that is new.
    A file of an earlier `version` must have the same schema. It is read as it is, until the first write.
    """

    def __init__(
        self, source: Any, *, part: str, version: int, schema: Sequence[str], page_size: int = 4096
    ) -> None:
        self._format = (part, version, schema)
        self._page_size = page_size
        self._is_lent = not isinstance(source, (str, os.PathLike))
        path = _path_of(source) if self._is_lent else os.fspath(source)
        if _ADDRESS.search(path) and not os.path.exists(os.path.expanduser(path)):
            raise JournalError(  # It is not quoted, since it may hold a password.
                "The path of a SQLite file looks like a server's address. For PostgreSQL, use its own saver "
                "or store, or the spec postgres://USER@HOST/DATABASE or 'postgres:host=HOST dbname=DATABASE'."
            )
        super().__init__(path or ":memory:", timeout=_BUSY_SECONDS)
        self._reader = SqliteFile(self.path or ":memory:", timeout=_BUSY_SECONDS)
        """A second connection, which is opened when a read first finds the main one in use."""
        self._is_shared = not self.path and isinstance(source, sqlite3.Connection)
        self._is_closed = False
        self._is_outdated = False
        self._is_durable = False
        """Whether the connection's commits wait for the disk."""
        self._writing_thread: int | None = None
        """The OS thread that is inside `write`."""
        self._postponed: deque[Callable[[], object]] = deque()
        self._eraser: Eraser | None = None
        with self.reporting("open"), self.lock:
            try:
                if self._is_shared:
                    self._connection = source
                    source.execute("PRAGMA secure_delete = ON")  # As `connect` does for our own.
                self._prepare()
            except BaseException:
                self.close()
                raise

    def connect(self) -> sqlite3.Connection:
        """Make a connection, with our page size and settings. Raises once the database is closed."""
        if self._is_closed:
            raise sqlite3.ProgrammingError(_CLOSED)
        connection = super().connect()
        with suppress(sqlite3.DatabaseError):  # Of a file that is no database; _prepare says so.
            connection.execute(f"PRAGMA page_size = {self._page_size}")
            connection.execute("PRAGMA schema_version").fetchall()  # Reads the file's header.
            [[self._page_size]] = connection.execute("PRAGMA page_size")  # An existing file keeps its own.
            connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // self._page_size}")
            self._set_durable(connection, durable=False)
        return connection

    def close(self) -> None:
        if not self._is_shared:
            if self._eraser:
                self._eraser.finish()
            with self.lock:
                self._is_closed = True
                super().close()
            self._reader.close()

    def fetch(self, query: str, *parameters: object) -> list[Any]:
        """The rows of one query. Raises JournalError."""
        try:
            if self.lock.acquire(blocking=not self.path):
                try:
                    return self.connection.execute(query, parameters).fetchall()
                finally:
                    self.lock.release()
            # A writer may be waiting for the disk or for another process, and readers need do neither.
            with self._reader.lock:
                if self._is_closed:
                    raise sqlite3.ProgrammingError(_CLOSED)
                return self._reader.connection.execute(query, parameters).fetchall()
        except FAILURES as error:
            raise self.failure("read", error) from error

    def writer(self, *, durable: bool) -> sqlite3.Connection:
        """The connection, ready for a write. A durable commit also puts every earlier one on the disk."""
        connection = self.connection
        if self.path and durable != self._is_durable:
            self._set_durable(connection, durable=durable)
        if self._is_outdated:
            self._raise_version()
        return connection

    def write(
        self, work: Callable[[sqlite3.Connection], object], *, durable: bool, is_one_statement: bool = False
    ) -> None:
        """Do the work in a transaction. The wait for this process's other writers has a limit too.

        Raises one of FAILURES.
        """
        if not self.lock.acquire(timeout=_BUSY_SECONDS):
            raise sqlite3.OperationalError(_LOCKED)
        try:
            if self._writing_thread:
                raise sqlite3.OperationalError(
                    "a signal handler or a finalizer has interrupted another write"
                )
            self._writing_thread = threading.get_ident()
            try:
                connection = self.writer(durable=durable)
                if is_one_statement and self.path:
                    work(connection)
                    return
                with connection:
                    if not connection.in_transaction:
                        connection.execute("BEGIN IMMEDIATE")
                    work(connection)
            finally:
                self._writing_thread = None
                while self._postponed:
                    with suppress(JournalError):  # Its caller has gone.
                        self._postponed.popleft()()
        finally:
            self.lock.release()

    def is_interrupting(self) -> bool:
        """Whether the caller has cut into a `write`, as when an abandoned stream is collected there."""
        return self._writing_thread == threading.get_ident()

    def postpone(self, work: Callable[[], object]) -> None:
        """Do the work after the `write` that the caller has cut into."""
        self._postponed.append(work)

    def erase_deleted(self) -> None:
        """Take what has been deleted out of the write-ahead log too. Call it without `lock`."""
        if self.path and not self._empty_log():
            self._get_eraser().erase()

    def erase_deleted_soon(self) -> None:
        """`erase_deleted` in the background, for a caller who deletes all the time."""
        if self.path:
            self._get_eraser().erase_soon()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the lock, and commit at the end unless the block raises."""
        with self.lock, self.connection as connection:
            if not connection.in_transaction:
                connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        """Turn the errors of SQLite and the operating system into one that names the file."""
        try:
            yield
        except FAILURES as error:
            raise self.failure(action, error) from error

    def failure(self, action: str, cause: object) -> JournalError:
        """The error for something that could not be done to the file, with advice if there is any."""
        reason = str(getattr(cause, "strerror", None) or cause)
        advice = "".join(f" {advice}." for sign, advice in _ADVICE.items() if sign in reason)
        family = DatabaseLockedError if _LOCKED in reason else JournalError
        return family(f"Cannot {action} {self.path or 'the database in memory'}: {reason}.{advice}")

    def damage(self, what: str) -> JournalError:
        return self.failure("read", f"{what} is damaged. Restore the file from a backup")

    def _set_durable(self, connection: sqlite3.Connection, *, durable: bool) -> None:
        """Set whether commits wait for the disk."""
        # EXTRA is FULL with a write-ahead log, and is needed by a copy that has none, as from VACUUM INTO.
        connection.execute(f"PRAGMA synchronous = {'EXTRA' if durable else 'NORMAL'}")
        self._is_durable = durable

    def _raise_version(self) -> None:
        """Keep earlier releases out, before the file gets something that they would misread."""
        part, version, _ = self._format
        with self.transaction() as connection:
            self._has_part()  # Refuses the file if a later release has written it since it was opened.
            connection.execute("UPDATE agentcore_formats SET version = ? WHERE part = ?", (version, part))
        self._is_outdated = False

    def _get_eraser(self) -> Eraser:
        """The eraser, made on first use: it refers back, which keeps a dropped database open for longer."""
        with self.lock:
            self._eraser = self._eraser or Eraser(self.path, self.lock, self._empty_log)
            return self._eraser

    def _empty_log(self) -> bool:
        """One brief try, which returns whether the write-ahead log is now empty."""
        with self.reporting("erase what was deleted from"), self.lock:
            connection = self.connection
            # This does the slow part, and finds a reader in the way, without keeping writers out.
            [[_, pages, copied]] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if copied < pages:
                return False
            connection.execute(f"PRAGMA busy_timeout = {_EMPTYING_MILLISECONDS}")
            try:
                [[is_busy, _, _]] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000:.0f}")
        return not is_busy

    def _prepare(self) -> None:
        """Make the part's tables, unless the file has them."""
        part, version, schema = self._format
        # Processes that open a new file at once can be told "locked" despite the busy timeout.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                if self._has_part():
                    return
                self.connection.execute("PRAGMA journal_mode = WAL")
                with self.transaction() as connection:
                    if not self._has_part():
                        connection.execute("CREATE TABLE IF NOT EXISTS agentcore_formats (part, version)")
                        connection.execute("INSERT INTO agentcore_formats VALUES (?, ?)", (part, version))
                        for statement in schema:
                            connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _has_part(self) -> bool:
        """Whether the file has the part's tables. Raises if it is foreign, too new or damaged."""
        part, version, schema = self._format
        tables = set(self._definitions())
        if "agentcore_formats" not in tables:
            if {"checkpoints", "writes"} <= tables or "store_migrations" in tables:  # Would seem to vanish.
                raise self.failure("use", _LANGGRAPHS)
            if tables and not self._is_lent:
                raise self.failure(
                    "use", "it is another program's database. Give AgentCore a file of its own"
                )
            return False
        query = "SELECT version FROM agentcore_formats WHERE part = ?"
        row = self.connection.execute(query, (part,)).fetchone()
        if row and row[0] not in range(1, version + 1):
            raise self.failure(
                "use",
                f"its {part} has format {row[0]}, and this release reads {version}. Upgrade agentcore-core",
            )
        # A column whose type has changed would match nothing, and every thread would seem empty.
        if row and not set(map(_words, schema)) <= set(map(_words, self._definitions().values())):
            raise self.damage(f"the schema of its {part}")
        self._is_outdated = row is not None and row[0] < version
        return row is not None

    def _definitions(self) -> dict[str, object]:
        return dict(self.connection.execute("SELECT name, sql FROM sqlite_master").fetchall())


def _words(statement: object) -> tuple[str, ...]:
    return tuple(str(statement).split())


def _path_of(connection: Any) -> str:
    """The file that somebody else's connection has open, or "" for a database in memory."""
    # "main" is first. A SELECT would lock the file, which must not cross a fork.
    query = "PRAGMA database_list"

    async def ask() -> Any:
        with suppress(RuntimeError):  # It has been started already.
            await connection
        return await (await connection.execute(query)).fetchall()

    if isinstance(connection, sqlite3.Connection):
        databases = connection.execute(query).fetchall()
    elif hasattr(connection, "__await__"):
        databases = wait_for(ask())
    else:
        raise TypeError(f"Expected a path or a SQLite connection, not {type(connection).__name__}.")
    _, _, path = databases[0]
    return str(path)
