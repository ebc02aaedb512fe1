"""Reads a thread's checkpoints, and the step after each, without its graph or its classes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import Outcome, TaskEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.verifying import no_such_thread
from agentcore.checkpoint._overview import planned_tasks
from agentcore.checkpoint._plain_knowledge import with_plain_knowledge

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage


@dataclass(frozen=True, kw_only=True)
class RecordedTask:
    """One node's work in a step."""

    node: str
    status: str
    """"done", "failed", "paused", or "pending" if it has not settled."""
    error: str | None = None
    """The repr of the exception of one that failed."""
    writes: tuple[tuple[str, Any], ...] = ()
    """Each key and value, before any reducer. "exit" durability keeps none for a step that committed."""


@dataclass(frozen=True, kw_only=True)
class RecordedCheckpoint:
    """A checkpoint, and the step after it. An object whose class is not imported is a `StoredObject`."""

    id: str
    parent_id: str | None
    namespace: str
    parents: dict[str, str]
    """Of a subgraph's: by namespace, the id of each graph's checkpoint above it, from the root down."""
    source: str
    """"input", "loop", "update" or "fork"."""
    step: int
    microseconds: int
    """When it was saved, since 1970."""
    tasks: tuple[RecordedTask, ...]
    answers: tuple[Any, ...]
    """Those that the step's questions were given."""
    was_held: bool
    """The step paused or failed at some time, so the time until the next checkpoint is not all work."""
    _saved: StoredCheckpoint = field(repr=False, compare=False)

    def read_values(self) -> dict[str, Any]:
        """The state, with any records under "__knowledge__" by their kind. It is rebuilt on each call."""
        return with_plain_knowledge(self._saved.image().values(lenient=True))


def read_checkpoints(saver: Storage, thread: str, namespaces: Iterable[str]) -> list[RecordedCheckpoint]:
    found = [
        saved
        for namespace in namespaces
        for saved in CheckpointReader(saver, thread, namespace, lenient=True)
    ]
    if not found:
        raise no_such_thread(thread)
    return list(map(_describe, sorted(found, key=lambda saved: saved.record.sequence)))


def _describe(saved: StoredCheckpoint) -> RecordedCheckpoint:
    """A stored checkpoint as the public readers show it."""
    header = saved.header
    notes = saved.notes
    settled = saved.settled_tasks()
    # The start node has no record, nor has any task of a step that committed under "exit" durability.
    unrecorded = "done" if any(child.header.source == "loop" for child in saved.children) else "pending"
    return RecordedCheckpoint(
        id=saved.id,
        parent_id=saved.reader.checkpoint_id(header.parent) if header.parent else None,
        namespace=saved.reader.namespace,
        parents=saved.parents,
        source=header.source,
        step=header.step,
        microseconds=header.microseconds,
        tasks=tuple(
            _task(settled[key]) if key in settled else RecordedTask(node=key[0], status=unrecorded)
            for key in planned_tasks(saved)
        ),
        answers=tuple(notes.answers.values()),
        was_held=bool(notes.asked or notes.answers)
        or any(task.status == "failed" for task in notes.tasks.values())
        or any(record.kind == entries.BREAKPOINT for record in saved.note_records),
        _saved=saved,
    )


def _task(task: TaskEntry) -> RecordedTask:
    writes = Outcome(*task.detail).writes if task.status == "done" else ()
    return RecordedTask(
        node=task.node,
        status=task.status,
        error=task.detail if task.status == "failed" else None,
        writes=tuple((key, value) for key, value in writes),
    )
