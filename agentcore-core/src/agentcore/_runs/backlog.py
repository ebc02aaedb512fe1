"""Backlog: the open runs and the schedules in a checkpointer, of whichever agent and process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from agentcore._concurrency.event_loops import wait_for
from agentcore._journal.log.inboxes import OPEN, inbox_of, is_alive
from agentcore._journal.values.codec import decode
from agentcore._runs.inbox import rules
from agentcore._runs.inbox.entries import agenda_from, request_namespace
from agentcore._runs.inbox.store import Inbox, Inboxes, Summary
from agentcore._runs.records import Run, Schedule
from agentcore.checkpoint.base import BaseCheckpointSaver


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenWork:
    """One thread's open runs and schedules. The timers of approvals are left out."""

    runs: tuple[Run, ...]
    """The running one, and then the queued ones in their order."""
    schedules: tuple[Schedule, ...]
    is_stopping: bool
    """Whether the running run has been asked to stop."""
    is_served: bool
    """Whether a process that is alive has taken the thread. If not, its runs wait for one."""
    version: bytes
    """Changes whenever a run or a schedule of the thread does."""


class Backlog:
    """The work that all Runners have stored in a checkpointer. It needs no agent, and runs nothing.

    Its methods block.

    Example:
        backlog = Backlog(saver)
        for thread in backlog.threads(user="bob"):
            for run in backlog.read(thread).runs:
                backlog.stop(run)
    """

    def __init__(self, checkpointer: BaseCheckpointSaver) -> None:
        self._saver = checkpointer
        self._inboxes = Inboxes(checkpointer, lambda thread, info: None)

    def threads(self, *, user: str | None = None) -> Iterator[str]:
        """List the threads that have open runs or schedules, latest change first. Others cost nothing."""
        summaries = map(Summary.of, self._inboxes.find(OPEN, user))
        return (each.thread for each in summaries if each.runs or each.schedules)

    def read(self, thread: str) -> OpenWork:
        """Read what is open on a thread."""
        last = self._saver.last_record(inbox_of(thread))
        agenda = agenda_from(last, inbox_of(thread))
        return OpenWork(
            runs=tuple(each.run for each in agenda.runs if not each.is_expiry),
            schedules=tuple(agenda.schedules),
            is_stopping=bool(agenda.running and agenda.running.halt),
            is_served=bool(agenda.server) and is_alive(self._saver, agenda.server),
            version=last.digest if last else b"",
        )

    def runs(self, thread: str) -> list[Run]:
        """List a thread's open runs and at least its last 100 ended ones, newest first."""
        return self._inboxes.read_runs(thread)

    def input_of(self, run: Run) -> Any:
        """Read a run's input as `Runner.input_of` does, or return None if it has been erased."""
        record = self._inboxes.read_newest(run.thread, request_namespace(run.id))
        if record is None:
            return None
        input, _ = decode(record.body, lenient=True)
        return input

    def stop(self, run: Run) -> None:
        """Ask a run to stop, or take it out of the queue, as `Runner.stop` does. It may have ended."""
        self._change(run.thread, lambda inbox: rules.stop(inbox, run.id, rolls_back=False))

    def unschedule(self, schedule: Schedule) -> None:
        """End a schedule, if it still exists. Runs that it has started go on."""
        self._change(schedule.thread, lambda inbox: rules.unschedule(inbox, schedule.id))

    def _change(self, thread: str, change: Callable[[Inbox], object]) -> None:
        async def change_and_tidy() -> None:
            async with self._inboxes.change(thread) as inbox:
                change(inbox)
            await self._inboxes.tidy(thread)  # No server may come by to erase the input.

        wait_for(change_and_tidy())
