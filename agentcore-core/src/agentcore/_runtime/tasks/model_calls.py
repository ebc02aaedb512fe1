"""Puts every model call of a run on record: the model that answered, what it used, and what that cost."""

from __future__ import annotations

import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING

from agentcore._contract.estimates import request_tokens
from agentcore._contract.messages import NO_USAGE, Usage
from agentcore._contract.prices import listed_cost
from agentcore._journal.log import entries
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._kernel import Task
from agentcore._runtime.observing import invocation_id
from agentcore._runtime.tasks.scope import accounts_of, enclosing_of, scope_of
from agentcore.errors import JournalError, RunCancelled, ThreadBusyError

if TYPE_CHECKING:
    from agentcore._contract.model_calls import ModelCall
    from agentcore._contract.models import Model

_enclosing: ContextVar[CallMeter | None] = ContextVar("enclosing_meter", default=None)


def cost_of(task: Task, model: Model, usage: Usage) -> float | None:
    """What a call costs: by the nearest prices that an agent was given, or else by the listed ones."""
    for account in accounts_of(task):
        if prices := account.prices_for(model):
            return float(prices.cost(usage))
    return listed_cost(model, usage)


class CallMeter:
    """Counts one model call that a task makes, and records it once: at its end, or at the end of the run."""

    def __init__(self, task: Task, call: ModelCall) -> None:
        self._task = task
        self._call = call
        self._began = time.monotonic_ns()
        self._used_within: Usage | None = None
        """What other models have reported while this one was answering."""
        self._outer = _enclosing.get()
        _enclosing.set(self)
        task.run.ledger.open_meter(self)

    def close(self, error: BaseException | None) -> None:
        _enclosing.set(self._outer)  # A stream may end in another context, where a token would not fit.
        if self._task.run.ledger.take_meter(self):
            self._record("done" if error is None else "failed" if isinstance(error, Exception) else "stopped")

    def cut_off(self) -> None:
        """Record the call as far as it has come, since its run is closing."""
        self._record("stopped")

    def _record(self, status: str) -> None:
        task = self._task
        reported = self._call.usage
        if self._outer:
            self._outer._used_within = (self._outer._used_within or NO_USAGE) + (reported or NO_USAGE)
        if self._used_within is not None and reported in (None, self._used_within):
            return  # It only passes on the replies of other models, which are on record themselves.
        root = task.run.root
        if root.journal.is_replay or not root.is_open:
            return
        entry = self._entry(status, reported)
        root.ledger.add_model_call(entry)
        if root.journal.log:
            # The record of a model's effect comes next, so the two can share a write.
            holds = scope_of(task).request_digests is not None
            with suppress(RunCancelled, JournalError, ThreadBusyError):  # The next write meets it again.
                root.journal.note(task, [(entries.MODEL_CALL, entry)], holds=holds)
        elif accounts := accounts_of(task):
            accounts[-1].keep_without_thread(entry)

    def _entry(self, status: str, reported: Usage | None) -> ModelCallEntry:
        task = self._task
        model = self._call.model
        accounts = accounts_of(task)
        usage = self._estimated(status, reported)
        is_unbilled = status == "failed" and not usage.total_tokens
        return ModelCallEntry(
            microseconds=time.time_ns() // 1000,
            duration=(time.monotonic_ns() - self._began) // 1000,
            status=status,
            provider=model.provider,
            model=model.name or type(model).__name__,
            agent=accounts[0].agent_name if accounts else "",
            tokens=[int(count or 0) for count in usage.counts()],
            cost=0.0 if is_unbilled else self._cost(usage),
            is_estimate=not is_unbilled and usage is not reported,
            invocation=invocation_id(task) if task.run.root.journal.log else "",
            tasks=[account.task_activation for account in accounts],
            digests=list(scope_of(enclosing_of(task)).request_digests or ()),
        )

    def _cost(self, usage: Usage) -> float | None:
        """The call's cost. A fault in the program's prices must lose neither the reply nor its record."""
        model = self._call.model
        try:
            return cost_of(self._task, model, usage)
        except Exception:
            import logging

            logging.getLogger("agentcore").exception("The cost of a call to %s is unknown.", model.name)
            return None

    def _estimated(self, status: str, reported: Usage | None) -> Usage:
        """The reported usage, with an estimate of each count that the provider bills but has not given."""
        call = self._call
        usage = reported or NO_USAGE
        if status == "done":
            is_wanted = call.model.provider or any(each.has_limits for each in accounts_of(self._task))
            if reported or not is_wanted:
                return usage
        elif status == "failed" and not call.has_delivered:
            return usage
        if not usage.input_tokens:
            usage = replace(usage, input_tokens=request_tokens(call.model, call.request))
        if not usage.output_tokens and call.has_delivered:
            usage = replace(usage, output_tokens=call.count_delivered_tokens())
        return usage
