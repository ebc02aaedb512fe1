"""A connection with our settings, on which advisory locks last: directly, or through a pooler.

A pooler in transaction mode hands a server connection to another client as soon as a transaction ends, with
whatever locks and settings it has. No client can tell that mode from session mode for certain. So through any
pooler, every setting is local to a transaction, and one is open for as long as a lock is held.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import pq, sql
from psycopg.pq import TransactionStatus

Cursor = psycopg.RawCursor[tuple[Any, ...]]

# The server gives up on a silent client after half a minute, which frees a vanished machine's threads.
_DIRECT_SETTINGS = {
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "idle_session_timeout": "0",  # A connection is idle while its runs wait for a model.
    "default_transaction_isolation": "read committed",
}
_POOLED_SETTINGS = {"idle_in_transaction_session_timeout": "0", "transaction_timeout": "0"}
# Many runs share a connection, so a statement that meets a lock gives up at once, and is tried again later.
_LOCK_TIMEOUT = "10ms"
_GREETING = """SELECT pg_backend_pid(),
    array(SELECT name FROM unnest(%s::text[]) AS name WHERE current_setting(name, true) IS NULL)"""
# Commits are durable unless a statement opts out. Any level but "off" is the administrator's choice.
_DURABLE_LEVEL = sql.SQL("coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')")


class Session:
    """A connection that reaches the server itself."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self.locks: set[int] = set()
        """The advisory locks that it holds, or has asked for."""
        self._cursor: Cursor = psycopg.RawCursor(connection)
        self._cursor.format = pq.Format.BINARY

    @contextmanager
    def use(self) -> Iterator[Cursor]:
        """For a statement or a transaction, which is committed when the block ends."""
        try:
            yield self._cursor
        except BaseException:
            if self._status != TransactionStatus.IDLE:  # Cut off in mid-statement.
                self.connection.close()
            raise

    @property
    def _status(self) -> int:
        return self.connection.pgconn.transaction_status


class PooledSession(Session):
    """A connection through a pooler, which keeps its server connection while it holds a lock.

    If it ends in that time, the pooler drops the server connection, and the locks go with it.
    """

    def __init__(self, connection: psycopg.Connection[Any], configure: str) -> None:
        super().__init__(connection)
        self._configure = configure
        connection.prepare_threshold = None  # A prepared statement would stay with the server connection.

    @contextmanager
    def use(self) -> Iterator[Cursor]:
        if self._status == TransactionStatus.IDLE:
            self._begin()
        try:
            yield self._cursor
        except BaseException:
            with suppress(psycopg.Error):
                self._end("ROLLBACK")
            raise
        self._end("COMMIT")  # After an error that the block has caught, this rolls back.

    def _begin(self) -> None:
        try:
            self._control(f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._configure}")
        except psycopg.Error as error:
            if "statement pooling" in str(error):
                raise psycopg.OperationalError(
                    "its pooler is in statement mode, which allows no transactions. "
                    "Set pool_mode to transaction or session, or connect to the server directly"
                ) from None
            raise

    def _end(self, ending: str) -> None:
        # AND CHAIN begins the next transaction at once, so the pooler never sees the connection idle.
        self._control(f"{ending} AND CHAIN; {self._configure}" if self.locks else ending)

    def _control(self, statements: str) -> None:
        try:
            self.connection.execute(statements)
        except BaseException:
            self.connection.close()
            raise


def start_session(connection: psycopg.Connection[Any], settings: Mapping[str, str]) -> Session:
    """Takes a new connection in autocommit mode, and settings to apply besides our own."""
    [(process, unknown)] = connection.execute(_GREETING, ([*_DIRECT_SETTINGS, *_POOLED_SETTINGS],)).fetchall()
    # A pooler makes up the process id that it greets a client with, as that must not change with the server.
    is_pooled = process != connection.info.backend_pid
    wanted = {**(_POOLED_SETTINGS if is_pooled else _DIRECT_SETTINGS), **settings}
    calls = (
        sql.SQL("set_config({}, {}, {})").format(name, value, is_pooled)
        for name, value in (
            *wanted.items(),
            ("synchronous_commit", _DURABLE_LEVEL),
            ("lock_timeout", _LOCK_TIMEOUT),
        )
        if name not in unknown  # To an older server.
    )
    configure = sql.SQL("SELECT {}").format(sql.SQL(", ").join(calls)).as_string(connection)
    if is_pooled:
        return PooledSession(connection, configure)
    connection.execute(configure)
    return Session(connection)
