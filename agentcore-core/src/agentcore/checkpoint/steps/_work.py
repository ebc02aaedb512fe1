"""The tasks of a step, each with the effects and the subgraphs that are its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore._journal.log.ids import invocation_of
from agentcore._journal.values.images import is_abridged
from agentcore.checkpoint._plain_knowledge import plain_knowledge
from agentcore.constants import START

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore.checkpoint._effects import RecordedEffect
    from agentcore.checkpoint._usage import RecordedModelCall
    from agentcore.checkpoint.steps._step_records import RecordedQuestion
    from agentcore.checkpoint.steps._steps import RecordedStep
    from agentcore.checkpoint.steps._stored_steps import StoredStep
    from agentcore.checkpoint.steps._tasks import StoredTask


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
    """Its result is not its node's usual work: it is a cache's, say, or closes an abandoned call."""
    is_kept: bool = False
    """It had finished before the edit or the fork that the step starts from, and did not run again."""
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


class Work(NamedTuple):
    """What was done in a step. RecordedStep describes the fields."""

    tasks: tuple[StepTask, ...] = ()
    other_effects: tuple[RecordedEffect, ...] = ()
    other_subgraphs: tuple[RecordedSubgraph, ...] = ()


class _Owner(NamedTuple):
    """What has called a subgraph."""

    task_index: int
    effect_id: str | None = None


def read_work(step: StoredStep, describe_step: Callable[[StoredStep], RecordedStep]) -> Work:
    start = step.planner
    if start is None:
        return Work()
    journal = step.journal
    recorded = step.recorded
    root = journal.root.require(start.caller.root_checkpoint) if start.caller else start
    tasks = []
    owners: dict[str, _Owner] = {}  # By the activation of a task or an effect.
    for index, stored in enumerate(step.tasks):
        invocation = invocation_of(journal.thread, root.header.salt, stored.activation)
        effects = dict(recorded.effects_in(invocation, step.span, is_live=step.is_live))
        owners[stored.activation] = _Owner(index)
        owners.update((activation, _Owner(index, effect.id)) for activation, effect in effects.items())
        task = replace(
            describe_task(step, stored),
            questions=tuple(recorded.question(each, step.span) for each in stored.asked.values()),
            effects=tuple(effects.values()),
            model_calls=recorded.model_calls_in(invocation, step.span),
        )
        tasks.append(task)

    other_subgraphs = []
    for head in recorded.subgraph_heads(start, step.span):
        assert head.caller is not None
        owner = owners.get(head.caller.activation) or _owner_by_name(head, start, tasks)
        subgraph = RecordedSubgraph(
            namespace=head.reader.namespace,
            effect_id=owner.effect_id if owner else None,
            steps=tuple(map(describe_step, step.inner_steps(head))),
        )
        if owner is None:
            other_subgraphs.append(subgraph)
        else:
            task = tasks[owner.task_index]
            tasks[owner.task_index] = replace(task, subgraphs=(*task.subgraphs, subgraph))
    work = Work(tuple(tasks), (), tuple(other_subgraphs))
    return work if start.caller else work._replace(other_effects=_unowned_effects(step, start, work))


def describe_task(step: StoredStep, stored: StoredTask) -> StepTask:
    """A task as its own records show it."""
    entry = stored.entry
    status = entry.status if entry else "pending"
    if step.has_committed:
        status = "done"  # "exit" durability keeps no result of a step that commits.
    is_given = entry is not None and entry.is_given
    is_planned = bool(stored.activation)  # An edit's result is not.
    follows_edit = step.start is not None and step.start.header.source in ("update", "fork")
    return StepTask(
        node=stored.node,
        status=status,
        errors=tuple(stored.errors),
        handler=entry.handler if entry else None,
        is_send=stored.send is not None,
        is_given=is_given,
        is_kept=is_given and follows_edit and is_planned and stored.node != START,
        targets=stored.targets if status == "done" else (),
        written_keys=tuple(dict.fromkeys(key for key, _ in stored.outcome.writes)),
        _stored=stored,
        _start=step.start,
    )


def _owner_by_name(called: StoredCheckpoint, start: StoredCheckpoint, tasks: list[StepTask]) -> _Owner | None:
    """The task whose node a subgraph's namespace names, unless the step has several of that node."""
    depth = start.reader.namespace.count("|") + 1 if start.caller else 0
    node = called.reader.namespace.split("|")[depth].partition(":")[0]
    found = [index for index, task in enumerate(tasks) if task.node == node]
    return _Owner(found[0]) if len(found) == 1 else None


def _unowned_effects(step: StoredStep, start: StoredCheckpoint, work: Work) -> tuple[RecordedEffect, ...]:
    """The effects of a root's step that no task has, at any depth."""
    invocations = step.recorded.invocations_with_effects(start.ordinal)
    if not invocations:
        return ()
    owned = _effects_of(work.tasks, work.other_subgraphs)
    known = {invocation for effect in owned for invocation in (effect.id, effect.parent_id)}
    found: dict[str, RecordedEffect] = {}
    for invocation in invocations:
        if invocation not in known:
            found.update(step.recorded.effects_in(invocation, step.span, is_live=step.is_live))
    return tuple(found.values())


def _effects_of(tasks: Iterable[StepTask], subgraphs: Iterable[RecordedSubgraph]) -> Iterator[RecordedEffect]:
    for task in tasks:
        yield from task.effects
        yield from _effects_of((), task.subgraphs)
    for subgraph in subgraphs:
        for step in subgraph.steps:
            yield from _effects_of(step.tasks, step.other_subgraphs)
