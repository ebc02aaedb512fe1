"""Reads and changes the inboxes in a checkpointer.

An inbox is a log of its own, because a thread's journal has one writer, and a message must be accepted while
a run holds that. Its lock is held only for one change. Its entry in the index says whether it has work, so
that servers find it without reading any record.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from typing import Final, NamedTuple
from weakref import WeakValueDictionary

from agentcore._journal.log import queues
from agentcore._journal.log.async_writer import lock_log
from agentcore._journal.log.inboxes import OPEN, SERVER_LABEL, inbox_of, thread_of_inbox
from agentcore._journal.log.labels import AGENT_LABEL, LABEL_PREFIX, USER_LABEL
from agentcore._journal.log.records import Record, Scalar, ThreadInfo, check
from agentcore._journal.log.storage import Head, Storage
from agentcore._journal.log.writer import Draft, Log, pauses_for_lock
from agentcore._runs.inbox import entries
from agentcore._runs.inbox.entries import EndedRun, InboxAgenda, OpenRun
from agentcore._runs.records import Run, RunStatus
from agentcore.errors import JournalError, ThreadBusyError

# The statuses of an inbox that is not OPEN.
UNTIDY: Final = "inbox untidy"
"""It has no work, but still has the requests of runs that have ended."""
IDLE: Final = "inbox idle"

KEPT_RUNS: Final = 100
"""How many ended runs an inbox keeps when it is tidied."""
_MAX_GARBAGE = 64

_HAS_GARBAGE = f"{LABEL_PREFIX}garbage"
_DUE = f"{LABEL_PREFIX}due"
_ORIGINS = f"{LABEL_PREFIX}origins"
_RUNS = f"{LABEL_PREFIX}runs"
_SCHEDULES = f"{LABEL_PREFIX}schedules"


class Summary(NamedTuple):
    """An open inbox, as the index shows it."""

    thread: str
    name: str | None
    user: str | None
    server: str
    due_at: float
    runs: int
    schedules: int
    sequence: int
    origins: tuple[str, ...]

    @classmethod
    def of(cls, info: ThreadInfo) -> Summary:
        labels = info.metadata
        return cls(
            thread=thread_of_inbox(info.id) or "",
            name=info.agent,
            user=info.user,
            server=str(labels[SERVER_LABEL]),
            due_at=float(labels[_DUE]),
            runs=int(labels[_RUNS]),
            schedules=int(labels[_SCHEDULES]),
            sequence=info.sequence,
            origins=origins_in(info),
        )


def origins_in(info: ThreadInfo) -> tuple[str, ...]:
    """The origins of an inbox's work, or of the last that it had."""
    return tuple(str(info.metadata.get(_ORIGINS, "")).split())


class Inbox:
    """An inbox whose lock is held. What is done to it and to its agenda is stored in one commit."""

    def __init__(self, thread: str, log: Log) -> None:
        self.thread = thread
        self.agenda = entries.agenda_from(log.last_read, log.thread)
        self.name = log.info and log.info.agent
        """Of the agent or graph that its work is for."""
        self.user = log.info and log.info.user
        self.is_new = log.last_read is None
        self._log = log
        self._drafts: list[Draft] = []

    def add_request(self, owner_id: str, encoded_request: bytes) -> None:
        self._drafts.append(entries.request_draft(owner_id, encoded_request))

    def end(
        self,
        open_run: OpenRun,
        status: RunStatus,
        *,
        last_checkpoint: int = 0,
        error: Exception | None = None,
        steered_by: str | None = None,
    ) -> Run:
        """Take a run off the agenda, and record how it has ended."""
        run = replace(open_run.run, status=status, ended_at=time.time(), error=error, steered_by=steered_by)
        self.agenda.runs.remove(open_run)
        self.agenda.garbage += 1
        self._drafts.append(entries.ended_draft(EndedRun(run, last_checkpoint)))
        return run

    def write(self) -> str | None:
        """Hold back the records of what has changed, and return the status to close the log with."""
        log = self._log
        agenda = self.agenda
        if not agenda.runs:
            agenda.server = ""
        *_, body = draft = entries.agenda_draft(agenda)
        if self.is_new and not self._drafts:
            return None
        is_listed_rightly = log.last_read and log.info and log.info.sequence == log.last_read.sequence
        if is_listed_rightly and log.last_read and log.last_read.body == body and not self._drafts:
            return None
        # A storage without transactions may crash between the index and the records. The first entry says
        # that the inbox is due, so that a server then looks at it.
        log.status_while_writing = OPEN
        log.add_metadata({**self._labels(), _DUE: 0})
        log.append([*self._drafts, draft], durable=True, holds=True)
        if agenda.is_open and not agenda.server:
            log.add_metadata({_DUE: agenda.next_time(), _HAS_GARBAGE: agenda.garbage > 0})
        return _status_of(agenda)

    def _labels(self) -> dict[str, Scalar]:
        agenda = self.agenda
        if not agenda.is_open and self._log.info:
            return {}  # They mean nothing now, and changing labels costs more than the rest of the commit.
        labels: dict[str, Scalar | None] = {
            AGENT_LABEL: self.name,
            USER_LABEL: self.user,
            SERVER_LABEL: agenda.server,
            _RUNS: sum(not each.is_expiry for each in agenda.runs),
            _SCHEDULES: len(agenda.schedules),
        }
        if agenda.origins or (self._log.info and _ORIGINS in self._log.info.metadata):
            labels[_ORIGINS] = " ".join(sorted(agenda.origins))
        return {key: value for key, value in labels.items() if value is not None}


class Inboxes:
    """The inboxes of one checkpointer, for one event loop."""

    def __init__(self, storage: Storage, on_change: Callable[[str, ThreadInfo], None]) -> None:
        """`on_change` is given each thread whose inbox is changed through this, and the inbox's new entry."""
        self._storage = storage
        self._on_change = on_change
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def change(self, thread: str) -> AsyncIterator[Inbox]:
        """Lock a thread's inbox. The changes are on the disk when the block ends, unless it raises."""
        async with self._turn_at(thread):
            log = await self._lock(thread)
            status = None
            try:
                inbox = Inbox(thread, log)
                yield inbox
                status = inbox.write()
            finally:
                log.close(status)
            await log.aflush()
            if log.info:
                self._on_change(thread, log.info)
        if inbox.agenda.garbage >= _MAX_GARBAGE:
            await self.tidy(thread)

    def is_changing(self, thread: str) -> bool:
        """Whether a change of the thread's inbox is under way here."""
        turn = self._turns.get(thread)
        return turn is not None and turn.locked()

    async def head(self, name: str) -> Head:
        """Where a thread or an inbox ends."""
        if self._storage._is_in_memory:
            return self._storage.read_heads([name])[0]
        return await queues.read_head(self._storage, name)

    async def agenda(self, thread: str) -> InboxAgenda:
        name = inbox_of(thread)
        return entries.agenda_from((await self.head(name)).last, name)

    async def request(self, thread: str, owner_id: str) -> bytes:
        """The encoded request of an open run, or of a schedule."""
        encoded = await self.find_request(thread, owner_id)
        if encoded is None:
            raise JournalError(f"The inbox of thread {thread!r} has lost the input of {owner_id!r}.")
        return encoded

    async def find_request(self, thread: str, owner_id: str) -> bytes | None:
        record = await self._newest(thread, entries.request_namespace(owner_id))
        return record.body if record else None

    async def ended(self, thread: str, run_id: str) -> EndedRun | None:
        record = await self._newest(thread, entries.ended_namespace(run_id))
        return record and entries.ended_from(record, inbox_of(thread))

    async def runs(self, thread: str) -> list[Run]:
        return await queues.off_loop(self._storage, self.read_runs, thread)

    def read_runs(self, thread: str) -> list[Run]:
        """A thread's open runs and its latest ended ones, newest first. This blocks."""
        name = inbox_of(thread)
        records = list(self._storage.read_records(name))
        agenda = entries.agenda_from(records[-1] if records else None, name)
        ended = [entries.ended_from(each, name).run for each in records if each.kind == entries.ENDED]
        runs = [*ended, *(each.run for each in agenda.runs)]
        return sorted(runs, key=lambda run: run.created_at, reverse=True)

    def find(self, status: str, user: str | None = None) -> Iterator[ThreadInfo]:
        """The entries of the inboxes with that status, latest change first. This blocks."""
        return self._storage.find_threads(status=status, metadata={USER_LABEL: user} if user else None)

    def find_untidy(self) -> Iterator[ThreadInfo]:
        """The entries of the inboxes that have something to tidy. This blocks."""
        yield from self._storage.find_threads(status=UNTIDY)
        yield from self._storage.find_threads(status=OPEN, metadata={_HAS_GARBAGE: True})

    async def tidy(self, thread: str) -> None:
        """Erase the inputs of the thread's ended runs, and all but the latest of those runs."""
        async with self._turn_at(thread):
            with suppress(ThreadBusyError, JournalError):  # A later change or sweep will do it.
                await queues.off_loop(self._storage, self._tidy, thread)

    def _tidy(self, thread: str) -> None:
        with closing(Log(self._storage, inbox_of(thread))) as log:
            if log.last_read is None:
                return
            agenda = entries.agenda_from(log.last_read, log.thread)
            agenda.garbage = 0
            owners = [*(each.run.id for each in agenda.runs), *(each.id for each in agenda.schedules)]
            needed = set(map(entries.request_namespace, owners))
            records = [check(each, log.thread) for each in self._storage.read_records(log.thread)]
            ended = [each for each in records if each.kind == entries.ENDED][-KEPT_RUNS:]
            kept = [*ended, *(each for each in records if each.namespace in needed)]
            drafts = [(each.namespace, each.checkpoint, each.kind, each.body) for each in kept]
            if log.info:
                labels = {**log.info.metadata, _HAS_GARBAGE: False}
                log.info = log.info._replace(status=_status_of(agenda), metadata=labels)
            log.replace([*drafts, entries.agenda_draft(agenda)])
        self._storage._erase_deleted_soon()

    def _turn_at(self, thread: str) -> asyncio.Lock:
        """The lock by which this loop's changes of an inbox go in the order in which they came."""
        turn = self._turns.get(thread)
        if turn is None:
            turn = self._turns[thread] = asyncio.Lock()
        return turn

    async def _lock(self, thread: str) -> Log:
        for pause in pauses_for_lock():
            with suppress(ThreadBusyError):
                return await lock_log(self._storage, inbox_of(thread))
            await asyncio.sleep(pause)
        raise JournalError(f"Another process does not let go of the inbox of thread {thread!r}. Is it stuck?")

    async def _newest(self, thread: str, namespace: str) -> Record | None:
        return await queues.off_loop(self._storage, self.read_newest, thread, namespace)

    def read_newest(self, thread: str, namespace: str) -> Record | None:
        """The last record in a namespace of the thread's inbox. This blocks."""
        record = next(self._storage.scan_records(inbox_of(thread), namespace), None)
        return record and check(record, inbox_of(thread))


def _status_of(agenda: InboxAgenda) -> str:
    if agenda.is_open:
        return OPEN
    return UNTIDY if agenda.garbage else IDLE
