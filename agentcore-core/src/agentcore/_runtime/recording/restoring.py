"""Puts a machine back at a saved checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from agentcore._journal.log.entries import Agenda, TaskEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint, TaskKey

if TYPE_CHECKING:
    from agentcore._kernel import Machine, Task
    from agentcore._runtime.blueprint import Blueprint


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
    machine.restore(
        values, saved.agenda, saved.ordinal, header.step, header.lineage if keeps_lineage else None, newest
    )
    for command in saved.notes.commands:
        machine.steer(command)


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
