"""The one writer of a thread: it holds the lock, and chains each record to the last."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping

from agentcore._journal.log.records import (
    DISPATCHED,
    GENESIS,
    Record,
    Scalar,
    ThreadInfo,
    check,
    check_length,
    link,
)
from agentcore._journal.log.storage import Storage
from agentcore.errors import RunCancelled, ThreadBusyError

Draft = tuple[str, int, int, bytes]
"""A record's namespace, checkpoint, kind and body."""

FLUSH: Draft = ("\x1fflush", 0, 0, b"")
"""Says nothing, in a namespace that no run reads. It is for a storage that flushes only with a record."""

# Locks of the operating system belong to a whole process, so its own writers meet here.
_writers: dict[tuple[Hashable, str], Log] = {}


def _forget_parents_writers() -> None:
    while _writers:
        _writers.popitem()[1].lock = threading.RLock()  # The thread that held it is not in this process.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_writers)


def has_writer(storage: Storage, thread: str) -> bool:
    """Whether a Log of this process holds the thread."""
    return (storage.location, thread) in _writers


def check_not_dispatched(info: ThreadInfo | None) -> None:
    if info and info.status == DISPATCHED:
        raise ThreadBusyError(
            f"Workers are running thread {info.id!r}. Try again when it has finished or paused. "
            "If they are gone for good, take it back with the checkpointer's reclaim_thread."
        )


class Log:
    _sequence: int
    _head: bytes

    def __init__(
        self,
        storage: Storage,
        thread: str,
        give_way: Callable[[], object] | None = None,
        *,
        reads_head: bool = True,
    ) -> None:
        """Raises ThreadBusyError. `give_way` is called if another writer wants the thread, and may close.

        Without `reads_head` it only holds the lock, which works on a damaged thread too.
        """
        self.storage = storage
        self.thread = thread
        self.lock = threading.RLock()
        self._give_way = give_way
        self._key = (storage.location, thread)
        if (holder := _writers.get(self._key)) and (ask := holder._give_way):
            ask()
        if _writers.setdefault(self._key, self) is not self:
            raise self._busy()
        self.metadata: Mapping[str, Scalar] = {}
        """For the index."""
        self._is_locked = self._has_appended = False
        self._has_unflushed_records = False
        self._follow(None)
        try:
            self._is_locked = storage.try_lock(thread)
            if not self._is_locked:
                raise self._busy()
            self.info = storage.get_thread(thread) if reads_head else None
            if reads_head:
                check_not_dispatched(self.info)
                self._read_head()
                check_length(self.info, self._sequence)
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        """False in a forked child too, where the lock does not reach."""
        return _writers.get(self._key) is self

    def add_metadata(self, metadata: Mapping[str, Scalar]) -> None:
        """Have the thread's row in the index say this too, from the next time that it is written."""
        self.metadata = {**self.metadata, **metadata}

    def append(self, drafts: Iterable[Draft], *, durable: bool) -> list[Record]:
        """Add all of the records or none."""
        with self.lock:
            if _writers.get(self._key) is not self:
                raise RunCancelled
            if not self._has_appended:
                self._describe("running")
                self._has_appended = True
            records = link(self._sequence, self._head, drafts)
            if not self.storage.append_records(self.thread, records, durable=durable):
                raise self._busy()
            self._sequence = self._sequence + len(records)
            self._head = records[-1].digest
            self._has_unflushed_records = not durable
            return records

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
            # The entry of a run that crashed must go on showing that records came after it.
            if self.info and not has_crashed:
                self.storage.put_thread(self.info._replace(sequence=self._sequence))

    def has_crashed_run(self) -> bool:
        """Whether the last run wrote records and never gave its status. Ask before writing anything."""
        return self.info is not None and self.info.status == "running" and self.info.sequence < self._sequence

    def mark(self, status: str) -> None:
        """Change the thread's status and flush its records, although this writer has added none."""
        with self.lock:
            self._has_unflushed_records = True  # The writer that left them may have crashed.
            self._has_appended, had_appended = True, self._has_appended
            self._conclude(status)
            self._has_appended = had_appended

    def hand_over(self) -> None:
        """Keep the lock, and leave the thread and its status to workers."""
        with self.lock:
            self._conclude(DISPATCHED)
            self._has_appended = False

    def close(self, status: str | None = None) -> None:
        """Let the thread go. If this writer has changed it, index `status` and flush everything."""
        with self.lock:
            self._give_way = None
            if not self.is_open:
                return
            try:
                if status and self._has_appended:
                    self._conclude(status)
            finally:
                try:
                    if self._is_locked:
                        self.storage.unlock(self.thread)
                finally:
                    del _writers[self._key]

    def _read_head(self) -> None:
        last = self.storage.last_record(self.thread)
        self._follow(last and check(last, self.thread))

    def _follow(self, last: Record | None) -> None:
        self.last_read = last
        """The thread's last record when the log looked, before any that it has added since."""
        self._sequence, self._head = (last.sequence, last.digest) if last else (0, GENESIS)

    def _chain(self, drafts: Iterable[Draft]) -> list[Record]:
        return link(self._sequence, self._head, drafts)

    def _conclude(self, status: str) -> None:
        """Put the status in the index, and have everything on the disk before the caller hears of it."""
        self._describe(status)
        if self._has_unflushed_records and not self.storage.put_thread_flushes:
            self.append([FLUSH], durable=True)

    def _describe(self, status: str) -> None:
        metadata = {**(self.info.metadata if self.info else {}), **self.metadata}
        self.info = ThreadInfo(self.thread, status, metadata, time.time_ns() // 1000, self._sequence)
        self.storage.put_thread(self.info)

    def _busy(self) -> ThreadBusyError:
        return ThreadBusyError(
            f"Another run is writing thread {self.thread!r}. Try again when it has finished or paused."
        )
