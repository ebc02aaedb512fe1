"""Reads a job's checkpoint ahead, so that a run can take it up on the event loop."""

from __future__ import annotations

from agentcore._journal.log.entries import Agenda, EffectEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.storage import Storage
from agentcore._journal.values.images import Image
from agentcore._runtime.recording.breakpoints import passed_before
from agentcore.errors import JournalError


class LoadedCheckpoint(StoredCheckpoint):
    """A checkpoint that is read and decoded once. Making it waits for the storage, and using it does not."""

    def __init__(self, saved: StoredCheckpoint) -> None:
        super().__init__(saved.reader, saved.record, saved.note_records)
        self._image = saved.image()
        self._agenda = super().agenda
        self._effects = super().effects()
        self.passed_before = passed_before(self)
        self.has_commands = bool(self.notes.commands)

    @property
    def agenda(self) -> Agenda:
        return self._agenda

    def effects(self) -> dict[str, list[EffectEntry]]:
        return dict(self._effects)  # A task adds only to the histories of its own effects.

    def image(self) -> Image:
        return self._image.copy()


def load_head(storage: Storage, thread: str) -> LoadedCheckpoint:
    """The root's newest checkpoint."""
    head = CheckpointReader(storage, thread, "").newest()
    if head is None:
        raise JournalError(f"Thread {thread!r} has been deleted.")
    return LoadedCheckpoint(head)


def load_checkpoint(storage: Storage, thread: str, ordinal: int) -> LoadedCheckpoint:
    """One of the root's checkpoints."""
    return LoadedCheckpoint(CheckpointReader(storage, thread, "").require(ordinal))
