"""The check before each model call: against the turn's budget, those of the agents above, and the user's."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import NamedTuple

from agentcore._agent.modes import Mode
from agentcore._agent.spending.accounts import StepAccount, TaskAccount
from agentcore._agent.spending.budgets import Budget, BudgetError, UserBudget, UserBudgetError
from agentcore._agent.spending.reservations import Reservation
from agentcore._agent.spending.totals import Spending
from agentcore._agent.spending.user_spending import DayTotal, read_days
from agentcore._contract.errors import SettingError
from agentcore._contract.estimates import request_tokens
from agentcore._contract.fallbacks import members_of
from agentcore._contract.messages import Usage
from agentcore._contract.models import Model
from agentcore._contract.prices import has_price_list, is_list_loaded, load_list, may_be_listed
from agentcore._contract.requests import ModelRequest
from agentcore._journal.log.storage import Storage
from agentcore._kernel import Task
from agentcore._runtime.tasks.model_calls import cost_of
from agentcore._runtime.tasks.scope import accounts_of, attempt_scope_of, call_chain

_SAFE_MAX_TOKENS = 16_384
"""Providers refuse a `max_tokens` above their model's own limit, so a larger allowance is not sent."""
_RESERVED_REPLY_TOKENS = 500
"""What a user's other turns expect of a reply that is under way. Its cap would leave them nothing."""


class _Limit(NamedTuple):
    """A budget, and what has been spent of it."""

    budget: Budget | UserBudget
    spending: Spending
    is_outer: bool = False


def check_steps(account: StepAccount) -> None:
    """Raise BudgetError if the turn is out of steps or out of time."""
    if account.steps >= account.budget.steps:
        raise BudgetError(
            f"The model was called {account.steps} times in a row without an answer. "
            "Send another message, use a stronger model, or raise the budget's steps.",
            "steps",
        )
    deadline = account.turn.deadline
    if deadline is not None and time.monotonic() >= deadline:
        raise out_of_time(account.budget)


def out_of_time(budget: Budget) -> BudgetError:
    """The error for a turn that has passed its deadline, which may be that of the agent above it."""
    allowed = "time" if budget.seconds is None else f"{budget.seconds:g} s"
    return BudgetError(f"The turn took more than its {allowed}.", "seconds")


class Admission:
    """Admits one model call. Close it once the call has ended, whether or not it was admitted."""

    def __init__(self, mode: Mode, task: Task) -> None:
        self._mode = mode
        self._task = task
        self._reservation: Reservation | None = None

    async def admit(self, model: Model, request: ModelRequest) -> ModelRequest:
        """The request, with its reply capped to what every budget has left. Raises if one has nothing."""
        task = self._task
        limited = [
            (each, account)
            for each in call_chain(task)
            if isinstance(account := attempt_scope_of(each).account, TaskAccount)
            and account.budget.has_limits
        ]
        if not limited:
            return request
        if not is_list_loaded() and any(map(may_be_listed, members_of(model))):
            await self._mode.call(load_list)
        input_tokens = request_tokens(model, request)
        limits = []
        for each, account in limited:
            if account.budget.tokens or account.budget.cost:
                limits.append(_Limit(account.budget, account.turn_spending(each), is_outer=each is not task))
            if account.budget.per_user is not None and not account.turn.rehearsal:
                limits += await self._limits_of_user(account, model, input_tokens)
        allowed = min((_allowance(task, limit, model, input_tokens) for limit in limits), default=math.inf)
        usual = request.max_tokens or min(_usual_max_tokens(each, input_tokens) for each in members_of(model))
        return replace(request, max_tokens=int(allowed)) if allowed < usual else request

    async def settle(self) -> None:
        """Wait until other turns can read the call's record, if they go by its reservation until then."""
        if self._reservation:
            await self._store_calls()

    def close(self) -> None:
        if self._reservation:
            self._reservation.close()

    async def _limits_of_user(self, account: TaskAccount, model: Model, input_tokens: int) -> list[_Limit]:
        user = account.turn.user
        if user is None:
            raise SettingError("This agent has a budget for each user, so the call needs one. Pass user=.")
        budgets = account.budget.for_user(user)
        if not budgets:
            return []
        storage = await self._store_calls()
        if self._reservation is None:
            expected = Usage(input_tokens, _RESERVED_REPLY_TOKENS)
            cost = cost_of(accounts_of(self._task), members_of(model)[0], expected)
            self._reservation = Reservation.open(storage, user, Spending(expected, cost))
        # Before the records are read, so that a call which ends meanwhile is in one or the other.
        under_way = self._reservation.earlier_ones()
        return await _user_limits(self._mode, storage, user, budgets, under_way)

    async def _store_calls(self) -> Storage:
        """Wait until the run's calls so far are stored, and return where."""
        journal = self._task.run.root.journal
        if journal.log:
            await self._mode.flush(journal.log)
            return journal.log.storage
        outermost = attempt_scope_of(call_chain(self._task)[-1]).account
        if isinstance(outermost, TaskAccount) and (threadless := outermost.turn.threadless_usage):
            await threadless.wait(self._mode)
            return threadless.storage
        raise SettingError(
            "A budget for each user is read from a checkpointer. Give the outermost agent one."
        )


async def check_user_has_room(mode: Mode, storage: Storage, user: str, budget: Budget) -> None:
    """Raise UserBudgetError if the user has spent all of a budget."""
    budgets = budget.for_user(user)
    for limit in await _user_limits(mode, storage, user, budgets, ()) if budgets else ():
        if limit.budget.tokens and limit.spending.usage.total_tokens >= limit.budget.tokens:
            raise _used_up(limit, "tokens")
        if limit.budget.cost and (limit.spending.cost or 0) >= limit.budget.cost:
            raise _used_up(limit, "cost")


async def _user_limits(
    mode: Mode, storage: Storage, user: str, budgets: Sequence[UserBudget], under_way: Sequence[Spending]
) -> list[_Limit]:
    """The user's budgets, each with what is on record for its period and what is under way."""
    starts = [_start_of(budget.per) for budget in budgets]
    days = await mode.use_storage(storage, read_days, storage, user, min(starts))
    reserved = [DayTotal(each.usage.total_tokens, each.cost or 0) for each in under_way]
    limits = []
    for budget, start in zip(budgets, starts, strict=True):
        totals = [*reserved, *(total for day, total in days if day >= start)]
        # An unpriced call is another agent's, or from before the budget. It must not lock the user out.
        cost = math.fsum(total.cost for total in totals)
        limits.append(_Limit(budget, Spending(Usage(sum(total.tokens for total in totals)), cost)))
    return limits


def _start_of(period: str) -> int:
    """When the current day or month began, in microseconds since 1970."""
    today = datetime.fromtimestamp(time.time(), timezone.utc).replace(
        hour=0, minute=0, second=0, microsecond=0
    )
    start = today.replace(day=1) if period == "month" else today
    return int(start.timestamp()) * 1_000_000


def _allowance(task: Task, limit: _Limit, model: Model, input_tokens: int) -> float:
    """The tokens that a limit leaves for the reply. Raises BudgetError if that is none."""
    budget = limit.budget
    spending = limit.spending
    allowances = {}
    if budget.tokens is not None:
        allowances["tokens"] = float(budget.tokens - spending.usage.total_tokens - input_tokens)
    if budget.cost is not None:
        if spending.cost is None and not spending.is_nothing:
            raise _no_price("A model that a tool or middleware has called in this turn")
        left = budget.cost - (spending.cost or 0)
        # Any of a list of fallbacks may be the one to answer.
        allowances["cost"] = min(_affordable(task, each, input_tokens, left) for each in members_of(model))
    field, allowed = min(allowances.items(), key=lambda item: item[1])
    if allowed < 1:
        raise _used_up(limit, field)
    return allowed


def _affordable(task: Task, model: Model, input_tokens: int, money: float) -> float:
    """How many tokens of a reply that much money buys, after an input that is all written to the cache."""
    accounts = accounts_of(task)
    dearest = Usage(input_tokens, cache_write_tokens=input_tokens)
    input_cost = cost_of(accounts, model, dearest)
    with_a_million = cost_of(accounts, model, replace(dearest, output_tokens=1_000_000))
    if input_cost is None or with_a_million is None:
        raise _no_price(f"The model {model.name or type(model).__name__!r}")
    left = money - input_cost
    price = with_a_million - input_cost
    return left * 1e6 / price if price else math.copysign(math.inf, left)


def _no_price(subject: str) -> SettingError:
    install = (
        "" if has_price_list() else " Or install the list of prices, which is the core's extra `prices`."
    )
    return SettingError(
        f"{subject} has no known price, and a budget on cost needs prices. "
        f"Type them, as in Budget(prices=Prices(input=0.4, output=1.6)).{install}"
    )


def _used_up(limit: _Limit, field: str) -> BudgetError:
    budget = limit.budget
    amount = f"{field}, {getattr(budget, field):g}"
    if isinstance(budget, UserBudget):
        return UserBudgetError(
            f"The next model call would take the user past this {budget.per}'s {amount}. "
            f"Wait for the next {budget.per}, in UTC, or raise the budget.",
            "per_user",
        )
    whose = "the calling agent's turn" if limit.is_outer else "the turn"
    return BudgetError(
        f"The next model call would take {whose} past its budget's {amount}. "
        "Send another message, or raise it.",
        field,
    )


def _usual_max_tokens(model: Model, input_tokens: int) -> int:
    """The longest reply that the model would be allowed without a budget."""
    usual: int = model._request_defaults.get("max_tokens") or _SAFE_MAX_TOKENS
    size = model.capabilities.context_size
    return min(usual, size - input_tokens) if size else usual
