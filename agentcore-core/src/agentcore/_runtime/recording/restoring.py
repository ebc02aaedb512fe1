"""Puts a machine back at a saved checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from agentcore._journal.log.entries import Agenda, Outcome, TaskEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint, TaskKey
from agentcore._types.controls import Command

if TYPE_CHECKING:
    from agentcore._kernel import Machine, Task
    from agentcore._runtime.blueprint import Blueprint
    from agentcore._runtime.run import Run


def find_checkpoint(reader: CheckpointReader, checkpoint_id: str | None) -> StoredCheckpoint | None:
    """The checkpoint with that id, or without one the newest. Raises ValueError for an unknown id."""
    saved = reader.find(checkpoint_id)
    if saved is None and checkpoint_id is not None:
        raise ValueError(
            f"Thread {reader.thread!r} has no checkpoint {checkpoint_id!r}. See get_state_history."
        )
    return saved


def restore(
    machine: Machine,
    blueprint: Blueprint,
    saved: StoredCheckpoint | None,
    values: dict[str, Any],
    newest: int,
    *,
    keeps_lineage: bool = True,
) -> None:
    """Give the machine a checkpoint's values and agenda. Its next checkpoint comes after `newest`."""
    if saved is None:
        if newest:  # The namespace has only abandoned checkpoints, whose ordinals stay taken.
            machine.restore(values, Agenda(), 0, -2, None, newest)
        return
    header = saved.header
    if header.source in ("update", "fork") and keeps_lineage and saved.reentered_at:
        machine.restore_reentry(saved.ids_from, saved.reentered_at)
    lineage = header.lineage if keeps_lineage else None
    machine.restore(values, _agenda_for(blueprint, saved), saved.ordinal, header.step, lineage, newest)
    for command in saved.notes.commands:
        machine.steer(command)


def _agenda_for(blueprint: Blueprint, saved: StoredCheckpoint) -> Agenda:
    """The checkpoint's agenda, without the nodes that ran last and are gone, since none is needed."""
    agenda = saved.agenda
    last_ran = [name for name in agenda.last_ran if name in blueprint.node_ids]
    return agenda if len(last_ran) == len(agenda.last_ran) else agenda._replace(last_ran=last_ran)


def recall(
    machine: Machine,
    saved: StoredCheckpoint,
    blueprint: Blueprint,
    is_wanted: Callable[[Task, TaskEntry], bool] = lambda task, entry: True,
    settled: Mapping[TaskKey, TaskEntry] | None = None,
) -> None:
    """Give the machine the results of the step's finished tasks, so that they do not run again."""
    if settled := settled or saved.notes.tasks:
        for task in machine.tasks():
            entry = settled.get((blueprint.nodes[task.origin].stored_name, task.send_index))
            if entry and entry.status == "done" and is_wanted(task, entry):
                machine.recall(task, entry.handler or entry.node, entry.detail)


def is_carried_over(saved: StoredCheckpoint, task: TaskEntry) -> bool:
    """Whether an edit has put a finished task's writes in the checkpoint, so that no fork runs it again."""
    return task.is_given and saved.header.source in ("update", "fork") and not Outcome(*task.detail).writes


def keep_input_ids(run: Run, saved: StoredCheckpoint, newest: int) -> None:
    """Before a fork, give a waiting input's messages the ids that they got on the checkpoint's own branch."""
    blueprint = run.graph._blueprint
    agenda = _agenda_for(blueprint, saved)
    if not agenda.inputs or blueprint.start_computes or saved.notes.commands:
        return
    [input] = agenda.inputs
    writes = [] if isinstance(input, Command) else blueprint.input_writes(input)
    named = {key.name for key in blueprint.keys if key.prepare}
    if named.isdisjoint(key for key, _ in writes):
        return
    machine = run.machine
    state = machine.read(blueprint.stored_view, False)
    update = dict(blueprint.prepared(writes, state, machine.tasks()[0].activation, run))
    if isinstance(input, dict) and blueprint.takes_dicts:
        update = {**input, **update}  # A router sees its other keys too.
    agenda = agenda._replace(inputs=[blueprint.unwrap(blueprint.state_view, update)])
    machine.restore({}, agenda, saved.ordinal, saved.header.step, saved.header.lineage, newest)
