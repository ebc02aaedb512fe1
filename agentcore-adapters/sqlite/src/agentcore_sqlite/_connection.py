"""Transactions that can only touch the rows of one file, for a limited time.

Each call gets its own connection, so OS threads share nothing and no lock outlives a call.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentcore import OutcomeUnknownError, SettingError, ToolContext, ToolError
from agentcore.sqlite_file import SqliteFile

if TYPE_CHECKING:
    from sqlite_utils import Database

ROW_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
# Python 3.10 raises a Warning for a second statement, and a ValueError for a NUL.
SQL_ERRORS = (sqlite3.Error, sqlite3.Warning, ValueError, OverflowError)

_MIN_BYTES = 500  # A result needs room to say that it was cut.
_MAX_TIMEOUT = 86_400
_MAX_VALUE_BYTES = 16_000_000
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_DESCRIBING_PRAGMAS = {
    "data_version",  # FTS5 asks for it.
    "foreign_key_list",
    "index_info",
    "index_list",
    "table_info",
    "table_list",
    "table_xinfo",
}
_DENIALS = ("not authorized", "authorization denied", "cannot VACUUM")
_READ_ONLY_DENIALS = (*_DENIALS, "attempt to write a readonly")


class LockedError(ToolError):
    """Another connection held the file for the whole timeout."""


@dataclass(frozen=True, slots=True)
class DatabaseFile:
    """A database, and the caps on each call to it."""

    path: Path
    max_rows: int
    max_bytes: int
    timeout: float

    def __post_init__(self) -> None:
        if self.max_rows < 1 or self.max_bytes < _MIN_BYTES or not 0 < self.timeout <= _MAX_TIMEOUT:
            raise SettingError(
                f"'sqlite' needs max_rows of at least 1, max_bytes of at least {_MIN_BYTES}, "
                f"and a timeout above 0 and up to {_MAX_TIMEOUT} seconds."
            )

    def check(self) -> None:
        """Raise unless this is a SQLite database that can be read."""
        if not os.path.isfile(self.path):
            what = "is not a file" if os.path.exists(self.path) else "does not exist"
            raise SettingError(f"The database {self.path} {what}. Give the path of an existing SQLite file.")
        # The header is left to SQLite: closing a file of our own would drop this process's locks on it.
        try:
            with self.connect("ro", timeout=0) as connection:
                connection.execute("select count(*) from sqlite_master")
        except sqlite3.Error as error:
            if "locked" not in str(error):  # Then it is a database, and its writer will be done soon.
                raise SettingError(
                    f"{self.path} can't be read as a SQLite database ({error}). "
                    "Give the path of a SQLite file."
                ) from error

    @contextmanager
    def connect(self, mode: str, timeout: float) -> Iterator[sqlite3.Connection]:
        """Open a connection for the length of the block. A fork waits until it is closed.

        A child that was forked meanwhile would inherit SQLite's notes of this connection's locks. Nothing
        there would ever release them, so the child could never write to the file.
        """
        uri = f"{self.path.as_uri()}?mode={mode}"
        # Only its lock is used: its own connection can write, and would create a missing file.
        fork_guard = SqliteFile(self.path)
        with (
            fork_guard.lock,
            closing(sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None)) as connection,
        ):
            connection.text_factory = lambda data: data.decode(errors="replace")
            if sys.version_info >= (3, 11):
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
            yield connection

    @contextmanager
    def transaction(self, call: ToolContext[Any] | None = None, *, write: bool = False) -> Iterator[Database]:
        """Run the block in a transaction, which ends at the timeout or when the call is cancelled.

        A failure undoes every change, and becomes a `ToolError`.
        """
        from sqlite_utils import Database  # It is slow, and "sqlite:" checkpointers load us too.

        context = call or ToolContext()
        deadline = time.monotonic() + self.timeout

        def must_stop() -> bool:
            return context.is_cancelled or time.monotonic() > deadline

        try:
            with self.connect("rw" if write else "ro", self.timeout) as connection:
                database = Database(connection, recursive_triggers=False, execute_plugins=False)
                connection.execute(f"pragma foreign_keys = {write}")
                if write:
                    # With less, a power cut can bring the rollback journal back, and undo the commit.
                    connection.execute("pragma synchronous = extra")
                    connection.execute("pragma secure_delete = on")
                connection.execute("begin immediate" if write else "begin")
                connection.set_authorizer(authorize)
                with _interrupting_when(connection, must_stop):
                    yield database
                if context.is_cancelled:
                    raise sqlite3.OperationalError("interrupted")
                if write:
                    _commit(connection)
        except SQL_ERRORS as error:
            if isinstance(error, SettingError):
                raise
            if context.is_cancelled:
                raise ToolError("The call was cancelled, and changed nothing.") from error
            raise self._explain(str(error), write) from error

    def _explain(self, error: str, write: bool) -> ToolError:
        """Turn the text of SQLite's error into an error that tells the model what to do."""
        if error == "interrupted":
            return ToolError(
                f"The query was stopped after {self.timeout:g} s. "
                "Make it cheaper: filter sooner, or join less."
            )
        if error == "database is locked":
            return LockedError("The database is locked by another writer. Try again in a moment.")
        if write and error.startswith(_DENIALS):
            return ToolError("That statement is not allowed. Send one INSERT, UPDATE or DELETE statement.")
        if not write and error.startswith(_READ_ONLY_DENIALS):
            return ToolError(
                "This tool is read-only, and that statement is not allowed. Send one SELECT statement."
            )
        if error == "string or blob too big":
            return ToolError(
                f"A value is over the limit of {_MAX_VALUE_BYTES:,} bytes. Leave out its column."
            )
        return ToolError(f"SQLite error: {error[:300]}")


def absolute_path(path: str | os.PathLike[str]) -> Path:
    """The absolute path, which survives a change of folder."""
    if not os.fspath(path):
        raise SettingError("'sqlite' needs the path of a database, as in sqlite:shop.db.")
    return Path(os.path.expanduser(path)).absolute()


def authorize(action: int, first: str | None, second: str | None, schema: str | None, _: str | None) -> int:
    """The authorizer of every statement: it allows reads, and changes to the rows of this file.

    mode=ro guards this file's rows, but alone it would let ATTACH and VACUUM INTO write other files.
    """
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = (second or "").lower() not in _UNSAFE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        allowed = (first or "").lower() in _DESCRIBING_PRAGMAS or (first, second) == ("page_size", None)
    else:
        # Virtual tables prepare writes that a read never runs. One that does run meets mode=ro.
        allowed = action in _READS or (action in ROW_WRITES and schema == "main")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _commit(connection: sqlite3.Connection) -> None:
    connection.set_authorizer(lambda *_: sqlite3.SQLITE_OK)  # Python 3.10 can't remove one.
    try:
        connection.execute("commit")
    except sqlite3.OperationalError as error:
        if "disk I/O" in str(error):
            raise OutcomeUnknownError("The disk failed during the commit, which may have held.") from error
        raise


@contextmanager
def _interrupting_when(connection: sqlite3.Connection, must_stop: Callable[[], bool]) -> Iterator[None]:
    """Interrupt the block's statements from another OS thread, once `must_stop` returns True.

    A progress handler would swallow Ctrl-C, and it counts steps, of which a few can take minutes.
    """
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            if must_stop():  # Again and again: an interrupt that falls between two statements is lost.
                connection.interrupt()

    watcher = threading.Thread(target=watch, name="agentcore-sqlite", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
