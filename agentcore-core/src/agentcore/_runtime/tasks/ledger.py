"""What a run shares with its subgraphs: the step's answers, effects and model calls, and its sessions."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.log.entries import TASK, ActionTry, EffectEntry, ModelCallEntry, TaskEntry
from agentcore._runtime.tasks.metering import OpenMeter
from agentcore.errors import ThreadBusyError

if TYPE_CHECKING:
    from agentcore._journal.log.history import StoredCheckpoint
    from agentcore._journal.log.records import Record
    from agentcore._runtime.place import Place
    from agentcore._types.controls import Interrupt


class Ledger:
    """The memory of the root's step. It writes nothing: a journal fills it from the thread on a resume.

    Without a thread it lasts for the run, which is enough for retries.
    """

    def __init__(self) -> None:
        self.salt = b""
        """Tells the thread from an erased one of the same name."""
        self.id_suffix = ""
        """Of the ids that this step gives to messages. See ids.py."""
        self.answers: dict[str, Any] = {}
        self.early_answers: list[Any] = []
        """An answer given at a breakpoint, for the first question that comes."""
        self.last_answers: dict[str, str] = {}
        """By task id, the answer that the task would reject by failing now."""
        self.used_answers: set[str] = set()
        """The questions whose answers this run has handed to their tasks."""
        self.effects: dict[str, list[EffectEntry]] = {}
        self.has_acted = False
        """Whether an unsafe effect has begun, in this step or an earlier one of the run."""
        self.cut_off: dict[tuple[str, str, str], Callable[[], Interrupt | None]] = {}
        """The `question` of each effect that lost its answer in this step, by its task, key and arguments."""
        self.undelivered: dict[tuple[str, str, str], list[EffectEntry]] = {}
        """Likewise, the history of each that was done, but was cancelled before it gave its result."""
        self._intents: dict[str, Callable[[], None]] = {}
        """By identity, how to withdraw each effect that waits for its intent to be stored."""
        self._model_calls: dict[str, list[ModelCallEntry]] = {}
        """By the activation of each agent's task that they are a part of."""
        self._meters: dict[OpenMeter, bool] = {}
        """Those of the model calls that are under way."""
        self.unsaved_actions: dict[str, list[ActionTry]] = {}
        """Without a log, what the journal's index of actions would hold."""
        self.unsaved_results: dict[str, str] = {}
        """Without a log, the whole text of each result that was cut, by its id."""
        self.earlier_records: Sequence[Record] = ()
        """What earlier runs have recorded of this step."""
        self._lock = threading.Lock()
        self._asked: list[Interrupt] | None = None
        self.addressed: dict[str, str] = {}
        """By namespace, the checkpoints that subgraphs must go back to, the innermost last."""
        self.addressed_at: int | None = None
        """If an earlier run took those addresses, the sequence number of its record of them."""
        self.passed_before = 0
        """The breakpoints of the checkpoints before this record have been passed."""
        self._sessions_in_use: dict[str, object] = {}

    def set_salt(self, salt: bytes) -> None:
        self.salt = salt

    def set_id_suffix(self, id_suffix: str) -> None:
        self.id_suffix = id_suffix

    def address(self, addresses: Mapping[str, str]) -> None:
        self.addressed = dict(addresses)
        self.addressed_at = None

    def forget_address(self, namespace: str) -> None:
        del self.addressed[namespace]

    def add_answers(self, answers: Mapping[str, Any]) -> None:
        self.answers.update(answers)

    def forget_answers(self) -> None:
        self.answers.clear()

    def use_answer(self, task_id: str, question: str) -> Any:
        """The answer to a question. Until it is settled, the task rejects it by failing."""
        self.last_answers[task_id] = question
        self.used_answers.add(question)
        return self.answers[question]

    def return_answer(self, question: str) -> None:
        """Count an answer as unused, so that it is void if its task raises ResumeError."""
        self.used_answers.discard(question)

    def settle_answer(self, task_id: str) -> None:
        """Keep the task's last answer from being replaced, since an effect has acted on it."""
        self.last_answers.pop(task_id, None)

    def add_early_answers(self, answers: Iterable[Any]) -> None:
        self.early_answers.extend(answers)

    def take_early_answer(self) -> Any:
        """Remove and return an early answer. Raises IndexError if there is none left."""
        return self.early_answers.pop()

    def history_of(self, identity: str) -> list[EffectEntry]:
        """An effect's entries, oldest first. The effect adds its own to this list."""
        return self.effects.setdefault(identity, [])

    def mark_cut_off(self, signature: tuple[str, str, str], question: Callable[[], Interrupt | None]) -> None:
        self.cut_off[signature] = question

    def mark_undelivered(self, signature: tuple[str, str, str], history: list[EffectEntry]) -> None:
        self.undelivered[signature] = history

    def take_undelivered(self, signature: tuple[str, str, str]) -> list[EffectEntry] | None:
        return self.undelivered.pop(signature, None)

    def add_intent(self, identity: str, withdraw: Callable[[], None]) -> None:
        self._intents[identity] = withdraw

    def take_intent(self, identity: str) -> bool:
        """Whether the caller is the one to start or to withdraw the effect. Only one ever is."""
        return self._intents.pop(identity, None) is not None

    def withdraw_intents(self) -> None:
        """Record that the effects which still wait for their intents have not happened, and never will."""
        for identity, withdraw in self._intents.copy().items():
            if self.take_intent(identity):
                withdraw()

    def open_meter(self, meter: OpenMeter) -> None:
        self._meters[meter] = True

    def take_meter(self, meter: OpenMeter) -> bool:
        """Whether the caller is the one to record the call. Only one ever is."""
        return self._meters.pop(meter, False)

    def cut_off_model_calls(self) -> None:
        """Record the calls that are still under way. A provider bills them too."""
        for meter in reversed(self._meters.copy()):  # A model that another has called ends first.
            if self.take_meter(meter):
                meter.cut_off()

    def add_model_call(self, call: ModelCallEntry) -> None:
        for activation in call.tasks:
            self._model_calls.setdefault(activation, []).append(call)

    def model_calls_of(self, activation: str) -> Sequence[ModelCallEntry]:
        """The calls that an agent's task has made in this step, in any run, with those of inner agents."""
        return self._model_calls.get(activation, ())

    def add_action_try(self, action: str, tried: ActionTry) -> None:
        self.unsaved_actions.setdefault(action, []).append(tried)

    def add_whole_result(self, id: str, text: str) -> None:
        self.unsaved_results[id] = text

    def claim_session(self, place: Place, claimant: object) -> None:
        """Become the only user of the place's session, if it has one. Raises ThreadBusyError."""
        if place.is_session and self._sessions_in_use.setdefault(place.namespace, claimant) is not claimant:
            raise ThreadBusyError(
                f"Two tasks use the subgraph session {place.namespace!r} at once. Add the subgraph as a "
                "node, whose tasks then take turns, or give each task a session of its own."
            )

    def release_session(self, place: Place, claimant: object) -> None:
        if self._sessions_in_use.get(place.namespace) is claimant:
            del self._sessions_in_use[place.namespace]

    def take_early_answers(self) -> list[Any]:
        """Remove and return all early answers, for a worker to use."""
        answers = self.early_answers
        self.early_answers = []
        return answers

    def load(self, saved: StoredCheckpoint, passed_before: int = 0) -> None:
        """Take up the step after a checkpoint."""
        self.passed_before = passed_before
        self.answers = dict(saved.notes.answers)
        self.effects = saved.effects()
        self.earlier_records = saved.note_records
        if reentry := saved.reentry:
            self.addressed = dict(reentry.addresses)
            self.addressed_at = saved.record.sequence
        self._model_calls = {}
        for call in saved.model_calls():
            self.add_model_call(call)
        self._asked = None

    def earlier_questions(self) -> list[Interrupt]:
        """All that earlier runs of this step have paused with, oldest first, whether answered or not."""
        from agentcore._journal.values.codec import decode

        with self._lock:  # A step's tasks all ask at once.
            if self._asked is None:
                # Each run records a task that still waits again, with the same bytes.
                bodies = dict.fromkeys(each.body for each in self.earlier_records if each.kind == TASK)
                tasks = [TaskEntry(*decode(body)) for body in bodies]
                self._asked = [asked for task in tasks if task.status == "paused" for asked in task.detail]
            return self._asked

    def end_step(self) -> None:
        """Forget the step that has just been committed."""
        if self.early_answers:
            import warnings

            self.early_answers.clear()
            warnings.warn(
                "The resume value was not used: the step that it resumed asked no question. "
                "Continue from a breakpoint with None.",
                stacklevel=2,
            )
        if self.addressed:
            self.addressed = {}
        if self.earlier_records:
            self.earlier_records = ()
            self._asked = None
        if self._model_calls:
            self._model_calls = {}
        if self.answers or self.effects:
            self.answers = {}
            self.last_answers = {}
            self.used_answers = set()
            self.effects = {}
            self.cut_off = {}
            self.undelivered = {}
