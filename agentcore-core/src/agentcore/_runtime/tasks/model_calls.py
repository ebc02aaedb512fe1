"""Puts every model call of a run on record: the model that answered, what it used, and what that cost."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING

from agentcore._concurrency.os_threads import in_thread
from agentcore._contract.estimates import request_tokens
from agentcore._contract.messages import NO_USAGE, Usage
from agentcore._contract.prices import is_list_loaded, listed_cost, load_list, may_be_listed
from agentcore._journal.log import entries
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._kernel import Task
from agentcore._runtime.observing import invocation_id
from agentcore._runtime.tasks.scope import Account, scope_of
from agentcore.errors import JournalError, RunCancelled, ThreadBusyError

if TYPE_CHECKING:
    from agentcore._contract.model_calls import ModelCall
    from agentcore._contract.models import Model

_enclosing: ContextVar[CallMeter | None] = ContextVar("enclosing_meter", default=None)


def cost_of(accounts: Sequence[Account], model: Model, usage: Usage, answered_by: str = "") -> float | None:
    """What a call costs: by the nearest prices that an agent was given, or else by the listed ones."""
    for account in accounts:
        if prices := account.budget.prices_for(model):
            return float(prices.cost(usage))
    return listed_cost(model, usage, answered_by)


def make_meter(task: Task | None, accounts: Sequence[Account], call: ModelCall) -> CallMeter:
    """The meter of a call. `accounts` are those of the agents that it is made for, innermost first."""
    return TaskMeter(task, accounts, call) if task else CallMeter(accounts, call)


class CallMeter:
    """Counts one model call, and gives its entry to the outermost account."""

    _invocation = ""
    _digests: Sequence[str] = ()
    _used_within: Usage | None = None
    """What other models have reported while this one was answering."""

    def __init__(self, accounts: Sequence[Account], call: ModelCall) -> None:
        self._accounts = accounts
        self._call = call
        self._outer = _enclosing.get()
        _enclosing.set(self)

    async def prepare(self) -> None:
        if not is_list_loaded() and may_be_listed(self._call.model):
            await in_thread(load_list)

    def close(self, error: BaseException | None) -> None:
        _enclosing.set(self._outer)  # A stream may end in another context, where a token would not fit.
        if not self._take():
            return
        if error is None:
            self._record("done")
        else:
            self._record("failed" if isinstance(error, Exception) else "stopped")

    def _take(self) -> bool:
        """Whether the call is still to be recorded."""
        return True

    def _record(self, status: str) -> None:
        reported = self._call.usage
        if self._outer:
            self._outer._add_within(reported or NO_USAGE)
        if not self._is_wrapper(status, reported):
            self._keep(self._entry(status, reported))

    def _keep(self, entry: ModelCallEntry) -> None:
        if self._accounts:
            self._accounts[-1].keep_without_thread(entry)

    def _is_wrapper(self, status: str, reported: Usage | None) -> bool:
        """Whether it has only passed on the replies of other models, which are on record themselves.

        The reader of a stream may call other models meanwhile too, but the stream does not report theirs.
        """
        if self._used_within is None:
            return False
        return (reported or NO_USAGE) == self._used_within or (reported is None and status == "done")

    def _add_within(self, usage: Usage) -> None:
        self._used_within = (self._used_within or NO_USAGE) + usage

    def _entry(self, status: str, reported: Usage | None) -> ModelCallEntry:
        model = self._call.model
        accounts = self._accounts
        usage = reported if reported and status == "done" else self._estimated(status, reported)
        is_unbilled = status == "failed" and not usage.total_tokens
        return ModelCallEntry(
            microseconds=time.time_ns() // 1000,
            duration=(time.monotonic_ns() - self._call.began) // 1000,
            status=status,
            provider=model.provider,
            model=self._call.answered_by or model.name or type(model).__name__,
            agent=accounts[0].agent_name if accounts else "",
            tokens=[int(count or 0) for count in usage.counts()],  # An adapter may pass on a null.
            cost=0.0 if is_unbilled else self._cost(usage),
            is_estimate=not is_unbilled and usage is not reported,
            invocation=self._invocation,
            tasks=[account.task_activation for account in accounts],
            digests=list(self._digests),
        )

    def _cost(self, usage: Usage) -> float | None:
        """The call's cost. A fault in the program's prices must lose neither the reply nor its record."""
        model = self._call.model
        try:
            return cost_of(self._accounts, model, usage, self._call.answered_by)
        except Exception:
            import logging

            logging.getLogger("agentcore").exception("The cost of a call to %s is unknown.", model.name)
            return None

    def _estimated(self, status: str, reported: Usage | None) -> Usage:
        """The reported usage, with an estimate of each count that the provider bills but has not given."""
        call = self._call
        usage = reported or NO_USAGE
        if status == "failed" and not call.has_delivered:
            return usage
        # An estimate reads the whole conversation, which is wasted on a model that nobody pays for.
        is_paid_for = call.model.provider or any(each.budget.needs_estimates for each in self._accounts)
        if status == "done" and not is_paid_for:
            return usage
        if not usage.input_tokens:
            usage = replace(usage, input_tokens=request_tokens(call.model, call.request))
        if not usage.output_tokens and call.has_delivered:
            usage = replace(usage, output_tokens=call.count_delivered_tokens())
        return usage


class TaskMeter(CallMeter):
    """The meter of a task's call. It records that once: at its end, or at the end of the run."""

    def __init__(self, task: Task, accounts: Sequence[Account], call: ModelCall) -> None:
        super().__init__(accounts, call)
        self._task = task
        self._root = root = task.run.root
        self._ledger = root.ledger
        if root.journal.log:
            self._invocation = invocation_id(task)
            self._digests = scope_of(task).request_digests
        self._ledger.open_meter(self)

    def cut_off(self) -> None:
        """Record the call as far as it has come, since its run is closing."""
        self._record("stopped")

    def _take(self) -> bool:
        return self._ledger.take_meter(self)

    def _keep(self, entry: ModelCallEntry) -> None:
        journal = self._root.journal
        if journal.is_replay or not self._root.is_open:
            return
        self._ledger.add_model_call(entry)
        if journal.log is None:
            super()._keep(entry)
            return
        # An agent's request is an effect, whose record comes next and can share the write.
        holds = bool(self._digests)
        with suppress(RunCancelled, JournalError, ThreadBusyError):  # The next write meets it again.
            journal.note(self._task, [(entries.MODEL_CALL, entry)], holds=holds)
