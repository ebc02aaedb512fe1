"""Reads one namespace of a thread: its checkpoints, their states, and what happened in their steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import (
    Agenda,
    CheckpointEntry,
    EffectEntry,
    ModelCallEntry,
    Outcome,
    ParentCall,
    TaskEntry,
)
from agentcore._journal.log.ids import checkpoint_id, ordinal_of
from agentcore._journal.log.model_calls import calls_of_steps
from agentcore._journal.log.quotes import without_quotes
from agentcore._journal.log.records import Record, check
from agentcore._journal.log.reentries import REENTRY_KEY, Reentry
from agentcore._journal.log.shapes import malformed, well_formed
from agentcore._journal.log.storage import Head, Storage
from agentcore._journal.values.codec import decode, first_items, skim
from agentcore._journal.values.images import Image, is_abridged
from agentcore._types.controls import Interrupt
from agentcore.errors import JournalError

TaskKey = tuple[str, int | None]
"""A task's node, and its place among the Sends."""

_DELTA = CheckpointEntry._fields.index("delta")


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
        """A task's questions that have no answer, or one that the task has rejected."""
        if task in self.tasks and self.tasks[task].status == "done":
            return []
        asked = self.asked.get(task, ())
        return [each for each in asked if each.id not in self.answers or each.id in self.rejected]

    def all_open_questions(self) -> list[Interrupt]:
        return [question for task in self.tasks for question in self.open_questions(task)]


class StoredCheckpoint:
    """One stored checkpoint, with the records of the step after it. It decodes only what is asked for."""

    def __init__(self, reader: CheckpointReader, record: Record, notes: list[Record]) -> None:
        self.reader = reader
        self.record = record
        self.ordinal = record.checkpoint
        self.note_records = notes
        # A state may be thousands of deltas away, so those that are only passed read and keep no header.
        match first_items(record.body, _DELTA):
            # Walking up from a parent that is not earlier would never end.
            case [_, int(parent), _, _, _, bool(is_snapshot)] if 0 <= parent < self.ordinal:
                self.parent = parent
                self.is_snapshot = is_snapshot
            case _:
                raise malformed(record, reader.thread)
        self.children: list[StoredCheckpoint] = []
        """Those that the reader has passed on its way here."""

    @cached_property
    def header(self) -> CheckpointEntry:
        """The entry without its objects. It serves to walk the log, where those may be large or unknown."""
        fields = skim(self.record.body)
        if self.record.digest not in self.reader.storage._images:  # Those were made or checked here.
            well_formed(fields, self.record, self.reader.thread)
        return CheckpointEntry(*fields)

    @property
    def caller(self) -> ParentCall | None:
        return ParentCall(*self.header.caller) if self.header.caller else None

    @cached_property
    def entry(self) -> CheckpointEntry:
        return CheckpointEntry(*self._decode(self.record))

    @property
    def id(self) -> str:
        return self.reader.checkpoint_id(self.ordinal)

    @property
    def parents(self) -> dict[str, str]:
        """By namespace, the id of each graph's checkpoint above it, from the root down."""
        parents: dict[str, str] = (self.header.metadata or {}).get("parents", {})
        return parents

    @property
    def reentry(self) -> Reentry | None:
        """How it goes back into an older checkpoint's step, if it does."""
        match (self.header.metadata or {}).get(REENTRY_KEY):
            case None:
                return None
            case [int(), dict(), int()] as fields:
                return Reentry(*fields)
        raise malformed(self.record, self.reader.thread)

    @property
    def ids_from(self) -> int:
        """The ordinal that its tasks' ids derive from."""
        return reentry.ids_from if (reentry := self.reentry) else self.ordinal

    @cached_property
    def reentered_at(self) -> int:
        """The ordinal of the latest of its `versions` that has re-entered the step, or 0."""
        return next((version.ordinal for version in self.versions() if version.reentry), 0)

    @property
    def agenda(self) -> Agenda:
        """The work that it leaves to do, with its inputs and Sends whole."""
        agenda = Agenda(*self.header.agenda)
        if not (agenda.inputs or agenda.sends):  # The rest holds no objects.
            return agenda
        agenda = Agenda(*self.entry.agenda)
        if any(map(is_abridged, agenda.inputs)):
            image = self.base_image() if self.reader.namespace else self.image()
            agenda = agenda._replace(inputs=[image.expand(agenda.inputs[0], lenient=self.reader.is_lenient)])
        if any(is_abridged(send) for send, *_ in agenda.sends):
            expand = partial(self.image().expand, lenient=self.reader.is_lenient)
            agenda = agenda._replace(sends=[[expand(send), *rest] for send, *rest in agenda.sends])
        return agenda

    @cached_property
    def notes(self) -> StepNotes:
        """What the records of its step say."""
        notes = StepNotes()
        for record in self.note_records:
            if record.kind == entries.TASK:
                task = self._task_from(self._decode(record))
                notes.tasks[task.node, task.send_index] = task
                if task.status == "paused":
                    notes.asked[task.node, task.send_index] = task.detail
            elif record.kind == entries.COMMAND:
                notes.commands.append(Outcome(*self._decode(record)))
            elif record.kind == entries.ANSWER:
                question, answer, *_ = self._decode(record)
                notes.answers[question] = answer
                notes.rejected.discard(question)
            elif record.kind == entries.REJECTION:
                notes.rejected.update(self._decode(record))
            elif record.kind == entries.REFUSAL:
                for question in self._decode(record):
                    notes.rejected.add(question)
                    notes.answers.pop(question, None)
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

    def tasks_before(self, child: StoredCheckpoint) -> list[TaskEntry]:
        """The tasks of the step that has led from this checkpoint to that one."""
        tasks = dict(self.notes.tasks) if child.header.source == "loop" else {}
        if child.header.last_task:
            task = self._task_from(child.entry.last_task or ())
            tasks[task.node, task.send_index] = task
        return list(tasks.values())

    def effects(self) -> dict[str, list[EffectEntry]]:
        """By identity, all that is recorded of the effects of the step after it."""
        effects: dict[str, list[EffectEntry]] = {}
        for record in (*self.earlier_effects(), *self.note_records):
            if record.kind == entries.EFFECT:
                effect = EffectEntry(*self._decode(record))
                effects.setdefault(effect.identity, []).append(effect)
        return effects

    def model_calls(self) -> list[ModelCallEntry]:
        """The model calls of the step after it, also from before it was edited."""
        ordinals = {version.ordinal for version in self.versions()}
        return calls_of_steps(self.reader.storage, self.reader.thread, ordinals)

    def latest_effects(self) -> list[EffectEntry]:
        """Each of `effects` as it now stands."""
        return [history[-1] for history in self.effects().values()]

    def earlier_effects(self) -> list[Record]:
        """The effect records of the steps that edits of the head have replaced, and which still count."""
        _, *replaced = self.versions()
        records = (record for saved in reversed(replaced) for record in saved.note_records)
        return [record for record in records if record.kind == entries.EFFECT]

    def versions(self) -> Iterator[StoredCheckpoint]:
        """This checkpoint, and then those that it replaced by edits or forks of the head."""
        saved = self
        while saved.header.lineage == self.header.lineage:
            yield saved
            if saved.header.source not in ("update", "fork") or not saved.header.parent:
                return
            saved = self.reader.require(saved.header.parent)

    def has_agenda(self) -> bool:
        """Whether it was saved with work to do."""
        agenda = Agenda(*self.header.agenda)
        return bool(agenda.inputs or agenda.triggered or agenda.released or agenda.sends)

    def has_work(self) -> bool:
        """Whether it was saved with work to do, or a Command has given it some since."""
        return self.has_agenda() or any(command.targets for command in self.notes.commands)

    def image(self) -> Image:
        """Its state, encoded: from the cache, or from the deltas since a cached state or a snapshot."""
        chain: list[StoredCheckpoint] = []
        oldest = self
        while (start := self.reader.known_image(oldest)) is None:
            chain.append(oldest)
            if oldest.is_snapshot:
                break
            oldest = self.reader.require(oldest.parent)
        if start and not chain:
            return start
        cost = sum(len(saved.record.body) for saved in chain)
        deltas = ((saved.delta(), saved.base_image) for saved in reversed(chain))
        image = Image.replay(deltas, cost, start)
        self.reader.keep_image(self, image, made_from=oldest)
        return image

    def base_image(self) -> Image:
        """The state of a subgraph's caller, from which its input and its keys' first values differ."""
        if not (parents := self.parents):
            return Image()
        *_, namespace = parents
        ordinal = ordinal_of(parents[namespace])
        base = CheckpointReader(self.reader.storage, self.reader.thread, namespace, ordinal).require(ordinal)
        if len(base.parents) >= len(parents):
            raise malformed(self.record, self.reader.thread)  # Walking up from it might never end.
        return base.image()

    def delta(self) -> dict[str, Any]:
        """Its changes since the parent, or of a snapshot its whole state."""
        match skim(self.record.body)[_DELTA:]:
            case [dict(delta), *_]:
                return without_quotes(delta, self.record, self._records_of_parent)
        raise malformed(self.record, self.reader.thread)

    def _records_of_parent(self) -> list[Record]:
        parent = self.reader.require(self.parent)
        return [parent.record, *parent.note_records]

    def _task_from(self, fields: Sequence[Any]) -> TaskEntry:
        """A task's entry, with its abridged values whole again."""
        task = TaskEntry(*fields)
        if task.status != "done":
            return task
        image = cache(self.image)

        def expand(value: Any, key: object = None) -> Any:
            return image().expand(value, lenient=self.reader.is_lenient) if is_abridged(value) else value

        return task._replace(detail=Outcome(*task.detail).map_values(expand))

    def _decode(self, record: Record) -> Any:
        return well_formed(decode(record.body, lenient=self.reader.is_lenient), record, self.reader.thread)


class CheckpointReader:
    """A namespace's checkpoints, newest first. It reads only as far back as it is asked to."""

    def __init__(
        self,
        storage: Storage,
        thread: str,
        namespace: str,
        upto: int | None = None,
        *,
        lenient: bool = False,
        head: Head | None = None,
    ) -> None:
        """With `lenient`, an object whose class is not imported reads as a StoredObject.

        `head` is the thread's, if that is at hand. A finished run leaves its newest checkpoint there, and
        then the next run needs no scan. Nor does a new thread's.
        """
        self.is_lenient = lenient
        self.storage = storage
        self.thread = thread
        self.namespace = namespace
        self.is_at_head = upto is None and not namespace
        """Whether its newest checkpoint is the one that the thread's next run starts from."""
        info, last = head or (None, None)
        # Any other thread may have begun an effect, and only a scan notices that damage hides its record.
        is_finished = info is not None and info.status == "finished" and upto is None
        self._records: Iterator[Record]
        if head and info is None and last is None:
            self._records = iter(())
        elif is_finished and last and last.kind == entries.CHECKPOINT and last.namespace == namespace:
            self._records = _scan_from(last, storage, thread)
        else:
            self._records = storage.scan_records(thread, namespace, upto)
        self._read: list[StoredCheckpoint] = []
        self._by_ordinal: dict[int, StoredCheckpoint] = {}
        self._orphans: dict[int, list[StoredCheckpoint]] = {}

    def __iter__(self) -> Iterator[StoredCheckpoint]:
        index = 0
        while index < len(self._read) or self._read_next():
            yield self._read[index]
            index += 1

    def newest(self) -> StoredCheckpoint | None:
        return self._read[0] if self._read or self._read_next() else None

    def get(self, ordinal: int) -> StoredCheckpoint | None:
        while (not self._read or self._read[-1].ordinal > ordinal) and self._read_next():
            pass
        return self._by_ordinal.get(ordinal)

    def require(self, ordinal: int) -> StoredCheckpoint:
        if saved := self.get(ordinal):
            return saved
        raise JournalError(f"Thread {self.thread!r} has lost checkpoint {ordinal}. Restore it from a backup.")

    def find(self, checkpoint_id: str | None) -> StoredCheckpoint | None:
        """The checkpoint of that id, or with None the newest."""
        if checkpoint_id is None:
            return self.newest()
        saved = self.get(ordinal_of(checkpoint_id))
        return saved if saved and saved.id == checkpoint_id else None

    def checkpoint_id(self, ordinal: int) -> str:
        return checkpoint_id(self.thread, self.namespace, ordinal)

    def known_image(self, saved: StoredCheckpoint) -> Image | None:
        """A copy of a checkpoint's state, if that is at hand."""
        return self.storage._images.get(saved.record.digest)

    def keep_image(self, saved: StoredCheckpoint, image: Image, *, made_from: StoredCheckpoint) -> None:
        """Keep a state that was rebuilt, if it is likely to be needed again."""
        if self.is_at_head and saved is self.newest():
            _ = saved.header  # Checked now, since the cache vouches for it.
            self.storage._images.keep_if_large(
                self.thread, saved.record.digest, image, replacing=made_from.record.digest
            )

    def close(self) -> None:
        """Let go of the checkpoints. They refer back to it, and would wait for the garbage collector."""
        self._records = iter(())
        self._read.clear()
        self._by_ordinal.clear()
        self._orphans.clear()

    def _read_next(self) -> bool:
        """Read one more checkpoint, with its step. Returns False at the start of the namespace."""
        notes: list[Record] = []
        for record in self._records:
            if check(record, self.thread).kind != entries.CHECKPOINT:
                notes.append(record)
                continue
            saved = StoredCheckpoint(self, record, notes[::-1])
            saved.children = self._orphans.pop(saved.ordinal, [])
            self._orphans.setdefault(saved.parent, []).append(saved)
            self._read.append(saved)
            self._by_ordinal[saved.ordinal] = saved
            return True
        return False


def is_at_rest(storage: Storage, head: Head) -> bool:
    """Whether the head alone tells a thread's state: it is new, or finished with its state in the cache."""
    info, last = head
    if last is None:
        return info is None or (info.status == "finished" and not info.sequence)  # It is only listed.
    is_finished = info is not None and info.status == "finished" and info.sequence == last.sequence
    return (
        is_finished
        and last.kind == entries.CHECKPOINT
        and not last.namespace
        and last.digest in storage._images
    )


def is_edited(head: Head) -> bool:
    """Whether an edit or a fork made the last checkpoint of a thread that `is_at_rest`."""
    return head.last is not None and first_items(head.last.body, 1)[0] in ("update", "fork")


def values_at_rest(storage: Storage, head: Head) -> dict[str, Any] | None:
    """The stored keys of a thread that `is_at_rest`, or None for any other."""
    if not is_at_rest(storage, head):
        return None
    image = storage._images.get(head.last.digest) if head.last else Image()
    return image.values() if image else None


def _scan_from(newest: Record, storage: Storage, thread: str) -> Iterator[Record]:
    """A scan that starts with a record at hand, and asks the storage only if it is taken further."""
    yield newest
    for record in storage.scan_records(thread, newest.namespace, newest.checkpoint):
        if record.sequence < newest.sequence or record.checkpoint < newest.checkpoint:
            yield record


def session_head(reader: CheckpointReader, gap: Sequence[int] | None) -> StoredCheckpoint | None:
    """A session's newest checkpoint that the root's branch has not left behind. `gap` is its latest."""
    for saved in reader:
        made_at = saved.caller.root_checkpoint if saved.caller else None
        if made_at is None:
            return saved
        while gap and made_at < min(gap):
            forked_at = min(gap)
            gap = CheckpointReader(reader.storage, reader.thread, "", forked_at).require(forked_at).header.gap
        if not gap or made_at > max(gap) or (made_at == min(gap) and _outlives(saved, fork=max(gap) + 1)):
            return saved
    return None


def _outlives(saved: StoredCheckpoint, *, fork: int) -> bool:
    """Whether a fork of the root keeps a session's checkpoint, by re-entering the step that made it."""
    forked = CheckpointReader(saved.reader.storage, saved.reader.thread, "", fork).get(fork)
    reentry = forked.reentry if forked else None
    return reentry is not None and not reentry.undoes(saved.parents, saved.record.sequence)
