"""What a step has left in the log between its two checkpoints: effects, model calls, answers and subgraphs.

Those records are in many namespaces, and nothing lists a step's. So they are read by their sequence numbers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore._journal.log import entries
from agentcore._journal.log.branches import SeekingReader
from agentcore._journal.log.entries import EffectEntry
from agentcore._journal.log.history import StoredCheckpoint
from agentcore._journal.log.model_calls import call_in
from agentcore._journal.log.records import Record, check
from agentcore._journal.log.shapes import well_formed
from agentcore._journal.values.codec import decode
from agentcore._types.controls import Interrupt
from agentcore.checkpoint._effects import RecordedEffect, summary_of
from agentcore.checkpoint._overview import is_being_written
from agentcore.checkpoint._usage import RecordedModelCall, as_recorded

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

NO_END = 1 << 32
"""Above every sequence number."""


@dataclass(frozen=True)
class RecordedQuestion:
    """Something that a task has asked, such as an approval."""

    interrupt: Interrupt
    is_answered: bool
    answer: Any
    answered_by: str | None = None
    """The `by` of the Command that brought the answer. A Decision and a Reconciled have their own."""


class JournalReader:
    """Reads one thread for one page of steps, with a reader of checkpoints for each namespace."""

    def __init__(self, storage: Storage, thread: str) -> None:
        self.storage = storage
        self.thread = thread
        self.root = SeekingReader(storage, thread, "")
        self._readers = {"": self.root}
        self._was_running = is_being_written(storage, thread)

    def reader_of(self, namespace: str) -> SeekingReader:
        if namespace not in self._readers:
            self._readers[namespace] = SeekingReader(self.storage, self.thread, namespace)
        return self._readers[namespace]

    @cached_property
    def is_running(self) -> bool:
        """Whether a run had the thread at any time that it was asked. One may begin or end meanwhile."""
        return bool(self._was_running or is_being_written(self.storage, self.thread))

    def decode(self, record: Record) -> Any:
        return well_formed(decode(record.body, lenient=True), record, self.thread)


class Span(NamedTuple):
    """The sequence numbers between which a step's records lie."""

    after: int
    before: int

    def has(self, record: Record) -> bool:
        return self.after < record.sequence < self.before


class StepRecords:
    """The records of a span, by what they belong to."""

    def __init__(self, journal: JournalReader, span: Span, records: Iterable[Record]) -> None:
        self.span = span
        self.reaches_end = False
        """Whether a run that has the thread would go on from its last record."""
        self._journal = journal
        self._effects: dict[str, list[tuple[Record, EffectEntry]]] = defaultdict(list)
        """By the invocation that each is in."""
        self._model_calls: dict[str, list[tuple[Record, RecordedModelCall]]] = defaultdict(list)
        self._answers: dict[str, list[tuple[Record, Any]]] = defaultdict(list)
        self._below: dict[str, list[StoredCheckpoint]] = defaultdict(list)
        """Subgraphs' checkpoints, by the id of each checkpoint above them."""
        self._namespaces: set[str] = set()
        for record in records:
            self._add(check(record, journal.thread))

    @classmethod
    def read(cls, journal: JournalReader, span: Span) -> StepRecords:
        is_empty = span.before - span.after <= 1
        return cls(journal, span, () if is_empty else journal.storage.read_between(journal.thread, *span))

    @classmethod
    def read_open(cls, journal: JournalReader, head: StoredCheckpoint) -> StepRecords:
        """Those after a branch's last checkpoint, until the thread went on with another branch."""
        last_own = max(record.sequence for record in (head.record, *head.note_records))

        def is_own(record: Record) -> bool:
            return bool(record.namespace) or record.kind != entries.CHECKPOINT or record.sequence < last_own

        span = Span(head.record.sequence, NO_END)
        recorded = cls(journal, span, takewhile(is_own, journal.storage.read_between(journal.thread, *span)))
        newest = journal.root.newest()
        recorded.reaches_end = newest is not None and newest.ordinal == head.ordinal
        return recorded

    def effects_in(
        self, invocation: str, span: Span, *, is_live: bool
    ) -> Iterator[tuple[str, RecordedEffect]]:
        """The effects of a task, each with its activation and followed by those inside it."""
        histories: dict[str, list[tuple[Record, EffectEntry]]] = defaultdict(list)
        for record, entry in self._effects.get(invocation, ()):
            if span.has(record):
                histories[entry.identity].append((record, entry))
        for identity, history in histories.items():
            last, _ = history[-1]
            unfinished = "running" if is_live and self._journal.is_running else "unknown"
            checkpoint_id = self._journal.root.checkpoint_id(last.checkpoint)
            effect = summary_of([entry for _, entry in history], unfinished, checkpoint_id)
            yield identity, replace(effect, model_calls=self.model_calls_in(effect.id, span))
            if effect.id and effect.id != invocation:
                yield from self.effects_in(effect.id, span, is_live=is_live)

    def invocations_with_effects(self, checkpoint: int) -> list[str]:
        """What has effects in the step after a checkpoint of the root."""
        return [
            invocation
            for invocation, found in self._effects.items()
            if any(record.checkpoint == checkpoint for record, _ in found)
        ]

    def model_calls_in(self, invocation: str, span: Span) -> tuple[RecordedModelCall, ...]:
        return tuple(call for record, call in self._model_calls.get(invocation, ()) if span.has(record))

    def model_calls_after(self, checkpoint: int) -> tuple[RecordedModelCall, ...]:
        """All that were made in the step after a checkpoint of the root, oldest first."""
        found = sorted(chain.from_iterable(self._model_calls.values()), key=lambda pair: pair[0].sequence)
        return tuple(call for record, call in found if record.checkpoint == checkpoint)

    def question(self, interrupt: Interrupt, span: Span) -> RecordedQuestion:
        answers = [pair for pair in self._answers.get(interrupt.id, ()) if span.has(pair[0])]
        if not answers or answers[-1][0].kind == entries.REFUSAL:
            return RecordedQuestion(interrupt, is_answered=False, answer=None)
        _, (answer, *name) = answers[-1]
        return RecordedQuestion(
            interrupt, is_answered=True, answer=answer, answered_by=next(iter(name), None)
        )

    def subgraph_heads(self, start: StoredCheckpoint, span: Span) -> list[StoredCheckpoint]:
        """The last checkpoint of each call of a subgraph that the step after `start` has made itself."""
        namespace = start.reader.namespace
        # An edit of a subgraph names the checkpoint that first planned the step, which `start` may re-enter.
        ids = dict.fromkeys((start.reader.checkpoint_id(start.ids_from), start.id))
        below = chain.from_iterable(self._below.get(id, ()) for id in ids)
        heads: dict[tuple[str, str], StoredCheckpoint] = {}
        for saved in sorted(below, key=lambda saved: saved.record.sequence):
            # A `@task` may stand between the two, but it has no checkpoints.
            between = takewhile(lambda above: above != namespace, reversed(saved.parents))
            if saved.caller and span.has(saved.record) and self._namespaces.isdisjoint(between):
                heads[saved.reader.namespace, saved.caller.call] = saved
        return list(heads.values())

    def _add(self, record: Record) -> None:
        journal = self._journal
        if record.kind == entries.EFFECT:
            entry = EffectEntry(*journal.decode(record))
            self._effects[entry.parent].append((record, entry))
        elif record.kind == entries.MODEL_CALL:
            call = call_in(record, journal.thread)
            self._model_calls[call.invocation].append((record, as_recorded(call)))
        elif record.kind == entries.ANSWER:
            question, *answer_and_name = journal.decode(record)
            self._answers[question].append((record, answer_and_name))
        elif record.kind == entries.REFUSAL:
            for question in journal.decode(record):
                self._answers[question].append((record, None))
        elif record.kind == entries.CHECKPOINT and record.namespace:
            saved = StoredCheckpoint(journal.reader_of(record.namespace), record, [])
            self._namespaces.add(record.namespace)
            for id in saved.parents.values():
                self._below[id].append(saved)
