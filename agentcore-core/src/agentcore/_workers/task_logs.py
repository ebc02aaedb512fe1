"""How the tasks of a step are claimed and written, and how a task that was taken over is fenced."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from agentcore._concurrency.batching import Batcher
from agentcore._concurrency.promises import Promise, settle
from agentcore._journal.log import entries
from agentcore._journal.log.records import Record, check, link
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Draft
from agentcore._journal.values.codec import encode, skim
from agentcore._workers.jobs import Job
from agentcore._workers.logs import GuestLog
from agentcore.errors import JournalError, RunCancelled, ThreadBusyError

_MAX_WRITES = 64
"""In one append."""


class TaskLog(GuestLog):
    """Writes one task's records between those of its siblings, until another worker claims the task.

    The records that `append` returns are chained as if no sibling wrote. Where one does, they are stored
    with other digests, and an image that was cached under these is just never found.
    """

    has_final_digests = False
    refusal: ThreadBusyError | None = None
    """Why a write was not allowed. That is the task's failure."""

    def __init__(self, writer: StepWriter, task: str) -> None:
        super().__init__(writer.storage, writer.job.thread)
        self.task = task
        self._writer = writer

    async def claim(self) -> bool:
        """Become the task's only writer, and return whether that worked."""
        self._latest = self._writer.claim(self)
        await self.settled()
        if self.fault:
            raise self.fault
        return not self.is_fenced

    def start_after(self, claim: Record) -> None:
        self._follow(claim)

    def append(self, drafts: Iterable[Draft], *, durable: bool, holds: bool = False) -> list[Record]:
        drafts = list(drafts)
        with self.lock:
            records = self._extend(drafts)
            self._latest = self._writer.append(self, drafts, durable=durable)
            return records

    async def settled(self) -> None:
        """Wait for the writes so far to end. `error` then tells how."""
        if self._latest:
            try:
                await self._latest
            except BaseException as error:
                if not (isinstance(error, RunCancelled) or error is self.fault or error is self.refusal):
                    raise

    def error(self) -> BaseException | None:
        """What its writes fail with, if they do."""
        return RunCancelled() if self.is_fenced else self.fault or self.refusal

    def _has_failed(self) -> bool:
        return super()._has_failed() or self.refusal is not None


class _Write(NamedTuple):
    log: TaskLog
    drafts: list[Draft]
    durable: bool
    is_claim: bool
    promise: Promise[None]


class StepWriter:
    """Appends the records of some of a step's tasks, on an OS thread and several at a time.

    It reads what other writers have added once for all of its tasks. Give it one TaskLog for each.
    """

    is_over = False
    """Whether the thread has left the step or the job."""
    has_failed = False
    """Whether the database has failed it, so that what it has seen may no longer hold."""

    def __init__(
        self, storage: Storage, job: Job, is_current: Callable[[], bool], *, since: int, takes_over: bool
    ) -> None:
        """The job's records come after the sequence number `since`.

        Without `takes_over`, it claims only tasks that no worker has claimed in this job.
        """
        self.storage = storage
        self.job = job
        self.claimed: set[str] = set()
        """The tasks that it has seen claimed, by any writer."""
        self._is_current = is_current
        self._since = since
        self._takes_over = takes_over
        self._owned: set[str] = set()
        self._last: Record | None = None
        self._last_of_root: Record | None = None
        self._writes = Batcher(self._handle, max_items=_MAX_WRITES)
        self._turn = threading.Lock()

    def claim(self, log: TaskLog) -> Promise[None]:
        draft = ("", self.job.checkpoint, entries.CLAIM, encode([log.task]))
        return self._queue(_Write(log, [draft], durable=False, is_claim=True, promise=Promise()))

    def append(self, log: TaskLog, drafts: list[Draft], *, durable: bool) -> Promise[None]:
        return self._queue(_Write(log, drafts, durable, is_claim=False, promise=Promise()))

    def try_to_catch_up(self) -> bool:
        """Read what other writers have claimed so far. Returns False during a write, which may be stalled."""
        if not self._turn.acquire(blocking=False):
            return False
        try:
            self._catch_up()
        except BaseException:
            self.has_failed = True
            raise
        finally:
            self._turn.release()
        return True

    def _queue(self, write: _Write) -> Promise[None]:
        self._writes.add(write)
        return write.promise

    def _handle(self, writes: list[_Write]) -> None:
        try:
            with self._turn:
                while not self._try_to_append(writes):
                    pass  # Another writer was first.
        except BaseException as error:
            self.has_failed = True
            for write in writes:
                write.log.fault = write.log.fault or error
        settle([(write.promise, write.log.error()) for write in writes])

    def _try_to_append(self, writes: list[_Write]) -> bool:
        """Append the writes that are allowed. Returns False if the thread has grown since it looked."""
        self._catch_up()
        allowed = self._allowed(writes)
        if allowed is None:
            return False
        if not allowed:
            return True
        assert self._last is not None
        drafts = [draft for write in allowed for draft in write.drafts]
        records = link(self._last.sequence, self._last.digest, drafts)
        durable = any(write.durable for write in allowed)
        if not self.storage.append_records(self.job.thread, records, durable=durable):
            return False
        self._note_appended(allowed, records)
        # An effect may follow, and the job may have ended while this was stalled inside the write.
        if durable and not self._is_current():
            self.is_over = True
            for write in allowed:
                write.log.is_fenced = True
        return True

    def _catch_up(self) -> None:
        """Take in what others have written, and find out whether the thread is still the job's."""
        if self.is_over:
            return
        thread = self.job.thread
        last = self.storage.last_record(thread)
        is_whole = last == self._last or self._read_upto(last)
        # It must ask, since pruning or deleting may free a sequence number, which then fences nobody.
        if last is None or not self._is_current():
            self.is_over = True
        elif not (is_whole or self.is_over):
            raise JournalError(f"The database has lost recent records of thread {thread!r}, as in a crash.")

    def _read_upto(self, last: Record | None) -> bool:
        """Take in the root's new records. Returns False if those that it saw before are no longer there."""
        seen = self._last_of_root
        missed = []
        reached = None
        for record in self.storage.scan_records(self.job.thread, ""):
            if record.checkpoint != self.job.checkpoint:
                self.is_over = True
                return True
            if record.sequence <= (seen.sequence if seen else self._since):
                reached = record
                break
            missed.append(record)
            if record.kind == entries.CHECKPOINT:
                break
        has_shrunk = last is None or (self._last is not None and last.sequence < self._last.sequence)
        if has_shrunk or (seen and reached != seen):
            return False
        for record in missed:
            if record.kind == entries.CLAIM:
                self._note_rival(skim(check(record, self.job.thread).body))
        self._last = last and check(last, self.job.thread)
        self._last_of_root = missed[0] if missed else reached
        return True

    def _note_rival(self, tasks: list[str]) -> None:
        """Another writer has claimed these tasks, or with none, all of them."""
        self.claimed.update(tasks)
        self._owned.difference_update(tasks or list(self._owned))

    def _allowed(self, writes: list[_Write]) -> list[_Write] | None:
        """The writes that may go on, or None if it must look again. The others' logs are told why not."""
        checkpoints: dict[str, int] = {}
        for write in writes:
            if write.log.error():
                continue
            if self.is_over or not self._has_right_to(write):
                write.log.is_fenced = True
            elif refusal := self._session_in_use(write.drafts, checkpoints):
                if self.storage.last_record(self.job.thread) != self._last:
                    return None  # The session's other user may be a worker that has just taken the task over.
                write.log.refusal = refusal
        return [write for write in writes if not write.log.error()]

    def _has_right_to(self, write: _Write) -> bool:
        if write.is_claim:
            return self._takes_over or write.log.task not in self.claimed
        return write.log.task in self._owned

    def _session_in_use(self, drafts: list[Draft], checkpoints: dict[str, int]) -> ThreadBusyError | None:
        """The error for a session that another task is using. On workers, only their records can show that.

        `checkpoints` has the newest of each namespace, with those that are about to be appended.
        """
        for namespace, checkpoint, kind, _ in drafts:
            if kind != entries.CHECKPOINT:
                continue
            if namespace not in checkpoints:
                newest = next(self.storage.scan_records(self.job.thread, namespace), None)
                checkpoints[namespace] = newest.checkpoint if newest else 0
            if checkpoints[namespace] >= checkpoint:
                return ThreadBusyError(
                    f"Two tasks use the subgraph session {namespace!r} at once. Add the subgraph as a "
                    "node, whose tasks then take turns, or give each task a session of its own."
                )
            checkpoints[namespace] = checkpoint
        return None

    def _note_appended(self, writes: list[_Write], records: list[Record]) -> None:
        self._last = records[-1]
        for record in records:
            if not record.namespace:
                self._last_of_root = record
        claims = (record for record in records if record.kind == entries.CLAIM)
        for write in writes:
            if write.is_claim:
                self.claimed.add(write.log.task)
                self._owned.add(write.log.task)
                write.log.start_after(next(claims))
