"""Connections that can only read one file, for a limited time.

Each call gets its own, so threads share nothing and no lock outlives a call.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from agentcore import SettingError, ToolError

if TYPE_CHECKING:
    from sqlite_utils import Database

_MAX_VALUE_BYTES = 16_000_000
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_ROW_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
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
_REFUSALS = ("not authorized", "authorization denied", "attempt to write a readonly database")


def check_database(path: Path) -> None:
    """Raise unless `path` is a SQLite database that can be read."""
    if not os.path.isfile(path):
        what = "is not a file" if os.path.exists(path) else "does not exist"
        raise SettingError(f"The database {path} {what}. Give the path of an existing SQLite file.")
    # The header is left to SQLite: closing a file of our own would drop this process's locks on it.
    try:
        with closing(_connect(path, timeout=0)) as connection:
            connection.execute("select count(*) from sqlite_master")
    except sqlite3.Error as error:
        if "locked" not in str(error):  # Then it is a database, and its writer will be done soon.
            raise SettingError(
                f"{path} can't be read as a SQLite database ({error}). Give the path of a SQLite file."
            ) from error


@contextmanager
def reading(path: Path, timeout: float) -> Iterator[Database]:
    """The database, for `timeout` seconds. What goes wrong with it becomes a `ToolError`."""
    try:
        with closing(_connect(path, timeout)) as connection:
            from sqlite_utils import Database  # Slow, and the checkpointer shares our prefix.

            database = Database(connection, execute_plugins=False)
            connection.set_authorizer(_authorize)
            with _interrupted_after(timeout, connection):
                yield database
    # Python 3.10 raises a Warning for a second statement, and a ValueError for a NUL.
    except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
        raise ToolError(_explain(str(error), timeout)) from error


def _connect(path: Path, timeout: float) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout, uri=True, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="replace")
    if sys.version_info >= (3, 11):
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
    return connection


def _authorize(action: int, first: str | None, second: str | None, schema: str | None, _: str | None) -> int:
    """mode=ro guards this file's rows, but alone it would let ATTACH and VACUUM INTO write other files."""
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = (second or "").lower() not in _UNSAFE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        allowed = (first or "").lower() in _DESCRIBING_PRAGMAS
    else:
        # Virtual tables prepare writes that a read never runs. One that does run meets mode=ro.
        allowed = action in _READS or (action in _ROW_WRITES and schema == "main")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


@contextmanager
def _interrupted_after(seconds: float, connection: sqlite3.Connection) -> Iterator[None]:
    # A progress handler would swallow Ctrl-C, and it counts steps, of which a few can take minutes.
    done = threading.Event()

    def watch() -> None:
        wait = seconds
        while not done.wait(wait):
            connection.interrupt()
            wait = 0.01  # An interrupt that falls between two statements is lost.

    watcher = threading.Thread(target=watch, name="agentcore-sqlite", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _explain(error: str, timeout: float) -> str:
    if error == "interrupted":
        return f"The query was stopped after {timeout:g} s. Make it cheaper: filter sooner, or join less."
    if error.startswith(_REFUSALS):
        return "The database is read-only, and that statement is not allowed. Send one SELECT statement."
    if error == "string or blob too big":
        return f"A value is over the limit of {_MAX_VALUE_BYTES:,} bytes. Leave out its column."
    return f"SQLite error: {error[:300]}"
