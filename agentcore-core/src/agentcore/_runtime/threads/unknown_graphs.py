"""Reads the subgraphs that no node's code names, such as those that tools call, from their records alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Agenda, Outcome
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.values.keys import ROOT
from agentcore._kernel import Machine, Program
from agentcore._runtime.blueprint import KNOWLEDGE_KEY, Blueprint, Callee, Node, View
from agentcore._runtime.place import session_namespace
from agentcore.constants import START

if TYPE_CHECKING:
    from agentcore._kernel import Task


def planned_at(saved: StoredCheckpoint, origin: str) -> list[Task]:
    """The tasks of a checkpoint's step. A graph with only their nodes' names gives them their ids."""
    stored = saved.agenda
    agenda = Agenda(
        triggered=stored.triggered,
        inputs=stored.inputs,
        sends=[[send, None, serial] for send, _, serial in stored.sends],
        released=stored.released,
    )
    names = sorted({*agenda.triggered, *agenda.released, *(send.node for send, *_ in agenda.sends)})
    nodes = [_named(START, None), *(_named(name, Callee(dict)) for name in names)]
    views = [View(keys=(), is_open=True)]
    blueprint = Blueprint(
        [KNOWLEDGE_KEY], views, nodes, (), (), input_view=0, output_view=0, state_view=0, stored_view=0
    )
    machine = Machine(Program(blueprint), None, origin, None, 0)
    machine.restore_reentry(saved.ids_from, saved.reentered_at)
    machine.restore({}, agenda, saved.ordinal, saved.header.step, saved.header.lineage, saved.ordinal)
    return machine.tasks()


def shown(values: Iterable[Sequence[Any]]) -> Any:
    """Stored keys and their values as callers see them: a dict without the runtime's own, or one value."""
    state = {key: value for key, value in values if key == ROOT or not key.startswith("__")}
    return state.get(ROOT, state)


def namespace_called_by(task: Task, saved: StoredCheckpoint, own: str) -> str | None:
    """Where the first subgraph that a task of the checkpoint's step has called is saved, if there is one.

    `own` is the task's namespace.
    """
    reader = saved.reader
    for namespace in (own, session_namespace(own)):
        called = CheckpointReader(reader.storage, reader.thread, namespace)
        if any(each.caller and each.caller.activation == task.activation for each in called):
            return namespace
    return next(_called_in_effects(task, saved), None)


def _called_in_effects(task: Task, saved: StoredCheckpoint) -> Iterator[str]:
    """The namespaces of the subgraphs that a task's effects have called. Only a scan finds their names."""
    reader = saved.reader
    name = task.node.stored_name
    # The root's step has the effects of its subgraphs too.
    root = saved
    if saved.caller:
        ordinal = saved.caller.root_checkpoint
        root = CheckpointReader(reader.storage, reader.thread, "", ordinal).require(ordinal)
    effects = {effect.identity: effect for effect in root.latest_effects() if effect.node == name}
    if not effects:
        return
    asked = {question.id for question in saved.notes.asked.get((name, task.send_index), ())}
    *_, first = root.versions()

    namespaces = dict.fromkeys(
        record.namespace
        for record in reader.storage.read_records(reader.thread)
        if record.kind == entries.CHECKPOINT and record.sequence > first.record.sequence and record.namespace
    )
    for namespace in namespaces:
        called = CheckpointReader(reader.storage, reader.thread, namespace, lenient=True).newest()
        if not (called and called.caller and (effect := effects.get(called.caller.activation))):
            continue
        if reader.namespace not in called.parents:  # Nodes above and beside it may have the task's name.
            continue
        asks_for_task = not asked.isdisjoint(question.id for question in called.notes.all_open_questions())
        is_surely_its_own = task.send_index is None or effect.task == task.activation
        is_just_below = list(called.parents)[-1] == reader.namespace
        if asks_for_task or (is_just_below and is_surely_its_own and not asked):
            yield namespace


def _named(name: str, action: Callee | None) -> Node:
    return Node(name, action, 0, (), lambda result: Outcome(), None, (), ("__pregel_pull", name))
