"""The rows of a timeline: each step, with its tasks, their calls and their subgraphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agentcore import Approval, Message, Usage
from agentcore.chat_state import is_notice, read_notice
from agentcore.checkpoint.steps import RecordedQuestion, RecordedStep, RecordedSubgraph, StepTask
from agentcore.constants import START
from agentcore_console._timeline.calls import (
    CallReader,
    ShownCall,
    reconciled_in,
    replies_among,
    usage_of,
    with_script_effects,
)
from agentcore_console._timeline.changes import Change, changes_in, is_bookkeeping, writes_of
from agentcore_console._web.values import as_code, node_name

_MAX_TASKS = 50
_MAX_INNER_STEPS = 100
_WORST_FIRST = ("failed", "unknown", "running", "paused", "pending")


@dataclass(kw_only=True)
class ShownSubgraph:
    """One call of a subgraph, under the task or the tool call that has made it."""

    owner: str
    effect_id: str | None
    rows: list[Row]
    omitted: int
    """How many earlier steps it has besides."""


@dataclass(kw_only=True)
class ShownTask:
    """A task, or what a step has done outside any that the journal names."""

    name: str
    record: StepTask | None = None
    writes: list[Change] = field(default_factory=list)
    questions: list[RecordedQuestion] = field(default_factory=list)
    """Those that are not approvals, which stand with their calls."""
    calls: list[ShownCall] = field(default_factory=list)
    subgraphs: list[ShownSubgraph] = field(default_factory=list)

    @property
    def status(self) -> str:
        return _worst([self.record.status if self.record else "done", *(call.status for call in self.calls)])


@dataclass(kw_only=True)
class Row:
    """A step, as the timeline shows it."""

    step: RecordedStep
    tasks: list[ShownTask]
    omitted: int
    """How many more tasks it has."""
    changes: list[Change]
    given: str
    """An input, as code."""
    usage: Usage | None
    offset: float = 0
    """The seconds of work before it on its page."""

    @property
    def title(self) -> str:
        step = self.step
        names = list(dict.fromkeys(node_name(task.node) for task in _begun(step)))
        if step.is_pruned:
            names = ["earlier steps"]
        elif step.kind == "update":
            edited = " and ".join(node_name(edit.node) for edit in step.edits)
            names.append(f"edit as {edited}" if edited else "edit")
        elif step.kind in ("input", "fork"):
            names.append(step.kind)
        elif step.unsaved:
            names.append("unsaved steps")
        return ", ".join(names) or "command"

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(node_name(target) for _, target in self.step.routes))

    @property
    def said(self) -> str:
        """What the user's messages among those that it has added say."""
        sent = [] if self.step.is_pruned else [each for each in self.step.messages if each.role == "user"]
        return " ".join(read_notice(each).text if is_notice(each) else each.text for each in sent)

    @property
    def bookkeeping(self) -> list[str]:
        """The keys that it has written and that `changes` leaves out."""
        written = (key for task in (*self.step.tasks, *self.step.edits) for key in task.written_keys)
        return list(filter(is_bookkeeping, dict.fromkeys(written)))

    @property
    def calls(self) -> list[ShownCall]:
        return [call for task in self.tasks for call in task.calls]

    @property
    def status(self) -> str:
        """The worst status among its tasks and calls."""
        return _worst([*(task.status for task in _begun(self.step)), *(call.status for call in self.calls)])

    @property
    def is_unbroken(self) -> bool:
        """Whether it ran from its start to its commit without waiting for anyone."""
        return self.step.kind == "loop" and not (self.step.was_held or self.step.unsaved)

    @property
    def seconds(self) -> float | None:
        """How long it worked, or None if the journal cannot tell that from waiting."""
        if self.is_unbroken and self.step.started and self.step.ended:
            return max(self.step.ended - self.step.started, 0) / 1e6
        return max((call.seconds for call in self.calls if call.seconds is not None), default=None)

    def offset_of(self, microseconds: int | None) -> float:
        """Return where on the page something in it began. If it waited, that is where it begins itself."""
        if not (self.is_unbroken and microseconds and self.step.started):
            return self.offset
        return self.offset + (microseconds - self.step.started) / 1e6

    def place_at(self, offset: float) -> None:
        self.offset = offset
        for inner in self.inner_rows():
            inner.place_at(self.offset_of(inner.step.started))

    def inner_rows(self) -> Iterator[Row]:
        return (row for task in self.tasks for subgraph in task.subgraphs for row in subgraph.rows)


class Failure(NamedTuple):
    """A call or a node that failed, in a step of the root."""

    step: RecordedStep
    name: str
    is_unknown: bool
    message: str


def read_rows(steps: Sequence[RecordedStep], calls: CallReader) -> list[Row]:
    """Read all that the timeline shows of a page's steps. Raises JournalError if a record is damaged."""
    rows = []
    offset = 0.0
    for step in steps:
        row = _row_of(step, calls)
        calls.end_step()
        row.place_at(offset)
        offset += row.seconds or 0
        rows.append(row)
    return rows


def failures_in(rows: Iterable[Row], root: RecordedStep | None = None) -> Iterator[Failure]:
    """Yield each call and node that failed, at any depth, the oldest first."""
    for row in rows:
        step = root or row.step
        inner = list(failures_in(row.inner_rows(), step))
        yield from inner
        for call in row.calls:
            if call.failure is not None:
                yield Failure(step, call.name, call.status == "unknown", call.failure)
        told = {failure.message for failure in inner}  # A subgraph's error fails its caller too.
        for task in row.step.tasks:
            if task.status == "failed" and task.errors[-1] not in told:
                yield Failure(step, node_name(task.node), False, task.errors[-1])


def statuses_in(rows: Iterable[Row]) -> dict[str, str]:
    """Return how each node that has run stood in its latest step."""
    statuses: dict[str, str] = {}
    for row in rows:
        found = [(task.node, task.status) for task in (*_begun(row.step), *row.step.edits)]
        found += ((task.record.node, task.status) for task in row.tasks if task.record)
        statuses |= {node: _worst([status for each, status in found if each == node]) for node in dict(found)}
    return statuses


def _row_of(step: RecordedStep, calls: CallReader) -> Row:
    begun = [with_script_effects(task, step.other_effects) for task in _begun(step)]
    owned = {effect.id for task in begun for effect in task.effects}
    unowned = [effect for effect in step.other_effects if effect.id not in owned]
    replies = replies_among(() if step.is_pruned or step.kind != "loop" else step.messages)
    shows_writes = len(begun) > 1 or step.kind != "loop"
    tasks = [
        _task_of(task, name, calls, replies, shows_writes=shows_writes)
        for task, name in _first_tasks(list(zip(begun, _names_of(begun), strict=True)))
    ]
    if len(step.edits) > 1:
        tasks += (
            ShownTask(name=f"edit as {node_name(each.node)}", record=each, writes=list(writes_of(each)))
            for each in step.edits
        )
    rest = ShownTask(
        name="",
        calls=[*calls.calls_among(unowned, replies, {}), *reconciled_in(step)],
        subgraphs=[_subgraph_of(each, "", calls) for each in step.other_subgraphs],
    )
    omitted = max(len(begun) - _MAX_TASKS, 0)
    has_inner_replies = any(not each.effect_id for task in (*tasks, rest) for each in task.subgraphs)
    if not (omitted or has_inner_replies or [task.node for task in begun] == [START]):
        was_asked = any(task.questions for task in tasks)
        rest.calls += calls.refusals_among(replies, was_asked=was_asked)
    calls.note_messages(step.messages)
    given = step.read_input()
    return Row(
        step=step,
        tasks=[*tasks, rest] if rest.calls or rest.subgraphs else tasks,
        omitted=omitted,
        changes=list(changes_in(step)),
        given="" if given is None else as_code(given),
        usage=usage_of(step.model_calls),
    )


def _task_of(
    task: StepTask, name: str, calls: CallReader, replies: dict[str, Message], *, shows_writes: bool
) -> ShownTask:
    subgraphs = [_subgraph_of(each, name, calls) for each in task.subgraphs]
    questions = calls.take_questions(task)
    shown_calls = list(calls.calls_of(task, questions, replies))
    callers = {call.effect_id: call.name for call in shown_calls if call.effect_id}
    return ShownTask(
        name=name,
        record=task,
        writes=list(writes_of(task)) if shows_writes else [],
        questions=[each for each in questions if not isinstance(each.interrupt.value, Approval)],
        calls=shown_calls,
        subgraphs=[replace(each, owner=callers.get(each.effect_id or "", name)) for each in subgraphs],
    )


def _subgraph_of(subgraph: RecordedSubgraph, owner: str, calls: CallReader) -> ShownSubgraph:
    """Describe a subgraph's call, without the two steps in which it only takes its input."""
    steps = [step for step in subgraph.steps if not _takes_input(step)]
    rows = [_row_of(step, calls) for step in steps[-_MAX_INNER_STEPS:]]
    return ShownSubgraph(owner=owner, effect_id=subgraph.effect_id, rows=rows, omitted=len(steps) - len(rows))


def _takes_input(step: RecordedStep) -> bool:
    if step.kind == "loop" and not step.unsaved:
        return [task.node for task in step.tasks] == [START]
    return step.kind == "input"


def _begun(step: RecordedStep) -> list[StepTask]:
    """A step's tasks, without those that an input or an edit has overtaken before they began."""
    return [
        task
        for task in step.tasks
        if step.kind == "open" or task.status != "pending" or task.effects or task.subgraphs
    ]


def _names_of(tasks: Sequence[StepTask]) -> Iterator[str]:
    """Name each task by its node, with a number if that has several."""
    totals = Counter(task.node for task in tasks)
    counted: Counter[str] = Counter()
    for task in tasks:
        counted[task.node] += 1
        yield f"{task.node} #{counted[task.node]}" if totals[task.node] > 1 else node_name(task.node)


def _first_tasks(named: list[tuple[StepTask, str]]) -> list[tuple[StepTask, str]]:
    """Of too many tasks, choose first those that have not gone well."""
    if len(named) <= _MAX_TASKS:
        return named
    return sorted(named, key=lambda pair: pair[0].status == "done")[:_MAX_TASKS]


def _worst(statuses: Sequence[str]) -> str:
    return next((each for each in _WORST_FIRST if each in statuses), "done")
