"""Writes one run's checkpoints and tasks to the journal."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.descriptions import address
from agentcore._journal.log.entries import Agenda, ParentCall
from agentcore._journal.log.ids import checkpoint_id
from agentcore._journal.log.labels import INPUT_RUN_KEY, checkpoint_metadata
from agentcore._journal.log.quotes import with_quotes
from agentcore._journal.log.reentries import REENTRY_KEY, Reentry
from agentcore._journal.log.resumptions import STOPS_KEY
from agentcore._journal.values.codec import encode, encode_snapshot
from agentcore._journal.values.deltas import LARGE
from agentcore._journal.values.images import Image
from agentcore._kernel import SOURCES, TASK_DONE, TASK_PAUSED, Machine, Task
from agentcore._runtime.recording.notes import note_drafts
from agentcore._runtime.recording.proof import NOTHING_COMMITTED, Prover
from agentcore._runtime.recording.task_entries import TaskEntries, TaskFields, abridged, unstorable
from agentcore._runtime.run_keys import saved_controls, saved_outcome, saved_state
from agentcore._runtime.tasks.ids import suffix_for
from agentcore._runtime.tasks.scope import call_chain
from agentcore.errors import JournalError, UnstorableValueError

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore._journal.log.records import Record
    from agentcore._journal.log.writer import Draft, Log
    from agentcore._runtime.blueprint import Blueprint
    from agentcore._runtime.place import Place
    from agentcore._runtime.tasks.ledger import Ledger

# A step saves a list of an Agenda's fields, since making the named tuple would slow it down.
_INPUTS = Agenda._fields.index("inputs")
_SENDS = Agenda._fields.index("sends")
_UNSAVED = "The checkpoint could not be saved."


class Recorder:
    """Listens to a machine, and turns its checkpoints and tasks into records.

    Under "exit" durability it writes only when told to catch up.
    """

    def __init__(
        self,
        place: Place,
        blueprint: Blueprint,
        ledger: Ledger,
        machine: Machine,
        log: Log,
        durability: str,
        *,
        start: StoredCheckpoint | None,
        gap: Sequence[int] | None,
        revision: int,
        metadata: Mapping[str, Any],
        is_awaited: bool,
    ) -> None:
        """Only a RunJournal makes one.

        `start` is the checkpoint that the run goes on from, and `gap` the steps that it leaves behind if that
        is not the head. `revision` counts a session's calls, and `metadata` is added to each checkpoint's.
        With `is_awaited`, the run's driver waits for the log between steps.
        """
        self._machine = machine
        self._blueprint = blueprint
        self._log = log
        self._namespace = place.namespace
        self._ledger = None if place.caller else ledger
        self._is_eager = durability != "exit"
        self._is_strict = durability == "sync"
        self._must_flush = log.is_awaited and not is_awaited
        """A blocking subgraph of an async run has no driver that waits for the log."""
        self.metadata = checkpoint_metadata(place.settings)
        self.caller: ParentCall | None = None
        if place.caller:
            self.metadata["parents"] = place.parent_checkpoints()
            self.caller = ParentCall(place.call_id, call_chain(place.caller)[-1].ordinal, revision)
        else:
            log.add_metadata(self.metadata)
            if run_id := place.settings["configurable"].get("run_id"):
                self.metadata[INPUT_RUN_KEY] = str(run_id)
        self.metadata.update(metadata)
        self._is_editing = False
        self._fork_commands: Sequence[Any] = ()
        """The Outcome of the Command that a fork was given, if any."""

        self.image = start.image() if start else Image()
        recorders_above = [task.run.journal.recorder for task in call_chain(place.caller)]
        self._above = next(filter(None, recorders_above), None)
        self._run_keys: frozenset[str] = blueprint.run_keys
        if self._above and self._above._run_keys:  # They come in with its input, whether it has them or not.
            self._run_keys |= self._above._run_keys - blueprint.key_ids.keys()
        self._tasks = TaskEntries(machine, blueprint, self._run_keys)
        parent = recorders_above[0] if recorders_above else None
        self._base = parent.image if parent and parent._is_eager else None
        self._salt = b""
        id_suffix = ""
        if not place.namespace:
            self._salt = (start and start.header.salt) or ledger.salt or os.urandom(12)
            ledger.set_salt(self._salt)
            id_suffix = suffix_for(place.thread_id, b"" if place.is_anonymous else self._salt)
            ledger.set_id_suffix(id_suffix if start is None or start.header.has_id_suffix else "")
        # A subgraph needs no proof, since what it did reaches the root as a write.
        proof = None
        if not place.namespace:
            proof = start.header.proof if start else NOTHING_COMMITTED
        self.prover = Prover(id_suffix, blueprint.run_keys, proof)
        self._proof: bytes | None = None
        """As of the current checkpoint."""
        self.source = start.header.source if start else "loop"
        self.ordinal = self._saved_ordinal = start.ordinal if start else 0
        self.parent = start.header.parent if start else 0
        self._digest = self._first_digest = start.record.digest if start else b""
        self.gap = start.header.gap if start else None
        self._new_gap = gap
        self._unsaved_opening: list[Any] | None = None
        self._unsaved_tasks: list[TaskFields] = []
        self._start_task: TaskFields | None = None
        """Where the start node has led in this step. It has no record, since it is never recalled."""
        self._quotable = [start.record, *start.note_records] if start else []
        """The last checkpoint's record, and those of its step from which a delta may quote."""
        self._ended_below: list[Recorder] = []
        """Of the step's subgraphs that have ended unsaved. They matter only if the step does not commit."""
        self._failure: str | None = None
        """Why the last checkpoint was not saved, or None if it was."""
        self._machine.listen(self)
        if not place.namespace:
            self._machine.listen(self.prover)

    def begin_edit(self, edited: StoredCheckpoint | None) -> None:
        """The coming step is an edit, whose checkpoint has the same callers as the one that it edits."""
        self._is_editing = True
        if edited:
            self.caller = edited.caller
            if edited.parents:
                self.metadata["parents"] = edited.parents

    def begin_fork(self, commands: Sequence[Any]) -> None:
        """The coming checkpoint is a fork, which was given these Outcomes of a Command."""
        self._fork_commands = [saved_outcome(command, self._run_keys) for command in commands]

    def reenter(self, reentry: Reentry, notes: Iterable[tuple[int, Sequence[Any]]] = ()) -> None:
        """Have the machine re-enter its step, and save that fork under any durability, with its notes."""
        self.metadata[REENTRY_KEY] = list(reentry)
        self._machine.reenter()
        self.write_pending()
        del self.metadata[REENTRY_KEY]
        self.note(notes)

    def mark_stop(self) -> None:
        """The run will stop at a breakpoint of the coming checkpoint."""
        self.metadata[STOPS_KEY] = True

    def on_checkpoint(self, source: int) -> None:
        """Save the checkpoint that the machine has just made."""
        self.source = SOURCES[source]
        self.parent = self.ordinal
        self._proof = self.prover.digest
        position = self._machine.position()
        self.ordinal, _, _ = position
        if self._ledger and self.source in ("input", "loop"):  # An edit or a fork goes on with the old step.
            self._ledger.set_id_suffix(self.prover.id_suffix)
        if self._new_gap:
            self.gap = self._new_gap
            self._new_gap = None
        tasks = self._unsaved_tasks
        self._unsaved_tasks = []
        self._ended_below = []
        if self._is_eager:
            self._save(position, self._machine.written(), tasks)
            if self._must_flush:
                self._log.flush()
        elif self.source != "loop" and not self._namespace:
            self._keep_opening()
        if self.source in ("update", "fork"):  # It may carry finished tasks over.
            self._is_editing = False
            self.adopt_settled_tasks(are_given=True)
        elif self._ledger and self.source == "loop":
            self._ledger.end_step()

    def on_settle(self, task: Task) -> None:
        """Save how a task has ended, or keep that for the coming checkpoint's record."""
        entry = self._tasks.entry_of(task, task.scope is not None and task.scope.is_given)
        if entry is None:
            if task.status == TASK_DONE and self._is_eager:
                self._start_task = self._tasks.entry_of_start(task)
            return
        if self._is_editing and task.status != TASK_DONE:
            return
        if self._is_editing or (task.status == TASK_DONE and self._machine.step_size() == 1):
            # A step's only task is followed at once by the checkpoint, and travels in its record.
            self._unsaved_tasks.append(entry)
        elif self._is_eager:
            # A stream tells of a question while the task's siblings still run.
            self._append([self._task_draft(entry)], task.status == TASK_PAUSED and not self._namespace)
            if self._must_flush:
                self._log.flush()
        else:
            self._task_draft(entry)  # A value is refused now, while that can still fail just this task.
            self._unsaved_tasks.append(entry)

    def adopt_settled_tasks(self, *, are_given: bool = False) -> None:
        """Take in the tasks that settled while nobody listened."""
        settled = (self._tasks.entry_of(task, are_given) for task in self._machine.tasks())
        self._unsaved_tasks += filter(None, settled)

    def note(
        self, notes: Iterable[tuple[int, Sequence[Any]]], *, durable: bool = False, holds: bool = False
    ) -> None:
        """Add records to the current step. Each note is a record's kind and its fields.

        With `holds`, they may wait for the record that ends the task, if that is written at once.
        """
        if self._failure:  # Nothing would find the note again.
            raise JournalError(f"{self._failure} So nothing can be recorded in this step.")
        drafts: list[Draft] = []
        for kind, fields in notes:
            drafts += note_drafts(kind, fields, self._namespace, self.ordinal, self._run_keys)
            # A lost rejection would let the call wait again, and a lost refusal would let its answer stand.
            durable |= kind in (entries.ANSWER, entries.REFUSAL)
        self._append(drafts, durable, holds=holds and self._is_eager)

    def write_pending(self) -> None:
        """Write what is not written yet: the checkpoint and its settled tasks, after those of the callers.

        After a crash, a subgraph that was saved without its caller would take a new call for its last.
        """
        if self._above and not self._is_eager:
            self._above.write_pending()
        self._write_unsaved()

    def _write_unsaved(self) -> None:
        with self._log.lock:
            position = self._machine.position()
            ordinal, _, _ = position
            if ordinal > self._saved_ordinal and not self._failure and not self._is_editing:
                self.ordinal = ordinal
                self._save(position, self._machine.read(self._blueprint.stored_view, False), [])
            tasks = self._unsaved_tasks
            self._unsaved_tasks = []
            if tasks and not self._failure and not self._is_editing:
                self._append(list(map(self._task_draft, tasks)))
            while self._ended_below:
                self._ended_below.pop()._write_unsaved()

    def forget_lone_task(self) -> None:
        """Drop the result of a step's only task, which could not commit. It would fail again if recalled."""
        if self._machine.step_size() == 1:
            self._unsaved_tasks.clear()

    def close(self, *, has_ended: bool) -> None:
        """Write what is left, unless the thread has been let go."""
        if not self._log.is_open:
            return
        is_lasting = self.caller is None or self.caller.revision > 0
        if has_ended and self._above and not (self._is_eager or is_lasting):
            self._above._ended_below.append(self)
            return
        self.write_pending()
        if not self._failure and self._digest and is_lasting:
            self._log.storage._images.put(
                self._log.thread, self._digest, self.image, replacing=self._first_digest
            )

    def config_at(self, ordinal: int) -> dict[str, Any]:
        """The config that names one of the run's checkpoints."""
        thread = self._log.thread
        id = checkpoint_id(thread, self._namespace, ordinal)
        return address(thread, self._namespace, id, self.metadata.get("parents", {}))

    def _keep_opening(self) -> None:
        """Keep the run's input or command for a replay, since its own checkpoint will not be saved."""
        inputs = Agenda(*self._agenda()).inputs if self.source == "input" else self._fork_commands
        try:
            self._unsaved_opening = [self.source, *map(encode, inputs)]
        except UnstorableValueError as error:
            self._failure = _UNSAVED
            raise unstorable(error, None, inputs) from None

    def _save(
        self, position: tuple[int, int, bytes], values: dict[str, Any], tasks: list[TaskFields]
    ) -> None:
        """Write a checkpoint: the changed `values`, the agenda, and the `tasks` that travel with it."""
        image = self.image
        self._failure = _UNSAVED
        ordinal, step, lineage_digest = position
        agenda = self._agenda()
        inputs = agenda[_INPUTS]
        sends = agenda[_SENDS]
        task = tasks[0] if tasks else None
        try:
            last_task = task and abridged(task, image)
            other_tasks = [abridged(each, image) for each in tasks[1:]] if len(tasks) > 1 else None
        except UnstorableValueError as error:
            raise unstorable(error, task, ()) from None
        if self._start_task:
            other_tasks = [self._start_task, *(other_tasks or ())]
            self._start_task = None
        delta = image.update(saved_state(values, self._run_keys), self._base)
        if (step_keys := self._blueprint.step_keys) and image.has_any(step_keys):
            delta |= image.remove(step_keys - self._machine.read(self._blueprint.stored_view, False).keys())
        is_snapshot = not self._saved_ordinal or image.needs_snapshot()
        if is_snapshot:
            delta = image.snapshot()
            image.restart_chain()
        try:
            if inputs:
                known = self._base or (Image() if self._namespace else image)
                agenda[_INPUTS] = [known.abridge(inputs[0])]
            if sends:
                agenda[_SENDS] = [[image.abridge(send), *rest] for send, *rest in sends]
            fields = [  # The fields of a CheckpointEntry.
                self.source,
                self._saved_ordinal,
                step,
                time.time_ns() // 1000,
                lineage_digest,
                is_snapshot,
                delta,
                agenda,
                last_task,
                self.metadata or None,
                self.caller and list(self.caller),
                self.gap,
                self._proof,
                self._unsaved_opening,
                self._salt,
                False,  # is_pruned
                bool(self._ledger and self._ledger.id_suffix),
                other_tasks,
            ]
            body = encode_snapshot(fields) if is_snapshot and self._saved_ordinal else encode(fields)
        except UnstorableValueError as error:
            raise unstorable(error, task, inputs) from None
        if len(body) >= LARGE:
            body = with_quotes(body, fields, self._namespace, self._quotable)
        draft = (self._namespace, ordinal, entries.CHECKPOINT, body)
        try:
            [record] = self._log.append((draft,), durable=self._is_strict, holds=self._can_hold_checkpoint())
        except JournalError as error:
            self._failure = str(error) or _UNSAVED
            raise
        self._digest = record.digest
        self._quotable = []
        self._keep_quotable(record)
        image.extend_chain(len(body))
        self._saved_ordinal = ordinal
        self._unsaved_opening = None
        self._failure = None

    def _agenda(self) -> list[Any]:
        """The fields of the machine's Agenda, as they are saved."""
        agenda = self._machine.agenda()
        if run_keys := self._run_keys:
            inputs = [saved_state(each, run_keys) for each in agenda[_INPUTS]]
            agenda[_INPUTS] = saved_controls(inputs, run_keys)
            agenda[_SENDS] = saved_controls(agenda[_SENDS], run_keys)
        return agenda

    def _task_draft(self, task: TaskFields) -> Draft:
        try:
            return self._namespace, self.ordinal, entries.TASK, encode(abridged(task, self.image))
        except UnstorableValueError as error:
            raise unstorable(error, task, ()) from None

    def _append(self, drafts: list[Draft], durable: bool = False, *, holds: bool = False) -> None:
        if drafts:
            for record in self._log.append(drafts, durable=durable or self._is_strict, holds=holds):
                self._keep_quotable(record)

    def _keep_quotable(self, record: Record) -> None:
        """A quote names its record by digest, so only a record whose digest is final can be quoted."""
        if len(record.body) >= LARGE and self._log.has_final_digests:
            self._quotable.append(record)

    def _can_hold_checkpoint(self) -> bool:
        """Whether another write is sure to follow this checkpoint before any of the program's code runs."""
        if self._namespace:
            return False
        if self.source == "input":
            return self._blueprint.starts_plainly
        return not self._machine.step_size()  # The run is over, and its status comes next.
