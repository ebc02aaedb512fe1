"""Which of the journal's records belong to one step."""

from __future__ import annotations

from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from agentcore._journal.log import entries
from agentcore.checkpoint.steps._step_records import NO_END, JournalReader, Span, StepRecords
from agentcore.checkpoint.steps._tasks import StoredTask, tasks_of

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore._journal.log.records import Record


class StoredStep:
    """The way from one checkpoint to the next. The first step has no start, and an open one no end."""

    def __init__(
        self,
        journal: JournalReader,
        start: StoredCheckpoint | None,
        end: StoredCheckpoint | None,
        caller: StoredStep | None = None,
    ) -> None:
        """`caller` is the step that has called its subgraph."""
        latest = end or start
        assert latest is not None
        self.journal = journal
        self.start = start
        self.end = end
        self.latest = latest
        self._caller = caller
        self.kind = end.header.source if end else "open"
        self.number = latest.header.step + (end is None)
        first_number = start.header.step + 1 if start else -1
        self.unsaved = max(self.number - first_number, 0) if start or self.kind == "loop" else 0
        until = caller.span.before if caller else NO_END
        self.span: Span = Span(start.record.sequence if start else 0, end.record.sequence if end else until)

    @cached_property
    def planner(self) -> StoredCheckpoint | None:
        """Its start, unless what was planned there belongs to another branch, or a session's earlier call."""
        start = self.start
        end = self.end
        if start is None or end is None:
            return start
        gap = end.header.gap
        goes_back = gap is not None and gap[0] == start.ordinal < gap[1]
        if goes_back and (self.kind != "loop" or self.unsaved):
            return None
        return start if _call_of(start) == _call_of(end) else None

    @property
    def has_committed(self) -> bool:
        """Whether its planned tasks have. Under "exit" durability, an unsaved input may have dropped them."""
        if self.end is None or self.kind != "loop":
            return False
        opening = self.end.header.unsaved_opening or ()
        return "input" not in opening[:1]

    @property
    def is_live(self) -> bool:
        """Whether a run that has the thread is working on this step."""
        return self.span.before == NO_END and self.recorded.reaches_end

    @cached_property
    def notes(self) -> list[Record]:
        """The records of its start's step, without those that came when the thread went back there."""
        return list(filter(self.span.has, self.planner.note_records)) if self.planner else []

    @cached_property
    def tasks(self) -> list[StoredTask]:
        return tasks_of(self.journal, self.planner, self.end, self.notes) if self.planner else []

    @cached_property
    def recorded(self) -> StepRecords:
        # A forked subgraph's earlier steps were taken in another step of its caller.
        if self._caller and self._caller.span.after <= self.span.after:
            return self._caller.recorded
        if self.span.before == NO_END:
            return StepRecords.read_open(self.journal, self.latest)
        return StepRecords.read(self.journal, self.span)

    def inner_steps(self, head: StoredCheckpoint) -> list[StoredStep]:
        """The steps of a subgraph's call that it has made, from the last checkpoint of that call."""
        reader = self.journal.reader_of(head.reader.namespace)
        head = reader.require(head.ordinal)  # With the records of its step.
        ends = list(takewhile(lambda saved: _call_of(saved) == _call_of(head), reader.ancestry(head)))
        steps = [StoredStep(self.journal, reader.parent_of(end), end, self) for end in reversed(ends)]
        return [*steps, StoredStep(self.journal, head, None, self)] if has_open_step(head) else steps


def has_open_step(head: StoredCheckpoint) -> bool:
    """Whether there is work after the last checkpoint of a branch."""
    return head.has_agenda() or any(record.kind == entries.COMMAND for record in head.note_records)


def _call_of(saved: StoredCheckpoint) -> str | None:
    return saved.caller.call if saved.caller else None
