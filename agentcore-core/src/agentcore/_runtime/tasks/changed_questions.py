"""Keeps an answer from going to a question whose value has changed since it was asked.

A changed question gets a new id, which derives from its last one. So the first id is that of a plain
`interrupt()`, and the questions that a step has paused with lead from there to the current one.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from agentcore._journal.log import entries
from agentcore._journal.log.entries import EffectEntry
from agentcore._journal.values.codec import skim
from agentcore._runtime.observing import invocation_id
from agentcore._runtime.tasks.ids import derive_id, fingerprint
from agentcore._runtime.tasks.scope import call_chain, enclosing_of, scope_of
from agentcore._types.controls import Interrupt

if TYPE_CHECKING:
    from agentcore._journal.log.records import Record
    from agentcore._kernel import Task

_OBSERVATIONS = ("now", "random")
"""The keys of the runtime's own effects, which act on nothing."""


def current_id(task: Task, question: str, value: object, schema: dict[str, Any] | None) -> str:
    """The id under which the task asks `value` now, in the place where it first asked `question`."""
    ledger = task.run.ledger
    earlier = ledger.earlier_questions()
    asked = {each.id for each in earlier}
    while _next_id(question) in asked:
        question = _next_id(question)
    if task.run.journal.is_replay:  # A replay takes the answer that the run took.
        return question
    shown = {fingerprint(each.value) for each in earlier if each.id == question}
    if shown <= {fingerprint(value)}:
        return question
    if question in ledger.answers and _was_acted_on(task, question):
        scope_of(task).defer_question(Interrupt(value, _next_id(question), response_schema=schema))
        return question
    return _next_id(question)


def _next_id(question: str) -> str:
    return derive_id(question, "changed")


def _was_acted_on(task: Task, question: str) -> bool:
    """Whether the task has had an effect since it got the answer."""
    ledger = task.run.ledger
    before_answer = takewhile(lambda record: not _is_answer(record, question), ledger.earlier_records)
    is_retry = any(each.attempt > 1 for each in call_chain(task))
    # In a first attempt, what this run has added came ahead of the question.
    identities = set(ledger.effects) if is_retry else _effects_among(ledger.earlier_records)
    histories = (ledger.effects.get(identity) for identity in identities - _effects_among(before_answer))
    return any(_is_act_of(task, history[-1]) for history in histories if history)


def _is_answer(record: Record, question: str) -> bool:
    return record.kind == entries.ANSWER and skim(record.body)[0] == question


def _effects_among(records: Iterable[Record]) -> set[str]:
    return {EffectEntry(*skim(each.body)).identity for each in records if each.kind == entries.EFFECT}


def _is_act_of(task: Task, effect: EffectEntry) -> bool:
    if effect.status not in ("started", "done") or effect.key in _OBSERVATIONS:
        return False
    # An effect names the root's task that it is under, also from inside a subgraph.
    return effect.parent == invocation_id(task) or effect.task == enclosing_of(task).activation
