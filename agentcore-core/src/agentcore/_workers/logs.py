"""How workers write a thread. None holds its lock: an append succeeds only right after the last record."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable

from agentcore._concurrency.promises import Promise
from agentcore._concurrency.serial import SerialCalls
from agentcore._journal.log.commits import busy
from agentcore._journal.log.records import Record
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Draft, Log
from agentcore.errors import RunCancelled


class GuestLog(Log):
    """A writer without the thread's lock. It never waits for the storage, so await its `in_flight`.

    Once a write has failed or was refused, so are all later ones.
    """

    is_awaited = True
    is_fenced = False
    """Whether the thread has left the writer's job, or another writer has taken its place."""
    fault: BaseException | None = None
    """What the database said to a write. That is no failure of the graph's, so the call is tried again."""
    _latest: Promise[None] | None = None

    def __init__(self, storage: Storage, thread: str) -> None:
        self.storage = storage
        self.thread = thread
        self.lock = threading.RLock()
        self._is_closed = False

    @property
    def is_open(self) -> bool:
        return not (self._is_closed or self._has_failed())

    def in_flight(self) -> Promise[None] | None:
        latest = self._latest
        # In this order: a failure is noted before its promise is settled.
        return latest if latest and (not latest.is_settled or self._has_failed()) else None

    def flush(self) -> None:
        if written := self.in_flight():
            written.result()

    def close(self, status: str | None = None) -> None:
        with self.lock:
            self._is_closed = True

    def _has_failed(self) -> bool:
        return self.is_fenced or self.fault is not None

    def _extend(self, drafts: Iterable[Draft]) -> list[Record]:
        """Chain records to this writer's last. The caller holds `lock`."""
        if not self.is_open:
            raise self.fault or RunCancelled
        records = self._chain(drafts)
        self._sequence = records[-1].sequence
        self._head = records[-1].digest
        return records


class PlannerLog(GuestLog):
    """Writes all or nothing, so that a checkpoint is never there without the breakpoint that follows it."""

    def __init__(
        self, storage: Storage, thread: str, last: Record | None, is_current: Callable[[], bool]
    ) -> None:
        """Read `last` before the rest of the thread, so that any record that is missed fences the writer.

        `is_current` tells whether the thread is still with the writer's job.
        """
        super().__init__(storage, thread)
        self._follow(last)
        self._is_current = is_current
        self._unwritten: list[Record] = []
        self._commits = SerialCalls()

    def append(self, drafts: Iterable[Draft], *, durable: bool, holds: bool = False) -> list[Record]:
        with self.lock:
            records = self._extend(drafts)
            self._unwritten += records
            if durable:  # An effect is about to start.
                self.commit(durable=True)
            return records

    def commit(self, *, durable: bool) -> Promise[None]:
        """Start to write all that has been appended. It fails with ThreadBusyError if the thread moved on."""
        with self.lock:
            self._latest = self._commits.start(self._write, self._unwritten, durable)
            self._unwritten = []
            return self._latest

    def _write(self, records: list[Record], durable: bool) -> None:
        if records and not self._has_failed():
            try:
                self.is_fenced = not self._append_while_current(records, durable)
            except BaseException as error:
                self.fault = error
        if self._has_failed():
            raise self.fault or busy(self.thread)

    def _append_while_current(self, records: list[Record], durable: bool) -> bool:
        """Append the records if the thread is still the job's, and return whether that worked.

        It must ask, since pruning or deleting may free a sequence number, which then fences nobody. It asks
        again after a durable write: an effect may follow, and the writer may have stalled inside the write.
        """
        return (
            self._is_current()
            and self.storage.append_records(self.thread, records, durable=durable)
            and (not durable or self._is_current())
        )
