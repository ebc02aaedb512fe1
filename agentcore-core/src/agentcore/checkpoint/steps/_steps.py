"""A step of a thread, as `read_steps` gives it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Agenda
from agentcore._types.controls import Command
from agentcore.checkpoint._plain_knowledge import with_plain_knowledge
from agentcore.checkpoint.steps import _changes
from agentcore.checkpoint.steps._changes import StateChange, stored_message
from agentcore.checkpoint.steps._tasks import StoredTask, commands_in, entries_in, planned_nodes
from agentcore.checkpoint.steps._work import RecordedSubgraph, StepTask, Work, describe_task, read_work
from agentcore.constants import END, START

if TYPE_CHECKING:
    from agentcore._contract.messages import Message
    from agentcore.checkpoint._effects import RecordedEffect
    from agentcore.checkpoint._usage import RecordedModelCall
    from agentcore.checkpoint.steps._stored_steps import StoredStep

OPEN: Final = "-open"
"""Ends the cursor of a step that has not committed."""


class RecordedStep:
    """What happened between two checkpoints. Its tasks and its state are read when first asked for.

    A state is rebuilt from the one before, so go through a page's steps from the oldest.
    """

    cursor: str
    """Names the step for `read_steps`, for good. An open step's names that step once it has committed too."""
    kind: str
    """"loop" if its tasks committed, "input", "update", "fork", or "open" if it has not ended."""
    number: int
    """The `step` of its checkpoint in the thread's history. A thread's first input has -1."""
    unsaved: int
    """How many steps before that number it stands for too, which "exit" durability did not save."""
    checkpoint_id: str | None
    """Of the checkpoint that it has made. An open step has none."""
    parent_id: str | None
    """Of the checkpoint that it started from. The first step has none."""
    started: int | None
    """When that one was saved, in microseconds since 1970."""
    ended: int | None
    """Likewise, when its own was."""
    is_pruned: bool
    """The steps before it were dropped or never imported, and it stands for them all."""
    forks: tuple[str, ...]
    """The other `branches` that go another way from where it started."""

    def __init__(self, _stored: StoredStep, _forks: tuple[str, ...] = ()) -> None:
        start = _stored.start
        end = _stored.end
        self._stored = _stored
        self._start = start
        self._end = end
        self._read_changes: dict[str, StateChange | None] = {}
        self.cursor = str(end.ordinal) if end else f"{_stored.latest.ordinal}{OPEN}"
        self.kind = _stored.kind
        self.number = _stored.number
        self.unsaved = _stored.unsaved
        self.checkpoint_id = end.id if end else None
        self.parent_id = start.id if start else None
        self.started = start.header.microseconds if start else None
        self.ended = end.header.microseconds if end else None
        self.is_pruned = end is not None and end.header.is_pruned
        self.forks = _forks

    def __repr__(self) -> str:
        return f"RecordedStep(cursor={self.cursor!r}, kind={self.kind!r}, number={self.number})"

    @property
    def tasks(self) -> tuple[StepTask, ...]:
        """Those that were planned for it, Sends first. An input or an edit may have overtaken them."""
        return self._work.tasks

    @property
    def other_effects(self) -> tuple[RecordedEffect, ...]:
        """The effects of which the journal does not say whose they are, such as those inside a `@task`."""
        return self._work.other_effects

    @property
    def other_subgraphs(self) -> tuple[RecordedSubgraph, ...]:
        """Likewise, the subgraphs."""
        return self._work.other_subgraphs

    @cached_property
    def edits(self) -> tuple[StepTask, ...]:
        """Of an "update": each result that was given, under the node that it was given as."""
        given = entries_in(self._end) if self._end and self.kind == "update" else []
        return tuple(describe_task(self._stored, StoredTask(entry.node, entry=entry)) for entry in given)

    @cached_property
    def commands(self) -> tuple[Command[Any], ...]:
        """The `update` and the `goto` of each Command that was given to it as an input."""
        given = commands_in(self._stored.journal, self._stored.notes)
        return tuple(Command(update=dict(map(tuple, each.writes)), goto=list(each.targets)) for each in given)

    @cached_property
    def was_held(self) -> bool:
        """Whether it paused, failed or was cut off, so that not all of its time was work."""
        is_continued = any(
            each.kind in (entries.BREAKPOINT, entries.RESUMPTION) for each in self._stored.notes
        )
        return is_continued or any(task.asked or task.errors for task in self._stored.tasks)

    @cached_property
    def next(self) -> tuple[str, ...]:
        """The node of each task that it has planned for the step after it."""
        return tuple(planned_nodes(self._end)) if self._end else ()

    @cached_property
    def waiting(self) -> tuple[str, ...]:
        """The nodes that were reached and run later: deferred ones, and those with an incomplete join."""
        agenda = Agenda(*self._stored.latest.header.agenda)
        return tuple(dict.fromkeys((*agenda.held, *(target for _, target, _ in agenda.joins))))

    @cached_property
    def routes(self) -> tuple[tuple[str, str], ...]:
        """Each node that it has committed a result of, with each node that this is known to have led to."""
        entered = [(START, task.node) for task in self._stored.tasks if task.is_entrypoint]
        if self.kind not in ("loop", "update"):
            return tuple(entered)
        edited = {edit.node for edit in self.edits}
        kept = (task for task in self.tasks if task.is_send or task.node not in edited)
        done = [task for task in (*kept, *self.edits) if task.status == "done"]
        is_alone = len(done) == 1 and self.kind == "loop" and not self.unsaved
        pairs = ((task.node, target) for task in done for target in self._known_targets(task, is_alone))
        return tuple(dict.fromkeys((*entered, *pairs)))

    @property
    def model_calls(self) -> tuple[RecordedModelCall, ...]:
        """Of a step of the root: all that were made in it, in its subgraphs too, oldest first."""
        planner = self._stored.planner
        if planner is None or planner.reader.namespace:
            return ()
        return self._stored.recorded.model_calls_after(planner.ordinal)

    @property
    def messages(self) -> tuple[Message, ...]:
        """Those that it has added to the state's "messages"."""
        return self._message_changes[0]

    @property
    def replaced_messages(self) -> tuple[Message, ...]:
        """Those that it has put in the place of others with the same ids, as when a call is reconciled."""
        return self._message_changes[1]

    @property
    def removed_messages(self) -> tuple[Message, ...]:
        """Those that it has taken out, as a context window does."""
        return self._message_changes[2]

    @property
    def changed_keys(self) -> tuple[str, ...]:
        """The keys of the state that it may have changed."""
        return tuple(_changes.changed_keys(self._start, self._end)) if self._end else ()

    def read_change(self, key: str) -> StateChange | None:
        """What it has done to a key of the state, or None if nothing."""
        if self._end and key not in self._read_changes:
            self._read_changes[key] = _changes.read_change(self._start, self._end, key)
        return self._read_changes.get(key)

    def read_values(self, *keys: str) -> dict[str, Any]:
        """The state after it, or before an open step. Any records are under "__knowledge__", by kind.

        Given keys, it decodes only those.
        """
        return with_plain_knowledge(self._stored.latest.image().values(*keys, lenient=True))

    def read_input(self) -> Any:
        """Of an "input": what was given."""
        return next(iter(self._end.agenda.inputs), None) if self._end and self.kind == "input" else None

    @cached_property
    def _message_changes(self) -> tuple[tuple[Message, ...], ...]:
        change = self.read_change("messages")
        if change is None or not change.is_list:
            return (), (), ()
        old = list(filter(None, map(stored_message, change.removed)))
        new = list(filter(None, map(stored_message, change.added)))
        replaced = {each.id for each in old if each.id} & {each.id for each in new}
        return (
            tuple(each for each in new if each.id not in replaced),
            tuple(each for each in new if each.id in replaced),
            tuple(each for each in old if each.id not in replaced),
        )

    @cached_property
    def _work(self) -> Work:
        return read_work(self._stored, RecordedStep)

    def _known_targets(self, task: StepTask, is_alone: bool) -> Sequence[str]:
        """A task's targets, or where those are not recorded, as many as are beyond doubt."""
        if task.targets is not None:
            return task.targets
        if not is_alone:
            return task._stored.chosen
        # Only a step's own tasks trigger nodes. A released node may have been reached long before.
        triggered = Agenda(*self._stored.latest.header.agenda).triggered
        has_ended = not (self.next or self.waiting)
        return [*task._stored.chosen, *triggered, *([END] if has_ended else [])]
