"""Finds where the work at a thread's head began, across any pauses, failures and edits since."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.values.codec import decode


class Opening(NamedTuple):
    """How a run began."""

    input: Any
    """An object whose class is not imported is a StoredObject."""
    parent: int
    """The ordinal of the checkpoint that it was given at, or 0."""


def opening_of_run(head: StoredCheckpoint) -> Opening | None:
    """How the work at the head began, or None if that was not with an input."""
    *_, first = checkpoints_of_run(head)
    if not _has_input(first) or _ends_earlier_work(first, head):
        return None
    if unsaved := first.header.unsaved_opening:
        _, encoded_input = unsaved
        return Opening(decode(encoded_input, lenient=True), first.header.parent)
    reader = CheckpointReader(head.reader.storage, head.reader.thread, "", first.ordinal, lenient=True)
    return Opening(reader.require(first.ordinal).agenda.inputs[0], first.header.parent)


def checkpoints_of_run(head: StoredCheckpoint) -> Iterator[StoredCheckpoint]:
    """The checkpoints of the work at the head, newest first.

    They go back to an input, to a fork of an older checkpoint, or to the end of earlier work.
    """
    saved = head
    yield saved
    while saved.header.parent and not (_has_input(saved) or _ends_earlier_work(saved, head)):
        parent = saved.reader.require(saved.header.parent)
        gap = saved.header.gap
        is_fork_of_older = gap and gap != parent.header.gap and min(gap) != max(gap)
        if is_fork_of_older:
            return
        saved = parent
        yield saved


def _has_input(saved: StoredCheckpoint) -> bool:
    opening = saved.header.unsaved_opening
    return bool(opening[0] == "input") if opening else saved.header.source == "input"


def _ends_earlier_work(saved: StoredCheckpoint, head: StoredCheckpoint) -> bool:
    """Whether a run finished there, and an edit or a Command then gave the thread more to do."""
    return not saved.has_agenda() and (saved is not head or bool(saved.notes.commands))
