"""A few connections that all of a process's runs share.

An ordinary pool lends a connection for as long as its lock is held, which is a whole run: a process could
have no more runs than connections, and a run that waits for another would deadlock. Here a connection holds
the locks of many runs, and is lent for one statement or transaction, during which no user code runs.

The first connection takes all of the locks, so that one statement can commit for many runs. The others read.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psycopg

from agentcore.errors import JournalError
from agentcore_postgres._address import ConnectionSource
from agentcore_postgres._sessions import Cursor, PooledSession, Session, start_session

_DEFAULT_SIZE = 4
# Like the server, the client gives up on a silent peer after half a minute.
_CLIENT_DEFAULTS = {
    "fallback_application_name": "agentcore",
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_TRY_LOCKS = "SELECT lock FROM unnest($1::int8[]) AS lock WHERE NOT pg_try_advisory_lock(lock)"
_UNLOCK = "SELECT pg_advisory_unlock(lock) FROM unnest($1::int8[]) AS lock"


class ConnectionLost(psycopg.OperationalError):
    """A connection has ended in the middle of a statement. The next one opens another."""


class LockLost(psycopg.OperationalError):
    """The connection that held a lock has ended, so somebody else may hold it now."""


class _Slot:
    """A place for a connection. Whoever holds `turn` may use or replace it."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.session: Session | None = None


class _Hold(NamedTuple):
    """An advisory lock that this process holds, and where."""

    slot: _Slot
    session: Session
    """The very one that took the lock. The slot may have a newer one."""
    owner: object


class _Borrower(threading.local):
    """Whether an OS thread is using a connection, and what has been put off until it is done."""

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

    def __init__(self, address: ConnectionSource, size: int) -> None:
        self._address = address
        self._slots = [_Slot() for _ in range(size)]
        self._holds: dict[int, _Hold] = {}
        self._next = 0
        # At exit, daemon threads may still be using them.
        weakref.finalize(self, _close_all, self._slots).atexit = False

    @classmethod
    def shared(cls, address: ConnectionSource, size: int | None, purpose: str) -> Pool:
        """The pool for an address, which all who ask alike share. Compiling a graph adds no connections.

        Through a pooler, all purposes share one connection unless `size` is given. Runs that keep a server
        connection and wait for a second could otherwise use up the pooler's, and wait for each other.
        """
        if size is not None:
            return cls._under((address, size, purpose), address, size)
        if pool := _pools.get(address):
            return pool
        pool = cls._under((address, _DEFAULT_SIZE, purpose), address, _DEFAULT_SIZE)
        return cls._under(address, address, 1) if pool.has_pooler() else pool

    @classmethod
    def _under(cls, key: Hashable, address: ConnectionSource, size: int) -> Pool:
        with _pools_lock:
            if (pool := _pools.get(key)) is None:
                pool = _pools[key] = cls(address, size)
            return pool

    def has_pooler(self) -> bool:
        """Whether a pooler, such as PgBouncer, stands between this process and the server."""
        with self._borrow(None) as slot:
            return isinstance(self._live_session(slot), PooledSession)

    @contextmanager
    def cursor(self, lock: int | None = None) -> Iterator[Cursor]:
        """A cursor for one transaction: that of `lock`'s connection, if it is held.

        If the connection ends, this raises LockLost for a lock that was held, and otherwise ConnectionLost.
        """
        hold = None if lock is None else self._holds.get(lock)
        with self._borrow(hold and hold.slot) as slot:
            session = hold.session if hold else self._live_session(slot)
            try:
                with session.use() as cursor:
                    yield cursor
            except psycopg.Error as error:
                if not session.connection.closed:
                    raise
                raise (LockLost() if hold else _loss_of_connection(error)) from error

    def try_locks(self, locks: Sequence[int], owner: object) -> list[bool]:
        """Take advisory locks on one connection, and say of each whether that worked."""
        with self._borrow(self._slots[0]) as slot:
            session = self._live_session(slot)
            hold = _Hold(slot, session, owner)
            # The server would let one connection take a lock twice.
            wanted = [lock for lock in locks if self._holds.setdefault(lock, hold) is hold]
            try:
                with session.use() as cursor:
                    session.locks.update(wanted)
                    refused = {lock for (lock,) in cursor.execute(_TRY_LOCKS, (wanted,)).fetchall()}
                    session.locks -= refused
            except BaseException as error:
                is_lost = session.connection.closed
                self._release(session, wanted)  # Ctrl-C may have come after they were granted.
                if is_lost and isinstance(error, psycopg.Error):
                    raise _loss_of_connection(error) from error
                raise
            for lock in refused:
                del self._holds[lock]
            return [self._holds.get(lock) is hold for lock in locks]

    def holds_together(self, locks: Sequence[int]) -> bool:
        """Whether one connection has taken all of the locks."""
        sessions = {hold.session if (hold := self._holds.get(lock)) else None for lock in locks}
        return len(sessions) == 1 and None not in sessions

    def unlock(self, locks: Iterable[int]) -> None:
        """Give up those of the locks that are held here."""
        holds = {lock: hold for lock in locks if (hold := self._holds.get(lock))}
        for slot, session in {(hold.slot, hold.session) for hold in holds.values()}:
            with self._borrow(slot):
                own = [lock for lock, hold in holds.items() if hold.session is session]
                self._release(session, [lock for lock in own if self._holds.get(lock) is holds[lock]])

    def unlock_all(self, owner: object) -> None:
        self.unlock([lock for lock, hold in self._holds.copy().items() if hold.owner is owner])

    def _release(self, session: Session, locks: list[int]) -> None:
        """Give locks up, if need be by ending their connection. The caller has its slot's turn."""
        try:
            with session.use() as cursor:
                cursor.execute(_UNLOCK, (locks,))
                session.locks.difference_update(locks)
        except BaseException as error:
            session.connection.close()  # The only other way to let them go.
            if not isinstance(error, psycopg.Error):
                raise
        finally:
            for lock in locks:
                del self._holds[lock]

    @contextmanager
    def _borrow(self, slot: _Slot | None) -> Iterator[_Slot]:
        """Lend that slot, or else one to read on."""
        if _borrower.is_busy:
            raise JournalError("Cannot use PostgreSQL from a signal handler or finalizer that interrupts it.")
        try:
            _borrower.is_busy = True
            if slot is None:
                slot = self._slot_for_reading()
            with slot.turn:
                yield slot
        finally:
            _borrower.is_busy = False
            if _borrower.postponed:
                _catch_up()

    def _slot_for_reading(self) -> _Slot:
        """The first free slot, so that a quiet process has one connection."""
        # A slow read on the connection that holds the locks would delay the writes of all the other runs.
        slots = self._slots[1:] if len(self._holds) > 1 and len(self._slots) > 1 else self._slots
        self._next += 1
        return next((each for each in slots if not each.turn.locked()), slots[self._next % len(slots)])

    def _live_session(self, slot: _Slot) -> Session:
        """The slot's session, which is replaced if the server has ended it."""
        if slot.session:
            connection = slot.session.connection
            try:
                # Notices a restart without a round trip: one read for the server's farewell, one for the end.
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
                return slot.session
            except psycopg.Error:
                connection.close()
        slot.session = _connect(self._address)
        return slot.session

    def _start_again(self) -> None:
        self._holds.clear()
        self._slots[:] = [_Slot() for _ in self._slots]


def is_interrupting() -> bool:
    """Whether the caller is a finalizer or a signal handler that has interrupted a statement."""
    return _borrower.is_busy


def postponed(work: Callable[[], object]) -> bool:
    """If the caller has interrupted a statement, do `work` after that, and return True.

    The garbage collector ends an abandoned stream's run wherever it happens to start, and waiting there for
    a connection would deadlock.
    """
    if _borrower.is_busy:
        _borrower.postponed.append(work)
    return _borrower.is_busy


def _loss_of_connection(cause: psycopg.Error) -> ConnectionLost:
    return ConnectionLost(cause.diag.message_primary or str(cause))


def _catch_up() -> None:
    waiting = _borrower.postponed
    _borrower.postponed = []
    for work in waiting:
        with suppress(JournalError):  # Its caller has gone.
            work()


def _connect(address: ConnectionSource) -> Session:
    """Open a connection that no forked child has a copy of."""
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
        return start_session(connection, dict(address.settings))
    except BaseException:
        connection.close()
        raise


def _close_all(slots: list[_Slot]) -> None:
    for slot in slots:
        if slot.session:
            slot.session.connection.close()


def _count_fork() -> None:
    global _forks
    _forks += 1


def _disown_connections() -> None:
    """Close a forked child's copies of the sockets, without a word to the server.

    A copy would keep a dead parent's locks, and its goodbye would end a live parent's.
    """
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
