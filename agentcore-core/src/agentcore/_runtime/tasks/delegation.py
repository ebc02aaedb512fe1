"""Effects that another system carries out, under a key of its own.

Whoever must find out what became of such an effect needs that key, and not ours. So it takes the place of
ours in the effect's entries, before the other system hears of the effect.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping

from agentcore._journal.log import entries
from agentcore._journal.log.entries import EffectEntry
from agentcore._kernel import Task
from agentcore._runtime.tasks.scope import call_chain, check_wanted, enclosing_of, scope_of

Withdrawers = Mapping[str, Callable[[str], bool]]
"""The `withdraw` of each tool that has one, by the tool's name."""


def delegate(task: Task, key: str) -> None:
    """Record that the unsafe effect which the task is in has this key at the other system."""
    check_wanted(task)
    history = task.run.ledger.effects.get(enclosing_of(task).activation)
    if history and history[-1].status == "started" and history[-1].idempotency_key != key:
        _record(task, history[-1]._replace(idempotency_key=key, is_delegated=True))


def withdraw_waiting_calls(task: Task, withdrawers: Withdrawers) -> None:
    """Take back each delegated call that waits in the root's task which this one is a part of."""
    root_task = scope_of(call_chain(task)[-1]).task_activation
    histories = list(task.run.ledger.effects.values())  # The step's other tasks add to them meanwhile.
    for entry in [history[-1] for history in histories if history and history[-1].task == root_task]:
        if (ended := after_withdrawal(entry, withdrawers)) is not entry:
            _record(task, ended)


def after_withdrawal(entry: EffectEntry, withdrawers: Withdrawers) -> EffectEntry:
    """Take back a delegated call that waits, and return the entry of one that never began.

    Any other entry is returned as it is, and so is that of a call which could not be taken back.
    """
    name, _, _ = entry.key.partition(":")
    if not (entry.is_delegated and entry.status == "paused" and name in withdrawers):
        return entry
    try:
        is_withdrawn = withdrawers[name](entry.idempotency_key)
    except Exception as error:  # The conversation must go on while the other system is down.
        logging.getLogger("agentcore").warning(
            "%s could not withdraw its request %s: %s.", name, entry.idempotency_key, type(error).__name__
        )
        return entry
    return entry._replace(status="failed", result=None) if is_withdrawn else entry


def was_taken_back(entry: EffectEntry) -> bool:
    """Whether the entry ends a delegated call that the other system never carried out."""
    return entry.is_delegated and entry.status == "failed" and not entry.result


def _record(task: Task, entry: EffectEntry) -> None:
    """Add an entry to its effect's history, and wait until the journal has it on the disk."""
    journal = task.run.root.journal
    if journal.log:
        journal.note(task, [(entries.EFFECT, entry)], durable=True)
        if written := journal.log.in_flight():
            written.result()
    task.run.ledger.history_of(entry.identity).append(entry)
