"""Which answers a task refuses when it raises ResumeError. Those are void, and their questions open again.

A task may refuse before it has come to the new answer, as when its caller is not the user for whom an earlier
question was answered. That answer must not wait for the right user's next call, and the earlier one stands.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from agentcore._journal.log import entries
from agentcore._journal.log.entries import TaskEntry
from agentcore._runtime.tasks.scope import call_chain

if TYPE_CHECKING:
    from agentcore._kernel import Task


class _Past(NamedTuple):
    """What earlier runs have recorded of a task of the root's step. It holds ids of questions."""

    asked: list[str]
    """Those with which it last paused."""
    accepted: set[str]
    """Those whose answers were there when it last ran, and were not turned down."""


def refused_answers(task: Task) -> list[str]:
    """The ids of the questions whose answers are void, now that the task has raised ResumeError."""
    ledger = task.run.ledger
    past = _past_of(task)
    refused = [ledger.last_answers[task.id]] if task.id in ledger.last_answers else []
    if task.run.place.caller is None:  # Only then have all the subgraphs had the chance to use theirs.
        refused += [each for each in past.asked if each in ledger.answers and each not in ledger.used_answers]
    return [each for each in refused if each not in past.accepted]


def still_asks(task: Task) -> bool:
    """Whether a question with which the task last paused would be open, if it raised ResumeError now."""
    ledger = task.run.ledger
    unsettled = set(ledger.last_answers.values())
    return any(each in unsettled or each not in ledger.used_answers for each in _past_of(task).asked)


def _past_of(task: Task) -> _Past:
    from agentcore._journal.values.codec import decode, skim

    root = call_chain(task)[-1]
    asked: list[str] = []
    answered: set[str] = set()
    accepted: set[str] = set()
    for record in task.run.ledger.earlier_records:
        if record.kind == entries.ANSWER:
            answered.add(skim(record.body)[0])
        elif record.kind in (entries.REJECTION, entries.REFUSAL):
            answered.difference_update(skim(record.body))
            accepted &= answered
        elif record.kind == entries.TASK:
            entry = TaskEntry(*skim(record.body))
            if (entry.node, entry.send_index) != (root.node.stored_name, root.send_index):
                continue
            accepted = set(answered)
            if entry.status == "paused":
                asked = [question.id for question in TaskEntry(*decode(record.body)).detail]
    return _Past(asked, accepted)
