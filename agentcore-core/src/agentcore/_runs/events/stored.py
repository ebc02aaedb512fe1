"""Reads what a run has done from its thread's journal. All of this blocks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agentcore._journal.log.entries import Outcome, TaskEntry
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.values.keys import ROOT
from agentcore._runs.events.feed import NumberedStep
from agentcore._runs.events.types import Step
from agentcore._runs.records import Run
from agentcore._runtime.executable import Executable
from agentcore._runtime.recording.restoring import recall
from agentcore._runtime.streams.reporter import INTERRUPT
from agentcore._runtime.threads.inspection import Address
from agentcore._types.controls import Interrupt
from agentcore.constants import START

RUN_LABEL = "run_id"
"""The key of a run's id in the metadata of its checkpoints, and of its thread until the next run."""

_CLOCK_SLACK_SECONDS = 60


def new_messages(before: Any, after: Any) -> Sequence[Any]:
    """The messages that one state has, and the one before it has not."""
    old = _messages_in(before)
    new = _messages_in(after)
    if not old or (len(new) >= len(old) and new[len(old) - 1] is old[-1]):  # It has only grown.
        return new[len(old) :]
    known = set(map(_id_of, old))
    if None in known:  # Without ids, only a list that has grown tells.
        return new[len(old) :]
    return [message for message in new if _id_of(message) not in known]


def _messages_in(values: Any) -> Sequence[Any]:
    messages = values.get("messages") if isinstance(values, Mapping) else None
    return messages if isinstance(messages, list) else ()


def _id_of(message: Any) -> object:
    found = message.get("id") if isinstance(message, dict) else getattr(message, "id", None)
    return found if isinstance(found, str) else None


class StoredRun:
    """A run's part of its thread."""

    def __init__(self, graph: Executable, run: Run, last_checkpoint: int | None = None) -> None:
        """`last_checkpoint` is an ended run's."""
        self._graph = graph
        self._run = run
        self._last_checkpoint = last_checkpoint
        self._address = Address(graph, {"configurable": {"thread_id": run.thread}})

    def checkpoints(self, after: int = 0) -> list[StoredCheckpoint]:
        """The run's checkpoints after that ordinal, oldest first.

        Those that name no run count if they follow one of its own: an agent closes open calls in such.
        """
        if self._run.started_at is None:
            return []
        earliest = (self._run.started_at - _CLOCK_SLACK_SECONDS) * 1e6
        found: list[StoredCheckpoint] = []
        own_count = 0
        for saved in self._reader():
            run_id = (saved.header.metadata or {}).get(RUN_LABEL)
            is_another_runs = run_id not in (None, self._run.id)
            if is_another_runs and not own_count and self._last_checkpoint is None:
                found.clear()  # The run has ended since its status was read, and the thread has gone on.
                continue
            if is_another_runs or saved.header.microseconds < earliest:
                break
            if saved.ordinal <= after:
                own_count = len(found)
                break
            found.append(saved)
            if run_id:
                own_count = len(found)
        return found[:own_count][::-1]

    def steps(self, after: int) -> Iterator[NumberedStep]:
        """The run's steps after the checkpoint of that ordinal."""
        values: dict[int, Any] = {}
        for saved in self.checkpoints(after):
            if saved.header.source == "input":
                continue
            parent = saved.reader.get(saved.header.parent) if saved.header.parent else None
            before = parent and (values.get(parent.ordinal) or self._values(parent))
            values = {saved.ordinal: self._values(saved)}
            step = Step(
                checkpoint_id=saved.id,
                values=values[saved.ordinal],
                updates=self._updates(parent, saved) if parent else [],
                messages=new_messages(before, values[saved.ordinal]) if parent else [],
            )
            yield NumberedStep(saved.ordinal, step)

    def result(self) -> tuple[Any, tuple[Interrupt, ...]] | None:
        """What `invoke` would have returned, and the run's questions. None if the thread has lost that."""
        saved = self._reader().newest()
        if saved is None:
            return None
        machine = self._address.load(saved)
        questions: tuple[Interrupt, ...] = ()
        newest = self._address.reader().newest()
        if newest and newest.ordinal == saved.ordinal:
            questions = tuple(saved.notes.all_open_questions())
            recall(machine, saved, self._graph._blueprint)
            with suppress(Exception):  # Writes that cannot commit must not hide the rest.
                machine.read(0, True)
        elif self._run.status == "paused":
            questions = tuple(question for asked in saved.notes.asked.values() for question in asked)
        output = None if questions and self._graph._is_function else machine.output(True)
        if questions:
            output = {**(output if isinstance(output, dict) else {}), INTERRUPT: list(questions)}
        return output, questions

    def _reader(self) -> CheckpointReader:
        return CheckpointReader(self._address.saver, self._run.thread, "", self._last_checkpoint)

    def _values(self, saved: StoredCheckpoint) -> Any:
        blueprint = self._graph._blueprint
        values = self._address.load(saved).read(blueprint.state_view, False)
        return blueprint.unwrap(blueprint.state_view, values)

    def _updates(self, parent: StoredCheckpoint, saved: StoredCheckpoint) -> list[tuple[str, Any]]:
        tasks = parent.tasks_before(saved)
        return [self._update(task) for task in tasks if task.status == "done" and task.node != START]

    def _update(self, task: TaskEntry) -> tuple[str, Any]:
        writes: Any = self._graph._blueprint.public(Outcome(*task.detail).writes)
        update = dict(writes)
        return task.node, update.get(ROOT, update or None)
