"""A few connections that all of a process's runs share.

An ordinary pool lends a connection for as long as its lock is held, which is a whole run: a process could
have no more runs than connections, and a run that waits for another would deadlock. Here a connection holds
the locks of many runs, and is lent for one statement or transaction, during which no user code runs.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psycopg
from psycopg import pq

from agentcore.errors import JournalError
from agentcore_postgres._address import Address

Cursor = psycopg.RawCursor[tuple[Any, ...]]

# Both ends give up on a silent peer after half a minute. That frees the threads of a machine that vanished.
_CLIENT_DEFAULTS = {
    "fallback_application_name": "agentcore",
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SERVER_SETTINGS = {
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "idle_session_timeout": "0",  # A connection is idle while its runs wait for a model.
    "default_transaction_isolation": "read committed",
}
_CONFIGURE = """
    SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) AS wanted (name, value)
    WHERE current_setting(name, true) IS NOT NULL"""
# Commits are durable unless a statement opts out. Any level but "off" is the administrator's choice.
_BE_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""


class LockLost(psycopg.OperationalError):
    """The connection that held a lock has ended, so somebody else may hold it now."""


class _Slot:
    """A place for a connection. Whoever holds `turn` may use or replace it."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.cursor: Cursor | None = None


class _Hold(NamedTuple):
    slot: _Slot
    cursor: Cursor
    """Of the very connection that took the lock. The slot may have a newer one."""
    owner: object


class _Borrower(threading.local):
    is_busy = False

    def __init__(self) -> None:
        self.postponed: list[Callable[[], object]] = []


_borrower = _Borrower()
_pools: weakref.WeakValueDictionary[Hashable, Pool] = weakref.WeakValueDictionary()
_pools_lock = threading.RLock()
_connections: weakref.WeakSet[psycopg.Connection[Any]] = weakref.WeakSet()
_forks = 0


class Pool:
    """Opens connections as they are needed, and closes them when its last user drops it."""

    def __init__(self, address: Address, size: int) -> None:
        self._address = address
        self._slots = [_Slot() for _ in range(size)]
        self._holds: dict[int, _Hold] = {}
        self._next = 0
        # At exit, daemon threads may still be using them.
        weakref.finalize(self, _close_all, self._slots).atexit = False

    @classmethod
    def shared(cls, address: Address, size: int, purpose: str) -> Pool:
        """One for all who ask alike, so that compiling a graph for each request adds no connections."""
        with _pools_lock:
            return _pools.setdefault((address, size, purpose), cls(address, size))

    @contextmanager
    def cursor(self, lock: int | None = None) -> Iterator[Cursor]:
        """In autocommit mode. While `lock` is held here, on its connection, or else LockLost."""
        hold = None if lock is None else self._holds.get(lock)
        with self._borrow(hold and hold.slot) as slot:
            if hold is None:
                yield self._live_cursor(slot)
                return
            try:
                yield hold.cursor
            except psycopg.Error as error:
                if hold.cursor.connection.closed:
                    raise LockLost from error
                raise

    def try_lock(self, lock: int, owner: object) -> bool:
        with self._borrow(None) as slot:
            cursor = self._live_cursor(slot)
            # The server would let one connection take a lock twice.
            if self._holds.setdefault(lock, hold := _Hold(slot, cursor, owner)) is not hold:
                return False
            try:
                if cursor.execute("SELECT pg_try_advisory_lock($1)", (lock,)).fetchone() == (True,):
                    return True
            except BaseException:
                self._release(lock)  # Ctrl-C may have come after it was granted.
                raise
            del self._holds[lock]
            return False

    def unlock(self, lock: int) -> None:
        if hold := self._holds.get(lock):
            with self._borrow(hold.slot):
                if self._holds.get(lock) is hold:
                    self._release(lock)

    def unlock_all(self, owner: object) -> None:
        for lock, hold in self._holds.copy().items():
            if hold.owner is owner:
                self.unlock(lock)

    def _release(self, lock: int) -> None:
        cursor = self._holds[lock].cursor
        try:
            cursor.execute("SELECT pg_advisory_unlock($1)", (lock,))
        except BaseException as error:
            cursor.connection.close()  # The only other way to let it go.
            if not isinstance(error, psycopg.Error):
                raise
        finally:
            del self._holds[lock]

    @contextmanager
    def _borrow(self, slot: _Slot | None) -> Iterator[_Slot]:
        """That slot; or the first free one, so that a quiet process has one connection."""
        if _borrower.is_busy:
            raise JournalError("Cannot use PostgreSQL from a signal handler or finalizer that interrupts it.")
        try:
            _borrower.is_busy = True
            if slot is None:
                self._next = (self._next + 1) % len(self._slots)
                slot = next((each for each in self._slots if not each.turn.locked()), self._slots[self._next])
            with slot.turn:
                try:
                    yield slot
                except BaseException:
                    if slot.cursor and _is_mid_statement(slot.cursor):
                        slot.cursor.connection.close()
                    raise
        finally:
            _borrower.is_busy = False
            if _borrower.postponed:
                _catch_up()

    def _live_cursor(self, slot: _Slot) -> Cursor:
        if slot.cursor:
            connection = slot.cursor.connection
            try:
                # Notices a restart without a round trip: one read for the server's farewell, one for the end.
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
                return slot.cursor
            except psycopg.Error:
                connection.close()
        slot.cursor = _connect(self._address)
        return slot.cursor

    def _start_again(self) -> None:
        self._holds.clear()
        self._slots[:] = [_Slot() for _ in self._slots]


def postponed(work: Callable[[], object]) -> bool:
    """If the caller has interrupted a statement, do `work` after that, and return True.

    The garbage collector ends an abandoned stream's run wherever it happens to start, and waiting there for
    a connection would deadlock.
    """
    if _borrower.is_busy:
        _borrower.postponed.append(work)
    return _borrower.is_busy


def _catch_up() -> None:
    waiting, _borrower.postponed = _borrower.postponed, []
    for work in waiting:
        with suppress(JournalError):  # Its caller has gone.
            work()


def _is_mid_statement(cursor: Cursor) -> bool:
    return cursor.connection.pgconn.transaction_status != pq.TransactionStatus.IDLE


def _connect(address: Address) -> Cursor:
    parameters: dict[str, Any] = _CLIENT_DEFAULTS | address.parameters() | {"client_encoding": "UTF8"}
    parameters.setdefault("connect_timeout", os.environ.get("PGCONNECT_TIMEOUT", 10))
    for is_last_try in (False, False, False, True):  # A process that forks all the time must connect too.
        forks = _forks
        connection = psycopg.connect(**parameters, autocommit=True)
        _connections.add(connection)
        if forks == _forks or is_last_try:
            break
        connection.close()  # A child got the socket before it was listed, and would keep its locks alive.
    try:
        settings = _SERVER_SETTINGS | dict(address.settings)
        cursor = psycopg.RawCursor(connection)
        cursor.execute(_CONFIGURE, ([*settings], [*settings.values()])).execute(_BE_DURABLE)
    except BaseException:
        connection.close()
        raise
    cursor.format = pq.Format.BINARY
    return cursor


def _close_all(slots: list[_Slot]) -> None:
    for slot in slots:
        if slot.cursor:
            slot.cursor.connection.close()


def _count_fork() -> None:
    global _forks
    _forks += 1


def _disown_connections() -> None:
    """A child's copy of a socket would keep a dead parent's locks, and its goodbye would end a live one's."""
    global _pools_lock
    _pools_lock = threading.RLock()
    for connection in _connections:
        if not connection.closed:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
            connection.pgconn.finish()
    for pool in _pools.values():
        pool._start_again()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_count_fork, after_in_child=_disown_connections)
