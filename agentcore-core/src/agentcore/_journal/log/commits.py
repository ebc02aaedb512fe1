"""Writes to one thread that go to its storage together, and how they get there."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from agentcore._journal.log.records import GENESIS, Record, ThreadInfo
from agentcore._journal.log.storage import Commit, Head, Storage
from agentcore.errors import JournalError, LockLostError, ThreadBusyError

_RECONNECT_SECONDS = 15.0
"""How long a writer that has lost its lock waits for the database to come back."""
_LINGERING_LOCK_SECONDS = 1.0
"""How long it waits for the lock, which the server may not have taken from the old connection yet."""
_RETRY_SECONDS = 0.05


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


def as_commit(thread: str, writes: Sequence[Write], *, unlocks: bool) -> Commit:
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
    return Commit(thread, records, info, durable, unlocks)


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
    last = _lock_again(storage, thread, loss).last
    rest = _left_to_write(writes, stored_digest, last.digest if last else GENESIS)
    try:
        if rest is None:
            raise loss
        for write in rest:
            _write(storage, thread, write)
    except LockLostError:
        storage.unlock(thread)
        raise


def _left_to_write(writes: Sequence[Write], expected: bytes, found: bytes) -> Sequence[Write] | None:
    """The writes that a thread lacks, by its last digest. None if it has changed in any other way."""
    if found == expected:
        return writes
    # A commit may have got through, though its answer was lost.
    for index, write in enumerate(writes):
        if isinstance(write, Append) and write.records[-1].digest == found:
            return writes[index + 1 :]
    return None


def _lock_again(storage: Storage, thread: str, loss: LockLostError) -> Head:
    """Take the thread's lock on a new connection. Raises `loss` if that does not work in time."""
    started = time.monotonic()
    storage.unlock(thread)
    while True:
        try:
            [head] = storage.lock_heads([thread])
        except JournalError:
            patience = _RECONNECT_SECONDS
        else:
            if head is not None:
                return head
            patience = _LINGERING_LOCK_SECONDS
        if time.monotonic() > started + patience:
            raise loss
        time.sleep(_RETRY_SECONDS)
