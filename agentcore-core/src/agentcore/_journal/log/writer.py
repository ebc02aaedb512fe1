"""The one writer of a thread: it holds the lock, and chains each record to the last."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, cast

from agentcore._journal.log.commits import Append, Write, as_commit, busy, write_after_loss, write_in_turn
from agentcore._journal.log.records import (
    DISPATCHED,
    GENESIS,
    Record,
    Scalar,
    ThreadInfo,
    check,
    check_length,
    is_usage_log,
    link,
)
from agentcore._journal.log.storage import Head, Storage
from agentcore.errors import DatabaseLockedError, JournalError, LockLostError, RunCancelled, ThreadBusyError

if TYPE_CHECKING:
    from agentcore._concurrency.promises import Promise

Draft = tuple[str, int, int, bytes]
"""A record's namespace, checkpoint, kind and body."""

FLUSH: Draft = ("\x1fflush", 0, 0, b"")
"""Says nothing, in a namespace that no run reads. It is for a storage that flushes only with a record."""

_DRAIN_SECONDS = 60.0

# Locks of the operating system belong to a whole process, so its own writers meet here.
_writers: dict[tuple[Hashable, str], Log] = {}


def _forget_parents_writers() -> None:
    while _writers:
        _, log = _writers.popitem()
        log.lock = threading.RLock()  # The OS thread that held it is not in this process.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_writers)


def has_writer(storage: Storage, thread: str) -> bool:
    """Whether a Log of this process holds the thread."""
    return (storage.location, thread) in _writers


def pending_release(storage: Storage, thread: str) -> Promise[None] | None:
    """What to wait for, if a run of this process has left the thread and its last writes are under way."""
    holder = _writers.get((storage.location, thread))
    return holder._release if holder else None


def wait_for_releases(storage: Storage | None = None) -> None:
    """Let the runs that have ended, on that storage or on any, write what they still have queued."""
    deadline = time.monotonic() + _DRAIN_SECONDS
    for log in list(_writers.values()):
        if log._release and (storage is None or log.storage is storage):
            log._release.wait(deadline - time.monotonic())


atexit.register(wait_for_releases)  # The OS threads that write are daemons.


def check_not_dispatched(info: ThreadInfo | None) -> None:
    if info and info.status == DISPATCHED:
        raise ThreadBusyError(
            f"Workers are running thread {info.id!r}. Try again when it has finished or paused. "
            "If they are gone for good, take it back with the checkpointer's reclaim_thread."
        )


class Log:
    """The one writer of a thread. It holds the thread's lock, and its methods wait for the storage.

    A write may be held back, to go with the next one in a single commit. If that commit fails, the records
    that were chained onto it have nowhere to go, so the log refuses all further writes.
    """

    info: ThreadInfo | None = None
    """The thread's entry in the index, as this writer has read or last written it."""
    last_read: Record | None = None
    """The thread's last record when the log looked, before any that it has added since."""
    metadata: Mapping[str, Scalar] = MappingProxyType({})
    """What this writer adds to the thread's entry."""
    is_awaited = False
    """Whether `append` returns before the storage has the records. See AsyncLog."""
    status_while_writing = "running"
    """What the index says from before this writer's first record until it closes, and after a crash."""
    has_final_digests = True
    """Whether the records that `append` returns are stored with those very digests."""

    _sequence = 0
    _head = GENESIS
    _stored_sequence = 0
    _stored_digest = GENESIS
    """Of the last record that the storage is known to have."""
    _held: Sequence[Write] = ()
    _failure: Exception | None = None
    _release: Promise[None] | None = None
    """Set once it is closed, if the lock goes only later."""
    _is_locked = False
    _writes_status = False
    """Whether it has changed the thread, and so owes it a status."""
    _has_stored = False
    _has_unflushed_records = False

    def __init__(
        self,
        storage: Storage,
        thread: str,
        give_way: Callable[[], object] | None = None,
        *,
        reads_head: bool = True,
    ) -> None:
        """Lock the thread. Raises ThreadBusyError.

        `give_way` is called if another writer wants the thread, and may close this one. Without `reads_head`
        it only holds the lock, which works on a damaged thread too.
        """
        self._prepare(storage, thread, give_way)
        while release := self._ask_holder():
            release.result()
        self._claim()
        try:
            if reads_head:
                [head] = storage.lock_heads([thread])
                self._is_locked = head is not None
                self._start_from(head)
            else:
                self._is_locked = storage.try_lock(thread)
                if not self._is_locked:
                    raise busy(thread)
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        """Whether it may write. It may not in a forked child, where the lock does not reach."""
        return _writers.get(self._key) is self and self._release is None and self._failure is None

    def add_metadata(self, metadata: Mapping[str, Scalar]) -> None:
        """Have the thread's entry in the index say this too, from the next time that it is written."""
        self.metadata = {**self.metadata, **metadata}

    def relabel(self, metadata: Mapping[str, Scalar]) -> None:
        """`add_metadata`, and have the index say so by the time of the next record."""
        with self.lock:
            self.add_metadata(metadata)
            if self._writes_status and self.info and not metadata.items() <= self.info.metadata.items():
                self.info = self.info._replace(metadata={**self.info.metadata, **metadata})
                self._held = [*self._held, self.info]

    def label(self, metadata: Mapping[str, Scalar]) -> None:
        """Add to the thread's entry, if it has one, and leave its status as it is. `close` sends that."""
        with self.lock:
            if self.info:
                now = time.time_ns() // 1000
                self.info = self.info._replace(metadata={**self.info.metadata, **metadata}, microseconds=now)
                self._held = [*self._held, self.info]

    def append(self, drafts: Iterable[Draft], *, durable: bool, holds: bool = False) -> list[Record]:
        """Add all of the records or none. With `holds`, they wait for the next write, `send` or `close`."""
        with self.lock:
            if _writers.get(self._key) is not self or self._release or self._failure:
                raise self._failure or RunCancelled
            if not self._writes_status:
                self._describe(self.status_while_writing)
                self._writes_status = True
            records = link(self._sequence, self._head, drafts)
            if holds or self._held or self.is_awaited:
                self._held = [*self._held, Append(records, durable)]
            else:
                self._commit_one(records, durable)
            self._sequence += len(records)
            self._head = records[-1].digest
            self._has_unflushed_records = not durable
            if self._held and not holds:
                self.send()
            return records

    def send(self) -> None:
        """Give the storage what is held back."""
        if self._held:
            with self.lock:
                self._commit(self._take_held())

    def flush(self) -> None:
        """`send`, and block until the storage has all that was appended."""
        self.send()

    async def aflush(self) -> None:
        """`flush` for asyncio."""
        self.send()
        if written := self.in_flight():
            await written

    def in_flight(self) -> Promise[None] | None:
        """The end of all that has been sent, if there is anything to wait for or an error to hear."""
        return None

    def retract_status(self) -> None:
        """Note that the caller has left while its run's status was on its way. Only an AsyncLog's can."""

    def replace(self, drafts: Iterable[Draft]) -> None:
        """Drop every record for these, which go on with the chain where it ends now."""
        with self.lock:
            if not self.is_open:
                raise RunCancelled
            has_crashed = self.has_crashed_run()
            records = self._chain(drafts)
            self.storage.replace_records(self.thread, records)
            self._sequence = records[-1].sequence
            self._head = records[-1].digest
            self._note_stored(records[-1])
            # The entry of a run that crashed must go on showing that records came after it.
            if self.info and not has_crashed:
                self.storage.put_thread(self.info._replace(sequence=self._sequence))

    def has_crashed_run(self) -> bool:
        """Whether the last run wrote records and never gave its status. Ask before writing anything."""
        return self.info is not None and self.info.status == "running" and self.info.sequence < self._sequence

    def renew_status(self) -> None:
        """Have `close` write the thread's status and flush its records, although this writer adds none."""
        self._writes_status = True
        self._has_unflushed_records = True  # The writer that left them may have crashed.

    def hand_over(self) -> None:
        """Keep the lock, and leave the thread and its status to workers."""
        with self.lock:
            self._conclude(DISPATCHED)
            self.send()
            self._writes_status = False

    def close(self, status: str | None = None) -> None:
        """Let the thread go. If this writer has changed it, index `status` and flush everything."""
        with self.lock:
            self._give_way = None
            if _writers.get(self._key) is not self or self._release:
                return
            if status and self._writes_status and not self._failure:
                self._conclude(status)
            self._let_go()

    def _prepare(self, storage: Storage, thread: str, give_way: Callable[[], object] | None) -> None:
        if is_usage_log(thread):
            raise ValueError(f"{thread!r} names a log of model calls. Give the thread another id.")
        self.storage = storage
        self.thread = thread
        self.lock = threading.RLock()
        self._give_way = give_way
        self._key = (storage.location, thread)

    def _ask_holder(self) -> Promise[None] | None:
        """Ask this process's writer of the thread to give way. Returns its release, if it is letting go."""
        holder = _writers.get(self._key)
        if holder is None:
            return None
        if ask := holder._give_way:
            ask()
        return holder._release

    def _claim(self) -> None:
        if _writers.setdefault(self._key, self) is not self:
            raise busy(self.thread)

    def _start_from(self, head: Head | None) -> None:
        """Take in what `lock_heads` has said of the thread."""
        if head is None:
            raise busy(self.thread)
        self.info = head.info
        check_not_dispatched(head.info)
        self._follow(head.last)
        check_length(head.info, self._sequence)

    def _follow(self, last: Record | None) -> None:
        self.last_read = last and check(last, self.thread)
        self._sequence = self._stored_sequence = last.sequence if last else 0
        self._head = self._stored_digest = last.digest if last else GENESIS

    def _chain(self, drafts: Iterable[Draft]) -> list[Record]:
        return link(self._sequence, self._head, drafts)

    def _conclude(self, status: str) -> None:
        """Hold back the writes that put the status in the index, and everything on the disk."""
        self._describe(status)
        if self._has_unflushed_records and not self.storage.put_thread_flushes:
            [flush] = self._chain([FLUSH])
            self._held = [*self._held, Append([flush], durable=True)]
            self._sequence = flush.sequence
            self._head = flush.digest
        self._has_unflushed_records = False

    def _describe(self, status: str) -> None:
        metadata = {**(self.info.metadata if self.info else {}), **self.metadata}
        self.info = ThreadInfo(self.thread, status, metadata, time.time_ns() // 1000, self._sequence)
        self._held = [*self._held, self.info]

    def _take_held(self) -> Sequence[Write]:
        writes = self._held
        self._held = ()
        return writes

    def _let_go(self) -> None:
        try:
            self._commit(self._take_held())
        finally:
            try:
                if entry := self._failed_entry():
                    with suppress(Exception):
                        self.storage.put_thread(entry)
                if self._is_locked:
                    self.storage.unlock(self.thread)
            finally:
                self._forget_claim()

    def _forget_claim(self) -> None:
        del _writers[self._key]

    def _commit(self, writes: Sequence[Write]) -> None:
        """Make the writes in one transaction if the storage can, and otherwise in turn."""
        storage = self.storage
        try:
            is_bulk = writes and storage._has_bulk_methods
            if not (is_bulk and storage.commit_together([as_commit(self.thread, writes)])):
                write_in_turn(storage, self.thread, writes, self._stored_digest)
        except BaseException as error:
            self._note_failure(error)
            raise
        self._note_committed(writes)

    def _commit_one(self, records: list[Record], durable: bool) -> None:
        """Append at once. If this fails, nothing is chained onto it, so the log can go on with its lock."""
        try:
            if not self.storage.append_records(self.thread, records, durable=durable):
                raise busy(self.thread)
        except LockLostError as loss:
            try:
                write_after_loss(self.storage, self.thread, [Append(records, durable)], self._head, loss)
            except LockLostError as lasting_loss:
                self._note_failure(lasting_loss)
                raise
        self._note_stored(records[-1])

    def _note_committed(self, writes: Sequence[Write]) -> None:
        for write in writes:
            if isinstance(write, Append):
                self._note_stored(write.records[-1])

    def _note_stored(self, last: Record) -> None:
        self._stored_sequence = last.sequence
        self._stored_digest = last.digest
        self._has_stored = True

    def _note_failure(self, error: BaseException) -> None:
        if isinstance(error, LockLostError):
            self._is_locked = False
        if self._failure is None:
            is_interrupt = not isinstance(error, Exception)
            self._failure = (
                JournalError("A write was interrupted.") if is_interrupt else cast(Exception, error)
            )

    def _failed_entry(self) -> ThreadInfo | None:
        """The entry that a run leaves if it has lost writes, and the thread is still its own."""
        if isinstance(self._failure, DatabaseLockedError):  # It would wait as long again, in vain.
            return None
        is_ours = self._is_locked and not isinstance(self._failure, ThreadBusyError)
        if self._failure and self._has_stored and self.info and is_ours:
            return self.info._replace(status="failed", sequence=self._stored_sequence)
        return None


def wait_for_log(storage: Storage, thread: str, *, reads_head: bool = True) -> Log:
    """Lock a log that its writers hold only for a moment. Raises ThreadBusyError if one does not let go."""
    for pause in pauses_for_lock():
        with suppress(ThreadBusyError):
            return Log(storage, thread, reads_head=reads_head)
        time.sleep(pause)
    return Log(storage, thread, reads_head=reads_head)


def pauses_for_lock(seconds: float = 30.0) -> Iterator[float]:
    """The seconds between tries at a lock, which may be another process's."""
    deadline = time.monotonic() + seconds
    pause = 0.001
    while time.monotonic() < deadline:
        pause = min(1.5 * pause, 0.05)
        yield pause
