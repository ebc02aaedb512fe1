"""How workers write a thread. None holds its lock: an append succeeds only right after the last record."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import takewhile

from agentcore._journal.log import entries
from agentcore._journal.log.commits import busy
from agentcore._journal.log.records import Record
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Draft, Log
from agentcore._journal.values.codec import encode, skim
from agentcore.errors import JournalError, RunCancelled, ThreadBusyError


class _GuestLog(Log):
    """A writer without the thread's lock, which is fenced once the thread has left its job.

    Make it before reading the thread, so that any record that the reader has missed fences the writer.
    """

    is_fenced = False
    fault: JournalError | None = None
    """What the database said to a write. That is no failure of the graph's, so the call is tried again."""

    def __init__(self, storage: Storage, thread: str, is_current: Callable[[], bool]) -> None:
        """`is_current` tells whether the thread is still with the writer's job."""
        self.storage = storage
        self.thread = thread
        self.lock = threading.RLock()
        self._is_open = True
        self._is_current = is_current
        self._read_head()

    @property
    def is_open(self) -> bool:
        return self._is_open and not self.is_fenced

    def close(self, status: str | None = None) -> None:
        with self.lock:
            self._is_open = False

    def _read_head(self) -> None:
        self._follow(self.storage.last_record(self.thread))

    def _write(self, records: list[Record], *, durable: bool) -> bool:
        """Append the records if the thread is still the job's, and return whether that worked.

        It must ask, since pruning or deleting may free a sequence number, which then fences nobody. It asks
        again after a durable write: an effect may follow, and the writer may have stalled inside the write.
        """
        try:
            if self._is_current():
                if not self.storage.append_records(self.thread, records, durable=durable):
                    return False
                if not durable or self._is_current():
                    return True
        except JournalError as error:
            self.fault = error
            raise
        self.is_fenced = True
        return False


class PlannerLog(_GuestLog):
    """Writes all or nothing, so that a checkpoint is never there without the breakpoint that follows it."""

    def __init__(self, storage: Storage, thread: str, is_current: Callable[[], bool]) -> None:
        super().__init__(storage, thread, is_current)
        self._unwritten: list[Record] = []

    def append(self, drafts: Iterable[Draft], *, durable: bool, holds: bool = False) -> list[Record]:
        with self.lock:
            if not self.is_open:
                raise RunCancelled
            records = self._chain(drafts)
            self._unwritten += records
            self._sequence = records[-1].sequence
            self._head = records[-1].digest
            if durable:  # An effect is about to start.
                self.commit(durable=True)
            return records

    def commit(self, *, durable: bool) -> None:
        """Write all that has been appended. Raises ThreadBusyError if the thread has moved on."""
        records = self._unwritten
        self._unwritten = []
        if records and not self._write(records, durable=durable):
            self.is_fenced = True
        if self.is_fenced:
            raise busy(self.thread)


class TaskLog(_GuestLog):
    """Writes one task's records between those of its siblings, until another worker claims the task."""

    def __init__(self, storage: Storage, thread: str, task: str, is_current: Callable[[], bool]) -> None:
        super().__init__(storage, thread, is_current)
        self._task = task

    def claim(self, checkpoint: int) -> bool:
        """Become the task's only writer, unless its step or its job is over."""
        newest = next(self.storage.scan_records(self.thread, ""), None)
        if newest is None or newest.checkpoint != checkpoint:
            return False
        with suppress(RunCancelled):
            self.append([("", checkpoint, entries.CLAIM, encode([self._task]))], durable=False)
        return not self.is_fenced

    def append(self, drafts: Iterable[Draft], *, durable: bool, holds: bool = False) -> list[Record]:
        drafts = list(drafts)
        with self.lock:
            while self.is_open:
                self._check_subgraphs(drafts)
                records = self._chain(drafts)
                if self._write(records, durable=durable):
                    self._sequence = records[-1].sequence
                    self._head = records[-1].digest
                    return records
                self._catch_up()
            raise RunCancelled

    def _catch_up(self) -> None:
        seen = self._sequence
        self._read_head()
        missed = takewhile(lambda record: record.sequence > seen, self.storage.scan_records(self.thread, ""))
        self.is_fenced |= not self._is_current() or any(
            record.kind == entries.CHECKPOINT
            or (record.kind == entries.CLAIM and skim(record.body) in ([], [self._task]))
            for record in missed
        )

    def _check_subgraphs(self, drafts: list[Draft]) -> None:
        """Refuse a session that another task is using. On workers, only their records can show that."""
        for namespace, checkpoint, kind, _ in drafts:
            if kind == entries.CHECKPOINT:
                newest = next(self.storage.scan_records(self.thread, namespace), None)
                if newest and newest.checkpoint >= checkpoint:
                    self._catch_up()
                    if self.is_fenced:
                        raise RunCancelled
                    raise ThreadBusyError(
                        f"Two tasks use the subgraph session {namespace!r} at once. Add the subgraph as a "
                        "node, whose tasks then take turns, or give each task a session of its own."
                    )
