"""Writes one run's checkpoints and tasks to the journal."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal import entries
from agentcore._journal.codec import encode
from agentcore._journal.entries import Caller
from agentcore._journal.images import WORTH_SPLICING, Image
from agentcore._kernel import SOURCES, TASK_DONE, TASK_PAUSED, Task
from agentcore._runtime.settings import checkpoint_metadata
from agentcore.errors import UnstorableValueError

if TYPE_CHECKING:
    from agentcore._journal.history import Saved
    from agentcore._journal.log import Draft, Log
    from agentcore._runtime.run import Run


class Recorder:
    """Listens to the machine. Under "exit" durability it writes only when told to catch up."""

    on_step = on_start = None

    def __init__(
        self,
        run: Run,
        log: Log,
        durability: str,
        start: Saved | None = None,
        newest: int = 0,
        *,
        forks: bool = False,
    ) -> None:
        self._machine, self._blueprint, self._log = run.machine, run.graph._blueprint, log
        self._namespace, self._origin = run.namespace, run.origin
        self._ledger = None if run.caller else run.ledger
        self._is_eager, self._is_strict = durability != "exit", durability == "sync"
        self.metadata = checkpoint_metadata(run.settings)
        if not run.caller:
            log.metadata = dict(self.metadata)
        if parents := run.parent_checkpoints():
            self.metadata["parents"] = parents
        self.caller: Caller | None = None
        self.is_editing = False

        self.image = start.image() if start else Image()
        self.source = start.header.source if start else "loop"
        self.ordinal = self._saved_ordinal = start.ordinal if start else 0
        self.parent = start.header.parent if start else 0
        self._digest = self._first_digest = start.record.digest if start else b""
        self.gap = start.header.gap if start else None
        self._new_gap = [start.ordinal, newest] if start and (forks or start.ordinal != newest) else None
        self._unsaved_tasks: list[Any] = []
        self._is_sound = True

    def on_checkpoint(self, source: int) -> None:
        self.source, self.parent = SOURCES[source], self.ordinal
        position = self._machine.position()
        self.ordinal = position[0]
        tasks, self._unsaved_tasks = self._unsaved_tasks, []
        if self._is_eager:
            self._save(position, self._machine.written(), tasks[0] if tasks else None)
        if self.source == "update":  # It may carry finished tasks over.
            self.is_editing = False
            self.adopt_settled_tasks()
        elif self._ledger and self.source == "loop":
            self._ledger.end_step()

    def on_settle(self, task: Task) -> None:
        entry = self._entry(task)
        if entry is None or (self.is_editing and task.status != TASK_DONE):
            return
        # A step's only task is followed at once by the checkpoint, and travels in its record.
        travels = self.is_editing or (task.status == TASK_DONE and self._machine.step_size() == 1)
        if travels or not self._is_eager:
            if not self._is_eager and task.status == TASK_PAUSED:
                self._encode_task(entry)  # Refuse it now, while that can still fail the task.
            self._unsaved_tasks.append(entry)
        else:
            self._append([self._draft(entries.TASK, self._encode_task(entry))])

    def adopt_settled_tasks(self) -> None:
        """Take in the tasks that settled while nobody listened."""
        self._unsaved_tasks += filter(None, map(self._entry, self._machine.tasks()))

    def note(self, notes: Iterable[tuple[int, Sequence[Any]]], *, durable: bool = False) -> None:
        self._append([self._draft(kind, encode(list(fields))) for kind, fields in notes], durable)

    def catch_up(self) -> None:
        """Write the current checkpoint and its settled tasks, if they are not written yet."""
        with self._log.lock:
            position = self._machine.position()
            if position[0] > self._saved_ordinal and self._is_sound:
                self.ordinal = position[0]
                self._save(position, self._machine.read(self._blueprint.stored_view, False), None)
            tasks, self._unsaved_tasks = self._unsaved_tasks, []
            if tasks and self._is_sound and not self.is_editing:
                self._append([self._draft(entries.TASK, self._encode_task(task)) for task in tasks])

    def forget_tasks(self) -> None:
        """Their step could not commit. Recalling them would only bring the error back."""
        self._unsaved_tasks.clear()

    def close(self) -> None:
        self.catch_up()
        if self._is_sound and self._digest and (not self.caller or self.caller.revision):
            self._log.storage._images.put(self._digest, self.image, replacing=self._first_digest)

    def checkpoint_id(self, ordinal: int) -> str:
        return _kernel.checkpoint_id(self._origin, ordinal)

    def _save(self, position: tuple[int, int, bytes], values: dict[str, Any], task: Any) -> None:
        image, self._is_sound = self.image, False  # Until the record is in, the image is ahead of the log.
        try:
            last_task = task and self._shortened(task)
        except UnstorableValueError as error:
            raise _blame(error, task, ()) from None
        delta = image.update(values)
        is_snapshot = not self._saved_ordinal or image.needs_snapshot()
        if is_snapshot:
            delta, image.replay_cost = image.snapshot(), 0
        if self._new_gap:
            self.gap, self._new_gap = self._new_gap, None
        ordinal, step, lineage = position
        agenda = self._machine.agenda()
        fields = [  # Those of a CheckpointEntry.
            self.source,
            self._saved_ordinal,
            step,
            time.time_ns() // 1000,
            lineage,
            is_snapshot,
            delta,
            agenda,
            last_task,
            self.metadata or None,
            self.caller and [*self.caller],
            self.gap,
        ]
        try:
            body = encode(fields)
        except UnstorableValueError as error:
            raise _blame(error, task, agenda[2]) from None
        draft = (self._namespace, ordinal, entries.CHECKPOINT, body)
        self._digest = self._log.append((draft,), durable=self._is_strict)[0].digest
        image.replay_cost += len(body)
        self._saved_ordinal, self._is_sound = ordinal, True

    def _entry(self, task: Task) -> Any:
        """The fields of a TaskEntry. The start node and a stopped task get none: they simply run again."""
        detail: Any
        if task.status == TASK_DONE and task.node.action:
            status, detail = "done", self._machine.outcome_of(task)
        elif task.status == TASK_PAUSED:
            status, detail = "paused", list(task.signal.interrupts)
        elif task.status == _kernel.TASK_FAILED and isinstance(error := task.signal, Exception):
            status, detail = "failed", repr(error)
        else:
            return None
        planned = self._blueprint.nodes[task.origin]
        return [
            planned.name,
            task.send_index,
            status,
            detail,
            None if task.node is planned else task.node.name,
        ]

    def _shortened(self, entry: Any) -> Any:
        """A node often returns a key's old value with a little added, and only that should take room."""
        if entry[2] != "done" or self.image.size < WORTH_SPLICING:
            return entry
        writes, *rest = entry[3]
        return [*entry[:3], [[*map(self.image.shorten, writes)], *rest], entry[4]]

    def _encode_task(self, entry: Any) -> bytes:
        try:
            return encode(self._shortened(entry))
        except UnstorableValueError as error:
            raise _blame(error, entry, ()) from None

    def _draft(self, kind: int, body: bytes) -> Draft:
        return self._namespace, self.ordinal, kind, body

    def _append(self, drafts: list[Draft], durable: bool = False) -> None:
        if drafts:
            self._log.append(drafts, durable=durable or self._is_strict)


def _blame(error: UnstorableValueError, task: Sequence[Any] | None, inputs: Sequence[Any]) -> Exception:
    """Say which key, or else which part of the record, holds the value that was refused."""
    writes = [*task[3][0]] if task and task[2] == "done" else []
    writes += (pair for input in inputs if isinstance(input, dict) for pair in input.items())
    for key, value in writes:
        try:
            encode(value)
        except UnstorableValueError as refusal:
            return UnstorableValueError(f"Cannot save the key {key!r}: {refusal}")
    part = "the input" if inputs else f"what {task[0]!r} sent or asked" if task else "a Send"
    return UnstorableValueError(f"Cannot save {part}: {error}")
