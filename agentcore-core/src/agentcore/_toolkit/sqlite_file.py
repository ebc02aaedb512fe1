"""A SQLite file that only its owner can read, and that is safe to use on both sides of a fork."""

from __future__ import annotations

import os
import sqlite3
import threading
import weakref
from contextlib import ExitStack

_FIRST_LOCK_TIMEOUT_SECONDS = 0.05

# Closing any descriptor of a file drops the process's locks on it, so nobody may connect while one is made.
_creating = threading.Lock()


class SqliteFile:
    """A connection to a private SQLite file, which any OS thread may use while it holds `lock`.

    A new file is readable only by its owner, and what is deleted from it is overwritten. The schema, its
    version and the journal mode are up to you.

    Example:
        file = SqliteFile("notes.db")
        with file.lock:
            file.connection.execute("CREATE TABLE IF NOT EXISTS notes (text)")
    """

    path: str
    """Absolute, or empty for a database in memory."""
    lock: threading.RLock
    """Hold it for each statement or transaction. A fork waits for it, so never fork while you hold it."""

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = 30.0) -> None:
        """Name the file. It is opened, or made, when `connection` is first read.

        Args:
            path: The file, or ":memory:".
            timeout: How many seconds a statement waits for another connection.
        """
        self.path = "" if os.fspath(path) == ":memory:" else os.path.realpath(os.path.expanduser(path))
        self.lock = threading.RLock()
        self._timeout = timeout
        self._connection: sqlite3.Connection | None = None
        _fork_guard.watch(self)

    @property
    def connection(self) -> sqlite3.Connection:
        """The connection, in autocommit mode. Keep it only while you hold `lock`: a fork replaces it."""
        if self._connection is None:
            self._connection = self.connect()
        return self._connection

    @property
    def is_open(self) -> bool:
        """Whether there is a connection now. If not, reading `connection` makes one."""
        return self._connection is not None

    def connect(self) -> sqlite3.Connection:
        """Make a connection, and the file if there is none. Extend this to set up each new connection.

        Raises:
            sqlite3.OperationalError: The file cannot be made or opened.
        """
        if self.path:
            _create_if_missing(self.path)
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=self._timeout, isolation_level=None, check_same_thread=False
        )
        # For every write, and not only deletions: a row that moves to another page leaves a copy behind.
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
        return connection

    def close(self) -> None:
        """Close the connection, which rolls back a transaction that is still open."""
        with self.lock:
            self._disconnect()

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            connection.close()


def _create_if_missing(path: str) -> None:
    """Create the file so that only its owner can use it.

    SQLite would let everybody read it. It gives its journals the mode that the file has.
    """
    with _creating:
        try:
            if not os.path.exists(path):
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise sqlite3.OperationalError(error.strerror) from error


class _ForkGuard:
    """Closes every connection to a file before a fork, once its statement or transaction has ended.

    SQLite notes a file's locks once for the whole process. A child that inherited those notes would take no
    locks of its own, even on a new connection, and its parent would delete the write-ahead log under it.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._files: weakref.WeakSet[SqliteFile] = weakref.WeakSet()
        self._held = ExitStack()

    def watch(self, file: SqliteFile) -> None:
        with self._lock:
            self._files.add(file)

    def before(self) -> None:
        """Take every file's lock, and close the connections that a child must not inherit."""
        timeout = _FIRST_LOCK_TIMEOUT_SECONDS
        # Whoever holds one file may be waiting for another that we hold. So let go of all, and start over.
        while busy := self._try_to_hold_all(timeout):
            with busy.lock:
                timeout *= 2
        for file in self._files:
            if file.path:
                file._disconnect()

    def after(self) -> None:
        """Release the locks, in the parent and in the child."""
        self._held.close()

    def _try_to_hold_all(self, timeout: float) -> SqliteFile | None:
        """Take every lock. If a file stays busy for `timeout` seconds, take none and return that file."""
        with ExitStack() as held:
            held.enter_context(self._lock)
            for file in self._files:
                if not file.lock.acquire(timeout=timeout):
                    return file
                held.callback(file.lock.release)
            held.enter_context(_creating)
            self._held = held.pop_all()
        return None


_fork_guard = _ForkGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_fork_guard.before, after_in_parent=_fork_guard.after, after_in_child=_fork_guard.after
    )
