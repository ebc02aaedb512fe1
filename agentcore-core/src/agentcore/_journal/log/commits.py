"""Writes to one thread that go to its storage together, and how they get there."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agentcore._journal.log.records import GENESIS, Record, ThreadInfo
from agentcore._journal.log.storage import Commit, Head, Storage
from agentcore.errors import JournalError, LockLostError, ThreadBusyError

_RELOCK_SECONDS = 45.0
"""How long a writer tries to get a lost lock back. A server may keep the old one for half a minute."""
_MAX_LOSSES = 10
"""How often one write may lose its lock. Past that, the write itself may be what ends its connection."""
_FIRST_PAUSE_SECONDS = 0.02
_MAX_PAUSE_SECONDS = 1.0

_deadlines: dict[Hashable, float] = {}
"""By a storage's location, when its writers give up. They share that, so that their waits do not add up."""


class Append(NamedTuple):
    """Records to add to a thread."""

    records: list[Record]
    durable: bool


Write = Append | ThreadInfo
"""Records for the log, or an entry for the index."""


def busy(thread: str) -> ThreadBusyError:
    """The error for a thread that another writer has."""
    return ThreadBusyError(
        f"Another run is writing thread {thread!r}. Try again when it has finished or paused."
    )


def as_commit(thread: str, writes: Sequence[Write]) -> Commit:
    """The writes as one. Only the last entry for the index counts, since nobody can see the earlier ones."""
    records: list[Record] = []
    info = None
    durable = False
    for write in writes:
        if isinstance(write, Append):
            records += write.records
            durable |= write.durable
        else:
            info = write
            durable |= write.status != "running"
    return Commit(thread, records, info, durable)


def write_in_turn(storage: Storage, thread: str, writes: Sequence[Write], stored_digest: bytes) -> None:
    """Make the writes one after another, on a thread whose last record has `stored_digest`.

    If the lock is lost on the way it is taken again, unless somebody else has had the thread meanwhile.
    It then raises LockLostError, without the lock. It raises ThreadBusyError for a sequence number in use.
    """
    for index, write in enumerate(writes):
        try:
            _write(storage, thread, write)
        except LockLostError as loss:
            write_after_loss(storage, thread, writes[index:], stored_digest, loss)
            return
        if isinstance(write, Append):
            stored_digest = write.records[-1].digest


def _write(storage: Storage, thread: str, write: Write) -> None:
    if isinstance(write, ThreadInfo):
        storage.put_thread(write)
    elif not storage.append_records(thread, write.records, durable=write.durable):
        raise busy(thread)


def write_after_loss(
    storage: Storage, thread: str, writes: Sequence[Write], stored_digest: bytes, loss: LockLostError
) -> None:
    """Lock the thread again, and go on with the writes if it is as they expect."""
    for _ in range(_MAX_LOSSES):
        rest = _lock_again(storage, thread, partial(_left_to_write, writes, stored_digest))
        if rest is None:
            raise loss
        with suppress(LockLostError):
            for write in rest:
                _write(storage, thread, write)
            return
    storage.unlock(thread)
    raise loss


def _left_to_write(writes: Sequence[Write], expected: bytes, head: Head) -> Sequence[Write] | None:
    """The writes that a thread lacks, by its last digest. None if it has changed in any other way."""
    found = head.last.digest if head.last else GENESIS
    if found == expected:
        return writes
    # A commit may have got through, though its answer was lost.
    for index, write in enumerate(writes):
        if isinstance(write, Append) and write.records[-1].digest == found:
            return writes[index + 1 :]
    return None


def _lock_again(
    storage: Storage, thread: str, left_to_write: Callable[[Head], Sequence[Write] | None]
) -> Sequence[Write] | None:
    """Take the thread's lock on a new connection, and return the writes that are left.

    Returns None, without the lock, once the thread has moved on or the time is up.
    """
    storage.unlock(thread)
    deadline = _deadline_of_outage(storage)
    pause = _FIRST_PAUSE_SECONDS
    while True:
        with suppress(JournalError):  # The database is away.
            [locked] = storage.lock_heads([thread])
            [head] = [locked] if locked else storage.read_heads([thread])
            rest = left_to_write(head)
            if locked:
                _deadlines.pop(storage.location, None)
            if locked and rest is None:
                storage.unlock(thread)
            if locked or rest is None:
                return rest
        if time.monotonic() > deadline:
            return None
        time.sleep(pause)
        pause = min(2 * pause, _MAX_PAUSE_SECONDS)


def _deadline_of_outage(storage: Storage) -> float:
    now = time.monotonic()
    deadline = _deadlines.get(storage.location)
    if deadline is None or now > deadline + _RELOCK_SECONDS:  # That one was of an earlier outage.
        deadline = _deadlines[storage.location] = now + _RELOCK_SECONDS
    return deadline
