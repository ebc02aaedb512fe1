"""What a run shares with its subgraphs: the thread's log, and the answers and effects of the root's step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.entries import TASK, ActionTry, EffectEntry, TaskEntry
from agentcore._runtime.scope import lineage

if TYPE_CHECKING:
    from agentcore._controls import Interrupt
    from agentcore._journal.history import Saved
    from agentcore._journal.log import Log
    from agentcore._journal.records import Record
    from agentcore._kernel import Task
    from agentcore._runtime.effects import Effect
    from agentcore._runtime.run import Run


class Ledger:
    def __init__(self) -> None:
        self.log: Log | None = None
        """Without one, the ledger lasts for the run, which is enough for its retries."""
        self.salt = b""
        self.id_suffix = ""
        """Of the ids that this step gives to messages. See id_suffixes.py."""
        self.answers: dict[str, Any] = {}
        self.early_answers: list[Any] = []
        """An answer given at a breakpoint, for the first question that comes."""
        self.last_answers: dict[str, str] = {}
        """By task id, the answer that the task would reject by failing now."""
        self.effects: dict[str, list[EffectEntry]] = {}
        self.cut_off: dict[tuple[str, str, str], Effect] = {}
        """The effects that have lost their answer in this step, by their task, key and arguments."""
        self.unsaved_actions: dict[str, list[ActionTry]] = {}
        """Without a log, what the journal's index of actions would hold."""
        self._loaded: Sequence[Record] = ()
        self._lock = threading.Lock()
        self._asked: list[Interrupt] | None = None
        self.addressed: dict[str, str] = {}
        """By namespace, the checkpoints that the caller has asked to run from."""
        self.sessions_in_use: dict[str, object] = {}
        self.open_replayed: Callable[[Run], None] | None = None
        """In a replay, which performs no effect: what starts a subgraph."""

    def load(self, saved: Saved) -> None:
        """Take up the step after a checkpoint."""
        self.answers, self.effects = dict(saved.notes.answers), saved.effects()
        self._loaded, self._asked = saved.note_records, None

    def earlier_questions(self) -> list[Interrupt]:
        """All that earlier runs of this step have paused with, oldest first, whether answered or not."""
        from agentcore._journal.codec import decode

        with self._lock:  # A step's tasks all ask at once.
            if self._asked is None:
                # Each run records a task that still waits again, with the same bytes.
                bodies = dict.fromkeys(each.body for each in self._loaded if each.kind == TASK)
                tasks = [TaskEntry(*decode(body)) for body in bodies]
                self._asked = [asked for task in tasks if task.status == "paused" for asked in task.detail]
            return self._asked

    def end_step(self) -> None:
        if self.early_answers:
            import warnings

            self.early_answers.clear()
            warnings.warn(
                "The resume value was not used: the step that it resumed asked no question. "
                "Continue from a breakpoint with None.",
                stacklevel=2,
            )
        if self._loaded:
            self._loaded, self._asked = (), None
        if self.answers or self.effects:
            self.answers, self.last_answers, self.effects, self.cut_off = {}, {}, {}, {}

    def note(self, task: Task, notes: Iterable[tuple[int, Sequence[Any]]], *, durable: bool = False) -> None:
        """Record something that a task did, in the root's step."""
        if root := lineage(task)[-1].run.recorder:
            catch_up(task)
            root.note(notes, durable=durable)


def catch_up(task: Task) -> None:
    """Under "exit" durability, save the steps that a task belongs to."""
    if recorder := next(filter(None, (each.run.recorder for each in lineage(task))), None):
        recorder.catch_up()
