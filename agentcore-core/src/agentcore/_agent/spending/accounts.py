"""A turn's account: what its state says it had spent, and the model calls on record for the current step.

A call is recorded only when a provider is really asked, and a step adds its calls to the state once, as it
commits. So a resume, a retry or an approval counts nothing twice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentcore._agent.conversation.extras import COST
from agentcore._agent.spending.budgets import Budget
from agentcore._agent.spending.totals import (
    Spending,
    Spent,
    spending_after,
    spending_of,
    stored_spending,
    total_of,
    unread_results,
)
from agentcore._agent.turn.state import Turn
from agentcore._contract.messages import Message
from agentcore._contract.models import Model
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._kernel import Task
from agentcore._runtime.tasks.scope import scope_of


class TaskAccount:
    """The account as one task of an agent sees it. All model calls inside the task are charged to it."""

    def __init__(self, task: Task, turn: Turn, agent_name: str) -> None:
        # It keeps no reference to the task, whose scope refers to it.
        self._ledger = task.run.ledger
        self._is_root = task.run.place.caller is None
        self.turn = turn
        self.budget: Budget = turn.group.first.budget
        self.agent_name = agent_name
        self.task_activation: str = task.activation
        scope_of(task).charge_to(self)

    def keep_without_thread(self, call: ModelCallEntry) -> None:
        if self._is_root and self.turn.threadless_usage:
            self.turn.threadless_usage.keep(call)

    @property
    def calls(self) -> Sequence[ModelCallEntry]:
        """The task's model calls, with those of earlier attempts and of inner agents."""
        return self._ledger.model_calls_of(self.task_activation)

    def turn_spending(self, task: Task) -> Spending:
        """What the whole turn has spent by now. `task` is the account's own, or a branch of it."""
        run = task.run
        state: dict[str, Any] = run.read_state()
        spending = spending_after(state.get("agent_spent", {}), unread_results(state["messages"]))
        siblings = (self._ledger.model_calls_of(each.activation) for each in run.machine.tasks())
        return spending.plus(total_of([call for calls in siblings for call in calls]))


class StepAccount(TaskAccount):
    """The account in a step of the model, which also counts steps and repairs, and stores the totals."""

    _has_charged_messages = False

    def __init__(
        self, task: Task, turn: Turn, agent_name: str, stored: Spent | None, message_id: str | None
    ) -> None:
        """Start from what is `stored`, if that is of the turn whose user's message has this id."""
        super().__init__(task, turn, agent_name)
        if not stored or stored.get("question") != message_id:
            stored = {}
        self._message_id = message_id
        self._before = stored_spending(stored)
        self.steps = stored.get("steps", 0)
        self.repairs = stored.get("repairs", 0)

    def turn_spending(self, task: Task) -> Spending:
        if self.steps and not self._has_charged_messages:  # A summary comes before the results are read.
            return super().turn_spending(task)
        return self._spending()

    def spent(self) -> Spent:
        """The totals, for the state."""
        usage, cost = self._spending()
        spent: Spent = {
            "steps": self.steps,
            "repairs": self.repairs,
            "usage": usage,
            "question": self._message_id,
        }
        if cost is not None:
            spent["cost"] = cost
        return spent

    def charge_message(self, model: Model, message: Message) -> None:
        """Add what a message says was spent on it. If it says nothing of the cost, the model's prices do."""
        usage, cost = spending_of(message)
        if COST not in message.extra and message.usage and (prices := self.budget.prices_for(model)):
            cost = prices.cost(usage)
        self._before = self._before.plus(Spending(usage, cost))
        self._has_charged_messages = True

    def count_step(self) -> None:
        self.steps += 1

    def count_repair(self) -> bool:
        """Count one more repair, and return whether the budget allows it."""
        self.repairs += 1
        return self.repairs <= self.budget.repairs

    def reset_repairs(self) -> None:
        self.repairs = 0

    def _spending(self) -> Spending:
        return self._before.plus(total_of(self.calls))
