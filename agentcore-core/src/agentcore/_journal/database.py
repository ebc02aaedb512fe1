"""Opens a SQLite file for one of our stored formats, and refuses one that holds something else."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from agentcore._threads import wait_for
from agentcore.errors import JournalError

_BUSY_SECONDS = 30.0


class Database:
    """A connection in autocommit mode that any thread may use while it holds `lock`.

    `source` is a path, or a sqlite3 or aiosqlite connection. A connection to a file only lends its path,
    so that the caller's transactions and thread stay theirs; and only such a file may hold other tables.
    `part` names the format, so that several can share a file.
    """

    def __init__(self, source: Any, *, part: str, version: int, schema: Sequence[str]) -> None:
        self.lock = threading.RLock()
        self._format = (part, version, schema)
        self._is_lent = not isinstance(source, (str, os.PathLike))
        path = _path_of(source) if self._is_lent else os.fspath(source)
        self.path = "" if path in ("", ":memory:") else os.path.realpath(os.path.expanduser(path))
        """Empty for a database in memory."""
        self._is_shared = not self.path and isinstance(source, sqlite3.Connection)
        self._pid = os.getpid()
        self._inherited: list[sqlite3.Connection] = []
        with self.reporting("open"):
            self._connection = source if self._is_shared else self._connect()
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    @property
    def connection(self) -> sqlite3.Connection:
        if self._pid != os.getpid() and self.path:
            # A connection must not cross a fork, and closing it would drop this process's file locks.
            self._inherited.append(self._connection)
            self._connection, self._pid = self._connect(), os.getpid()
        connection: sqlite3.Connection = self._connection
        return connection

    def close(self) -> None:
        if not self._is_shared:
            with self.lock:
                self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Holds the lock, and commits at the end unless the block raises."""
        with self.lock, self.connection as connection:
            if not connection.in_transaction:
                connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        """Turns the errors of SQLite and the operating system into one that names the file."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self.failure(action, error) from error

    def failure(self, action: str, cause: object) -> JournalError:
        reason = getattr(cause, "strerror", None) or cause
        return JournalError(f"Cannot {action} {self.path or 'the database in memory'}: {reason}.")

    def _connect(self) -> sqlite3.Connection:
        if self.path and not os.path.exists(self.path):
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))  # Conversations are private.
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        with suppress(sqlite3.DatabaseError):  # Of a file that is no database; _prepare says so.
            connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _prepare(self) -> None:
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
        part, version, _ = self._format
        tables = {row[0] for row in self.connection.execute("SELECT name FROM sqlite_master")}
        if "agentcore_formats" not in tables:
            if {"checkpoints", "writes"} <= tables or "store_migrations" in tables:  # Would seem to vanish.
                raise self.failure("use", "it holds LangGraph's data. Give AgentCore a file of its own")
            if tables and not self._is_lent:
                raise self.failure(
                    "use", "it is another program's database. Give AgentCore a file of its own"
                )
            return False
        query = "SELECT version FROM agentcore_formats WHERE part = ?"
        row = self.connection.execute(query, (part,)).fetchone()
        if row and row[0] != version:
            raise self.failure(
                "use",
                f"its {part} has format {row[0]}, and this release reads {version}. Upgrade agentcore-core",
            )
        return row is not None


def _path_of(connection: Any) -> str:
    query = "SELECT file FROM pragma_database_list WHERE name = 'main'"

    async def ask() -> Any:
        with suppress(RuntimeError):  # It has been started already.
            await connection
        return await (await connection.execute(query)).fetchone()

    if isinstance(connection, sqlite3.Connection):
        return str(connection.execute(query).fetchone()[0])
    if hasattr(connection, "__await__"):
        return str(wait_for(ask())[0])
    raise TypeError(f"Expected a path or a SQLite connection, not {type(connection).__name__}.")
