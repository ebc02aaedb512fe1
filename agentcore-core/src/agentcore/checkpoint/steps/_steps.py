"""A step of a thread, with its tasks and their subgraphs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Agenda
from agentcore._journal.log.ids import invocation_of
from agentcore._journal.values.images import is_abridged
from agentcore._types.controls import Command
from agentcore.checkpoint._plain_knowledge import plain_knowledge, with_plain_knowledge
from agentcore.checkpoint.steps import _changes
from agentcore.checkpoint.steps._changes import StateChange, stored_message
from agentcore.checkpoint.steps._tasks import StoredTask, commands_in, entries_in, planned_nodes, tasks_of
from agentcore.checkpoint.steps._traces import NO_END, RecordedQuestion, Source, Span, Traces
from agentcore.constants import END

if TYPE_CHECKING:
    from agentcore._contract.messages import Message
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore._journal.log.records import Record
    from agentcore.checkpoint._effects import RecordedEffect
    from agentcore.checkpoint._usage import RecordedModelCall

OPEN: Final = "-open"
"""Ends the cursor of a step that has not committed."""


@dataclass(frozen=True, kw_only=True)
class RecordedSubgraph:
    """One call of a subgraph or an inner agent."""

    namespace: str
    effect_id: str | None
    """The id of the effect that has called it, such as a tool call, if one has."""
    steps: tuple[RecordedStep, ...]
    """Those on this branch, oldest first. Their cursors count within the namespace."""


@dataclass(frozen=True, kw_only=True)
class StepTask:
    """One node's work in a step. A renamed node goes by its first name."""

    node: str
    status: str
    """"done", "failed", "paused", or "pending" if it has not settled."""
    errors: tuple[str, ...] = ()
    """The repr of the exception of each run of it that failed."""
    handler: str | None = None
    """The error handler that gave the result in its place."""
    is_send: bool = False
    is_given: bool = False
    """Its code did not make the result in this step. A cache did, say, or it had finished before an edit."""
    targets: tuple[str, ...] | None = ()
    """Where it leads once its step commits, by edges, joins, routers, Commands and Sends, or else END.

    It is None where that is not recorded: in a thread of format 1, and under "exit" durability."""
    written_keys: tuple[str, ...] = ()
    questions: tuple[RecordedQuestion, ...] = ()
    """All that it has asked, and its subgraphs through it."""
    effects: tuple[RecordedEffect, ...] = ()
    """Each is followed by those inside it. Its subgraphs' tasks have their own."""
    model_calls: tuple[RecordedModelCall, ...] = ()
    """Those that it has made outside any effect."""
    subgraphs: tuple[RecordedSubgraph, ...] = ()
    _stored: StoredTask = field(repr=False, compare=False)
    _start: StoredCheckpoint | None = field(repr=False, compare=False)

    def read_writes(self, *keys: str) -> list[tuple[str, Any]]:
        """Each key and value that it has written, before any reducer: of these keys, or else of all."""
        writes = self._stored.outcome.writes
        return [(key, self._whole(value)) for key, value in writes if not keys or key in keys]

    def read_input(self) -> Any:
        """What its Send has brought, or None."""
        return self._whole(self._stored.send).arg if self._stored.send else None

    def _whole(self, value: Any) -> Any:
        if self._start and is_abridged(value):
            value = self._start.image().expand(value, lenient=True)
        return plain_knowledge(value)


class _Work(NamedTuple):
    tasks: tuple[StepTask, ...] = ()
    other_effects: tuple[RecordedEffect, ...] = ()
    other_subgraphs: tuple[RecordedSubgraph, ...] = ()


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

    def __init__(
        self,
        _source: Source,
        _start: StoredCheckpoint | None,
        _end: StoredCheckpoint | None,
        *,
        _forks: tuple[str, ...] = (),
        _around: Traces | None = None,
        _until: int = NO_END,
    ) -> None:
        latest = _end or _start
        assert latest is not None
        self._source = _source
        self._start = _start
        self._end = _end
        self._latest = latest
        self._around = _around
        self._span = Span(_start.record.sequence if _start else 0, _end.record.sequence if _end else _until)
        self.cursor = str(latest.ordinal) if _end else f"{latest.ordinal}{OPEN}"
        self.kind = _end.header.source if _end else "open"
        self.number = latest.header.step + (_end is None)
        self.is_pruned = _end is not None and _end.header.is_pruned
        first_number = _start.header.step + 1 if _start else -1
        self.unsaved = max(self.number - first_number, 0) if _start or self.kind == "loop" else 0
        self.checkpoint_id = _end.id if _end else None
        self.parent_id = _start.id if _start else None
        self.started = _start.header.microseconds if _start else None
        self.ended = _end.header.microseconds if _end else None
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
        return tuple(self._task(StoredTask(entry.node, entry=entry)) for entry in given)

    @cached_property
    def commands(self) -> tuple[Command[Any], ...]:
        """The `update` and the `goto` of each Command that was given to it as an input."""
        given = commands_in(self._source, self._notes)
        return tuple(Command(update=dict(map(tuple, each.writes)), goto=list(each.targets)) for each in given)

    @cached_property
    def was_held(self) -> bool:
        """Whether it paused, failed or was cut off, so that not all of its time was work."""
        is_continued = any(each.kind in (entries.BREAKPOINT, entries.RESUMPTION) for each in self._notes)
        return is_continued or any(task.asked or task.errors for task in self._stored_tasks)

    @cached_property
    def next(self) -> tuple[str, ...]:
        """The node of each task that it has planned for the step after it."""
        return tuple(planned_nodes(self._end)) if self._end else ()

    @cached_property
    def waiting(self) -> tuple[str, ...]:
        """The nodes that were reached and run later: deferred ones, and those with an incomplete join."""
        agenda = Agenda(*self._latest.header.agenda)
        return tuple(dict.fromkeys((*agenda.held, *(target for _, target, _ in agenda.joins))))

    @cached_property
    def routes(self) -> tuple[tuple[str, str], ...]:
        """Each node that it has committed a result of, with each node that this is known to have led to."""
        if self.kind not in ("loop", "update"):
            return ()
        edited = {edit.node for edit in self.edits}
        kept = (task for task in self.tasks if task.is_send or task.node not in edited)
        done = [task for task in (*kept, *self.edits) if task.status == "done"]
        is_alone = len(done) == 1 and self.kind == "loop" and not self.unsaved
        pairs = ((task.node, target) for task in done for target in self._known_targets(task, is_alone))
        return tuple(dict.fromkeys(pairs))

    @property
    def model_calls(self) -> tuple[RecordedModelCall, ...]:
        """Of a step of the root: all that were made in it, in its subgraphs too, oldest first."""
        if self._planner is None or self._planner.reader.namespace:
            return ()
        return self._traces.model_calls_after(self._planner.ordinal)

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
        return _changes.read_change(self._start, self._end, key) if self._end else None

    def read_values(self) -> dict[str, Any]:
        """The state after it, or before an open step. Any records are under "__knowledge__", by kind."""
        return with_plain_knowledge(self._latest.image().values(lenient=True))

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
    def _planner(self) -> StoredCheckpoint | None:
        """Its start, unless what was planned there belongs to another branch, or a session's earlier call."""
        start = self._start
        end = self._end
        if start is None or end is None:
            return start
        gap = end.header.gap
        goes_back = gap is not None and gap[0] == start.ordinal < gap[1]
        if (goes_back and (self.kind != "loop" or self.unsaved)) or _call_of(start) != _call_of(end):
            return None
        return start

    @cached_property
    def _notes(self) -> list[Record]:
        return list(filter(self._span.has, self._planner.note_records)) if self._planner else []

    @cached_property
    def _stored_tasks(self) -> list[StoredTask]:
        return tasks_of(self._source, self._planner, self._end, self._notes) if self._planner else []

    @cached_property
    def _traces(self) -> Traces:
        if self._around and self._around.span.after <= self._span.after:
            return self._around
        if self._span.before == NO_END:
            return Traces.read_open(self._source, self._latest)
        return Traces.read(self._source, self._span)

    @cached_property
    def _work(self) -> _Work:
        start = self._planner
        if start is None:
            return _Work()
        traces = self._traces
        root = self._source.root.require(start.caller.root_checkpoint) if start.caller else start
        tasks = []
        owners: dict[str, tuple[int, str | None]] = {}
        """By the activation of a task or of its effect: the task's index, and the effect's id."""
        for index, stored in enumerate(self._stored_tasks):
            invocation = invocation_of(self._source.thread, root.header.salt, stored.activation)
            effects = dict(traces.effects_in(invocation, self._span, is_live=self._is_live))
            owners[stored.activation] = (index, None)
            owners.update((activation, (index, effect.id)) for activation, effect in effects.items())
            task = replace(
                self._task(stored),
                questions=tuple(traces.question(each, self._span) for each in stored.asked.values()),
                effects=tuple(effects.values()),
                model_calls=traces.model_calls_in(invocation, self._span),
            )
            tasks.append(task)

        other_subgraphs = []
        for head in traces.subgraph_heads(start, self._span):
            assert head.caller is not None
            owner, effect_id = owners.get(head.caller.activation) or (_only_task_of(head, start, tasks), None)
            subgraph = RecordedSubgraph(
                namespace=head.reader.namespace, effect_id=effect_id, steps=self._steps_to(head)
            )
            if owner is None:
                other_subgraphs.append(subgraph)
            else:
                tasks[owner] = replace(tasks[owner], subgraphs=(*tasks[owner].subgraphs, subgraph))
        work = _Work(tuple(tasks), (), tuple(other_subgraphs))
        return work if start.caller else work._replace(other_effects=self._unowned_effects(start, work))

    @property
    def _is_live(self) -> bool:
        """Whether a run that has the thread is working on this step."""
        return self._span.before == NO_END and self._traces.reaches_end

    def _unowned_effects(self, start: StoredCheckpoint, work: _Work) -> tuple[RecordedEffect, ...]:
        traces = self._traces
        invocations = traces.invocations_with_effects(start.ordinal)
        if not invocations:
            return ()
        owned = list(_effects_of(work.tasks, work.other_subgraphs))
        parents = {each.id for each in owned} | {each.parent_id for each in owned}
        found = (
            effect
            for invocation in invocations
            if invocation not in parents
            for _, effect in traces.effects_in(invocation, self._span, is_live=self._is_live)
        )
        return tuple({effect.id or id(effect): effect for effect in found}.values())

    def _steps_to(self, head: StoredCheckpoint) -> tuple[RecordedStep, ...]:
        """The steps of a subgraph's call, up to its last checkpoint in this step and on from there."""
        reader = self._source.reader_of(head.reader.namespace)
        head = reader.require(head.ordinal)  # With the records of its step.
        ends = list(takewhile(lambda saved: _call_of(saved) == _call_of(head), reader.ancestry(head)))[::-1]
        steps = [RecordedStep(self._source, reader.parent_of(end), end, _around=self._traces) for end in ends]
        if has_open_step(head):
            steps.append(
                RecordedStep(self._source, head, None, _around=self._traces, _until=self._span.before)
            )
        return tuple(steps)

    def _task(self, stored: StoredTask) -> StepTask:
        entry = stored.entry
        status = entry.status if entry else "pending"
        if self.kind == "loop" and not self._is_overtaken:
            status = "done"  # "exit" durability keeps no result of a step that commits.
        return StepTask(
            node=stored.node,
            status=status,
            errors=tuple(stored.errors),
            handler=entry.handler if entry else None,
            is_send=stored.send is not None,
            is_given=entry is not None and entry.is_given,
            targets=stored.targets if status == "done" else (),
            written_keys=tuple(dict.fromkeys(key for key, _ in stored.outcome.writes)),
            _stored=stored,
            _start=self._start,
        )

    @property
    def _is_overtaken(self) -> bool:
        """Whether an input that was not saved has dropped its planned tasks."""
        return self._end is not None and (self._end.header.unsaved_opening or [None])[0] == "input"

    def _known_targets(self, task: StepTask, is_alone: bool) -> Sequence[str]:
        """A task's targets, or where those are not recorded, as many as are beyond doubt."""
        if task.targets is not None:
            return task.targets
        if not is_alone:
            return task._stored.chosen
        # Only a step's own tasks trigger nodes. A released node may have been reached long before.
        triggered = Agenda(*self._latest.header.agenda).triggered
        has_ended = not (self.next or self.waiting)
        return [*task._stored.chosen, *triggered, *([END] if has_ended else [])]


def has_open_step(head: StoredCheckpoint) -> bool:
    """Whether there is work after the last checkpoint of a branch."""
    return head.has_agenda() or any(record.kind == entries.COMMAND for record in head.note_records)


def _call_of(saved: StoredCheckpoint) -> str | None:
    return saved.caller.call if saved.caller else None


def _only_task_of(called: StoredCheckpoint, start: StoredCheckpoint, tasks: list[StepTask]) -> int | None:
    """The index of the task whose node a subgraph's namespace names, unless the step has several."""
    below = called.reader.namespace.split("|")[len(start.reader.namespace.split("|")) if start.caller else 0]
    found = [index for index, task in enumerate(tasks) if task.node == below.partition(":")[0]]
    return found[0] if len(found) == 1 else None


def _effects_of(tasks: Iterable[StepTask], subgraphs: Iterable[RecordedSubgraph]) -> Iterator[RecordedEffect]:
    """The effects of tasks and of subgraphs, at any depth."""
    for task in tasks:
        yield from task.effects
        yield from _effects_of((), task.subgraphs)
    for subgraph in subgraphs:
        for step in subgraph.steps:
            yield from _effects_of(step.tasks, step.other_subgraphs)
