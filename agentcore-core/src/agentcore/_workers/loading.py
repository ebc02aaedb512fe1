"""Reads a job's checkpoint ahead, so that a run can take it up on the event loop."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from agentcore._journal.log.entries import COMMAND, Agenda, EffectEntry, ModelCallEntry, Outcome
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.storage import Storage
from agentcore._journal.values.images import Image
from agentcore._runtime.recording.breakpoints import passed_before
from agentcore.errors import JournalError

if TYPE_CHECKING:
    from agentcore._kernel import Task


class LoadedCheckpoint(StoredCheckpoint):
    """A checkpoint that is read and decoded once. Making it waits for the storage, and using it does not."""

    skipped_sends = 0
    """How many of the step's first Sends its agenda leaves out."""

    def __init__(self, saved: StoredCheckpoint) -> None:
        super().__init__(saved.reader, saved.record, saved.note_records)
        self._image = saved.image()
        self._agenda = super().agenda
        self._effects = super().effects()
        self._model_calls = super().model_calls()
        self.reentered_at = saved.reentered_at
        self.passed_before = passed_before(self)
        self._command_records = [record for record in self.note_records if record.kind == COMMAND]
        self._adds_tasks = any(command.targets for command in self.notes.commands)
        self._send_indexes: dict[str, int | None] = {}

    @property
    def agenda(self) -> Agenda:
        return self._agenda

    def effects(self) -> dict[str, list[EffectEntry]]:
        return dict(self._effects)  # A task adds only to the histories of its own effects.

    def model_calls(self) -> list[ModelCallEntry]:
        return self._model_calls

    def image(self) -> Image:
        return self._image.copy()

    def index_tasks(self, tasks: Iterable[Task]) -> None:
        """Learn which Send each task is, from a machine that has restored the checkpoint."""
        self._send_indexes.update({task.id: task.send_index for task in tasks})

    def for_task(self, task_id: str) -> LoadedCheckpoint:
        """A copy for one task. Once the tasks are indexed, it leaves out most of the other Sends."""
        own = copy.copy(self)
        # Each task applies the commands, and a reducer may change their values.
        commands = [Outcome(*self._decode(record)) for record in self._command_records]
        own.notes = replace(self.notes, commands=commands)
        if task_id in self._send_indexes and not self._adds_tasks:
            # A neighbour stays, since a step's only task is recorded in another way.
            first = own.skipped_sends = max((self._send_indexes[task_id] or 0) - 1, 0)
            own._agenda = self._agenda._replace(sends=self._agenda.sends[first : first + 2])
        return own


def load_head(storage: Storage, thread: str) -> LoadedCheckpoint:
    """The root's newest checkpoint."""
    head = CheckpointReader(storage, thread, "").newest()
    if head is None:
        raise JournalError(f"Thread {thread!r} has been deleted.")
    return LoadedCheckpoint(head)


def load_checkpoint(storage: Storage, thread: str, ordinal: int) -> LoadedCheckpoint:
    """One of the root's checkpoints."""
    return LoadedCheckpoint(CheckpointReader(storage, thread, "").require(ordinal))
