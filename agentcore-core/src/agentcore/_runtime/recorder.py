"""Writes one run's checkpoints and tasks to the journal."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal import entries
from agentcore._journal.actions import effect_drafts
from agentcore._journal.codec import encode
from agentcore._journal.entries import Agenda, Caller, EffectEntry, Outcome, TaskEntry
from agentcore._journal.ids import checkpoint_id
from agentcore._journal.images import WORTH_SPLICING, Image
from agentcore._kernel import SOURCES, TASK_DONE, TASK_FAILED, TASK_PAUSED, Task
from agentcore._runtime.id_suffixes import suffix_for
from agentcore._runtime.proof import NOTHING_COMMITTED, Prover, refusal
from agentcore._runtime.scope import lineage
from agentcore._runtime.settings import checkpoint_metadata
from agentcore.errors import JournalError, UnstorableValueError

if TYPE_CHECKING:
    from agentcore._journal.history import Saved
    from agentcore._journal.log import Draft, Log
    from agentcore._runtime.run import Run

_Fields = list[Any]
"""Those of a TaskEntry, as they are stored."""
_UNSAVED = "The checkpoint could not be saved."


class Recorder:
    """Listens to the machine. Under "exit" durability it writes only when told to catch up."""

    def __init__(
        self,
        run: Run,
        log: Log,
        durability: str,
        start: Saved | None = None,
        gap: Sequence[int] | None = None,
    ) -> None:
        """`gap` is the steps that the run leaves behind, if it does not go on from the head."""
        self._machine, self._blueprint, self._log = run.machine, run.graph._blueprint, log
        self._namespace = run.place.namespace
        self._ledger = None if run.place.caller else run.ledger
        self._is_eager, self._is_strict = durability != "exit", durability == "sync"
        self.metadata = checkpoint_metadata(run.place.settings)
        if not run.place.caller:
            log.metadata = {**log.metadata, **self.metadata}
        if parents := run.place.parent_checkpoints():
            self.metadata["parents"] = parents
        self.caller: Caller | None = None
        self.is_editing = False
        self.fork_commands: Sequence[Any] = ()
        """The Outcome of the Command that a fork was given, if any."""

        self.image = start.image() if start else Image()
        recorders_above = [task.run.recorder for task in lineage(run.place.caller)]
        self._above = next(filter(None, recorders_above), None)
        parent = recorders_above[0] if recorders_above else None
        self._base = parent.image if parent and parent._is_eager else None
        self._salt, id_suffix = b"", ""
        if not run.place.namespace:
            self._salt = run.ledger.salt = (start and start.header.salt) or os.urandom(12)
            id_suffix = suffix_for(run.place.thread_id, b"" if run.place.is_anonymous else self._salt)
            run.ledger.id_suffix = id_suffix if start is None or start.header.has_id_suffix else ""
        # A subgraph needs no proof, since what it did reaches the root as a write.
        proof = None if run.place.namespace else start.header.proof if start else NOTHING_COMMITTED
        self.prover = Prover(id_suffix, proof)
        self._proof: bytes | None = None
        """As of the current checkpoint."""
        self.source = start.header.source if start else "loop"
        self.ordinal = self._saved_ordinal = start.ordinal if start else 0
        self.parent = start.header.parent if start else 0
        self._digest = self._first_digest = start.record.digest if start else b""
        self.gap = start.header.gap if start else None
        self._new_gap = gap
        self._unsaved_opening: list[Any] | None = None
        self._unsaved_tasks: list[_Fields] = []
        self._ended_below: list[Recorder] = []
        """Of the step's subgraphs that have ended unsaved. They matter only if the step does not commit."""
        self._failure: str | None = None
        """Why the image is ahead of the log, while it is."""
        self._machine.listen(self)
        if not run.place.namespace:
            self._machine.listen(self.prover)

    def on_checkpoint(self, source: int) -> None:
        self.source, self.parent, self._proof = SOURCES[source], self.ordinal, self.prover.digest
        position = self._machine.position()
        self.ordinal = position[0]
        if self._ledger and self.source in ("input", "loop"):  # An edit or a fork goes on with the old step.
            self._ledger.id_suffix = self.prover.id_suffix
        if self._new_gap:
            self.gap, self._new_gap = self._new_gap, None
        tasks, self._unsaved_tasks, self._ended_below = self._unsaved_tasks, [], []
        if self._is_eager:
            self._save(position, self._machine.written(), tasks[0] if tasks else None)
        elif self.source != "loop" and not self._namespace:
            self._keep_opening()
        if self.source in ("update", "fork"):  # It may carry finished tasks over.
            self.is_editing = False
            self.adopt_settled_tasks(are_given=True)
        elif self._ledger and self.source == "loop":
            self._ledger.end_step()

    def on_settle(self, task: Task) -> None:
        entry = self._entry_of(task, task.scope is not None and task.scope.is_given)
        if entry is None or (self.is_editing and task.status != TASK_DONE):
            return
        if self.is_editing or (task.status == TASK_DONE and self._machine.step_size() == 1):
            # A step's only task is followed at once by the checkpoint, and travels in its record.
            self._unsaved_tasks.append(entry)
        elif self._is_eager:
            # A stream tells of a question while the task's siblings still run.
            self._append([self._task_draft(entry)], task.status == TASK_PAUSED and not self._namespace)
        else:
            self._task_draft(entry)  # A value is refused now, while that can still fail just this task.
            self._unsaved_tasks.append(entry)

    def adopt_settled_tasks(self, *, are_given: bool = False) -> None:
        """Take in the tasks that settled while nobody listened."""
        settled = (self._entry_of(task, are_given) for task in self._machine.tasks())
        self._unsaved_tasks += filter(None, settled)

    def _entry_of(self, task: Task, is_given: bool) -> _Fields | None:
        fields = self._machine.entry_of(task, is_given)
        if fields is None or task.status != TASK_FAILED:
            return fields
        from agentcore.network import hide_url_secrets

        entry = TaskEntry(*fields)
        return [*entry._replace(detail=hide_url_secrets(entry.detail))]

    def note(self, notes: Iterable[tuple[int, Sequence[Any]]], *, durable: bool = False) -> None:
        if self._failure:  # Nothing would find the note again.
            raise JournalError(f"{self._failure} So nothing can be recorded in this step.")
        drafts: list[Draft] = []
        for kind, fields in notes:
            if isinstance(fields, EffectEntry):
                drafts += effect_drafts(fields, self.ordinal)
            else:
                drafts.append((self._namespace, self.ordinal, kind, encode([*fields])))
            durable |= kind == entries.ANSWER  # A rejection that is lost would let the call wait again.
        self._append(drafts, durable)

    def catch_up(self) -> None:
        """Write what is not written yet: the checkpoint and its settled tasks, after those of the callers.

        After a crash, a subgraph that was saved without its caller would take a new call for its last.
        """
        if self._above and not self._is_eager:
            self._above.catch_up()
        self._write_unsaved()

    def _write_unsaved(self) -> None:
        with self._log.lock:
            position = self._machine.position()
            if position[0] > self._saved_ordinal and not self._failure and not self.is_editing:
                self.ordinal = position[0]
                self._save(position, self._machine.read(self._blueprint.stored_view, False), None)
            tasks, self._unsaved_tasks = self._unsaved_tasks, []
            if tasks and not self._failure and not self.is_editing:
                self._append([*map(self._task_draft, tasks)])
            while self._ended_below:
                self._ended_below.pop()._write_unsaved()

    def forget_lone_task(self) -> None:
        """Its step could not commit. Recalling it would only bring the error back."""
        if self._machine.step_size() == 1:
            self._unsaved_tasks.clear()

    def close(self, *, has_ended: bool) -> None:
        is_lasting = not self.caller or self.caller.revision
        if has_ended and self._above and not (self._is_eager or is_lasting):
            self._above._ended_below.append(self)
            return
        self.catch_up()
        if not self._failure and self._digest and is_lasting:
            self._log.storage._images.put(self._digest, self.image, replacing=self._first_digest)

    def checkpoint_id(self, ordinal: int) -> str:
        return checkpoint_id(self._log.thread, self._namespace, ordinal)

    def _keep_opening(self) -> None:
        """A replay needs the input or the command, though its checkpoint will not be saved."""
        inputs = Agenda(*self._machine.agenda()).inputs if self.source == "input" else self.fork_commands
        try:
            self._unsaved_opening = [self.source, *map(encode, inputs)]
        except UnstorableValueError as error:
            self._failure = _UNSAVED
            raise _refusal(error, None, inputs) from None

    def _save(self, position: tuple[int, int, bytes], values: dict[str, Any], task: _Fields | None) -> None:
        image, self._failure = self.image, _UNSAVED
        ordinal, step, line = position
        agenda = self._machine.agenda()
        inputs, sends = agenda[2], agenda[3]
        try:
            last_task = task and self._abridged(task)
        except UnstorableValueError as error:
            raise _refusal(error, task, ()) from None
        delta = image.update(values, self._base)
        if is_snapshot := not self._saved_ordinal or image.needs_snapshot():
            delta, image.replay_cost = image.snapshot(), 0
        try:
            if inputs:
                agenda[2] = [(self._base or (Image() if self._namespace else image)).abridge(inputs[0])]
            if sends:
                agenda[3] = [[image.abridge(send), *rest] for send, *rest in sends]
            body = encode(
                [  # The fields of a CheckpointEntry.
                    self.source,
                    self._saved_ordinal,
                    step,
                    time.time_ns() // 1000,
                    line,
                    is_snapshot,
                    delta,
                    agenda,
                    last_task,
                    self.metadata or None,
                    self.caller and [*self.caller],
                    self.gap,
                    self._proof,
                    self._unsaved_opening,
                    self._salt,
                    False,
                    bool(self._ledger and self._ledger.id_suffix),
                ]
            )
        except UnstorableValueError as error:
            raise _refusal(error, task, inputs) from None
        draft = (self._namespace, ordinal, entries.CHECKPOINT, body)
        try:
            self._digest = self._log.append((draft,), durable=self._is_strict)[0].digest
        except JournalError as error:
            self._failure = str(error) or _UNSAVED
            raise
        image.replay_cost += len(body)
        self._saved_ordinal, self._unsaved_opening, self._failure = ordinal, None, None

    def _abridged(self, fields: _Fields) -> _Fields:
        if self.image.size < WORTH_SPLICING or (task := TaskEntry(*fields)).status != "done":
            return fields
        return [*fields[:3], Outcome(*task.detail).map_values(self.image.abridge), *fields[4:]]

    def _task_draft(self, task: _Fields) -> Draft:
        try:
            return self._namespace, self.ordinal, entries.TASK, encode(self._abridged(task))
        except UnstorableValueError as error:
            raise _refusal(error, task, ()) from None

    def _append(self, drafts: list[Draft], durable: bool = False) -> None:
        if drafts:
            self._log.append(drafts, durable=durable or self._is_strict)


def _refusal(error: UnstorableValueError, fields: _Fields | None, inputs: Sequence[Any]) -> Exception:
    task = TaskEntry(*fields) if fields else None
    writes = [*Outcome(*task.detail).writes] if task and task.status == "done" else []
    writes += (pair for input in inputs if isinstance(input, dict) for pair in input.items())
    part = "the input" if inputs else f"what {task.node!r} sent or asked" if task else "a Send"
    return refusal(writes, part, error)
