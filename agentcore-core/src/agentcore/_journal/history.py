"""Reads one namespace of a thread: its checkpoints, their states, and what happened in their steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentcore import _kernel
from agentcore._controls import Interrupt
from agentcore._journal import entries
from agentcore._journal.codec import decode, skim
from agentcore._journal.entries import Agenda, Caller, CheckpointEntry, Outcome, TaskEntry
from agentcore._journal.images import Image
from agentcore._journal.records import Record, check
from agentcore._journal.storage import Storage
from agentcore.errors import JournalError

TaskKey = tuple[str, int | None]
"""A task's node, and its place among the Sends."""


@dataclass
class StepNotes:
    """What happened after a checkpoint, and before the next."""

    tasks: dict[TaskKey, TaskEntry] = field(default_factory=dict)
    """How each settled last."""
    asked: dict[TaskKey, list[Interrupt]] = field(default_factory=dict)
    """What each asked when it last paused, even if it has finished since."""
    commands: list[Outcome] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)
    rejected: set[str] = field(default_factory=set)
    at_breakpoint: bool = False

    def open_questions(self, task: TaskKey) -> list[Interrupt]:
        """Those without an answer that the task has accepted."""
        if task in self.tasks and self.tasks[task].status == "done":
            return []
        asked = self.asked.get(task, ())
        return [q for q in asked if q.id not in self.answers or q.id in self.rejected]


class Saved:
    """One checkpoint."""

    def __init__(self, trail: Trail, record: Record, notes: list[Record]) -> None:
        self.trail, self.record, self.ordinal = trail, record, record.checkpoint
        self.note_records = notes
        self.header = CheckpointEntry(*skim(record.body))
        """The entry without its objects. It serves to walk the log, where those may be large or unknown."""
        self.caller = Caller(*self.header.caller) if self.header.caller else None
        self.children: list[Saved] = []
        """Those that the trail has passed on its way here."""

    @cached_property
    def entry(self) -> CheckpointEntry:
        return CheckpointEntry(*decode(self.record.body))

    @property
    def id(self) -> str:
        return self.trail.checkpoint_id(self.ordinal)

    @property
    def agenda(self) -> Agenda:
        return Agenda(*self.entry.agenda)

    @cached_property
    def notes(self) -> StepNotes:
        notes = StepNotes()
        for record in self.note_records:
            if record.kind == entries.TASK:
                task = self._task_from(decode(record.body))
                notes.tasks[task.node, task.send_index] = task
                if task.status == "paused":
                    notes.asked[task.node, task.send_index] = task.detail
            elif record.kind == entries.COMMAND:
                notes.commands.append(Outcome(*decode(record.body)))
            elif record.kind == entries.ANSWER:
                question, notes.answers[question] = decode(record.body)
                notes.rejected.discard(question)
            elif record.kind == entries.REJECTION:
                notes.rejected.update(decode(record.body))
            notes.at_breakpoint = record.kind == entries.BREAKPOINT
        return notes

    def settled_tasks(self) -> dict[TaskKey, TaskEntry]:
        """The step's tasks as history shows them, with the one that is stored in the next checkpoint."""
        tasks = dict(self.notes.tasks)
        for child in reversed(self.children):
            if child.header.last_task:
                task = self._task_from(child.entry.last_task or ())
                key = (task.node, task.send_index)
                if key not in tasks or tasks[key].status != "done":  # A later edit rewrites no history.
                    tasks[key] = task
        return tasks

    def _task_from(self, fields: Sequence[Any]) -> TaskEntry:
        task = TaskEntry(*fields)
        if task.status != "done" or all(len(write) == 2 for write in task.detail[0]):
            return task
        return task._replace(detail=[[*map(self.image().lengthen, task.detail[0])], *task.detail[1:]])

    def image(self) -> Image:
        if image := self.trail.storage._images.get(self.record.digest):
            return image
        chain = [self]
        while not chain[-1].header.is_snapshot:
            chain.append(self.trail.require(chain[-1].header.parent))
        cost = sum(len(saved.record.body) for saved in chain)
        return Image.replay((saved.header.delta for saved in reversed(chain)), cost)


class Trail:
    """A namespace's checkpoints, newest first. It reads only as far back as it is asked to."""

    def __init__(self, storage: Storage, thread: str, namespace: str, upto: int | None = None) -> None:
        self.storage, self.thread, self.namespace = storage, thread, namespace
        self._records = storage.scan_records(thread, namespace, upto)
        self._read: list[Saved] = []
        self._by_ordinal: dict[int, Saved] = {}
        self._orphans: dict[int, list[Saved]] = {}

    def __iter__(self) -> Iterator[Saved]:
        index = 0
        while index < len(self._read) or self._read_next():
            yield self._read[index]
            index += 1

    def newest(self) -> Saved | None:
        return self._read[0] if self._read or self._read_next() else None

    def get(self, ordinal: int) -> Saved | None:
        while (not self._read or self._read[-1].ordinal > ordinal) and self._read_next():
            pass
        return self._by_ordinal.get(ordinal)

    def require(self, ordinal: int) -> Saved:
        if saved := self.get(ordinal):
            return saved
        raise JournalError(f"Thread {self.thread!r} has lost checkpoint {ordinal}. Restore it from a backup.")

    def find(self, checkpoint_id: str | None) -> Saved | None:
        """The checkpoint of that id, or with None the newest."""
        if checkpoint_id is None:
            return self.newest()
        saved = self.get(ordinal_of(checkpoint_id))
        return saved if saved and saved.id == checkpoint_id else None

    def checkpoint_id(self, ordinal: int) -> str:
        return _kernel.checkpoint_id(f"{self.thread}\0{self.namespace}", ordinal)

    def _read_next(self) -> bool:
        notes: list[Record] = []
        for record in self._records:
            if check(record, self.thread).kind != entries.CHECKPOINT:
                notes.append(record)
                continue
            saved = Saved(self, record, notes[::-1])
            saved.children = self._orphans.pop(saved.ordinal, [])
            self._orphans.setdefault(saved.header.parent, []).append(saved)
            self._read.append(saved)
            self._by_ordinal[saved.ordinal] = saved
            return True
        return False


def ordinal_of(checkpoint_id: str) -> int:
    """0 for text that is no checkpoint id."""
    try:
        return int(checkpoint_id[:8] + checkpoint_id[9:13], 16)
    except (ValueError, TypeError):
        return 0
