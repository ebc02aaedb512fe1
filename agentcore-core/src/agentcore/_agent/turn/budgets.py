"""What a turn may spend, and the meter that is asked before each model call."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypedDict

from agentcore._contract.deferred_tools import sent_tools
from agentcore._contract.errors import AgentCoreError, SettingError
from agentcore._contract.fallbacks import members_of
from agentcore._contract.messages import Message, Usage
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest

_SAFE_MAX_TOKENS = 16_384
"""Providers refuse a `max_tokens` above their model's own limit, so a larger allowance is not sent."""
_CACHE_WRITE_MARKUP = 1.25
NO_USAGE = Usage()


class BudgetError(AgentCoreError):
    """A turn has used up a part of its Budget. Every call has its result in the thread, which can go on."""

    def __init__(self, message: str, limit: str = "") -> None:
        super().__init__(message)
        self.limit = limit
        """The name of the Budget's field."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Prices:
    """What a million tokens cost, in any currency."""

    input: float
    output: float
    cached: float | None = None
    """The price of cached input. By default, as much as other input."""
    cache_write: float | None = None
    """The price of input that is written to the cache. By default a quarter more, as Anthropic charges."""

    def cost(self, usage: Usage) -> float:
        """What these tokens cost."""
        read_price = self.input if self.cached is None else self.cached
        write_price = self.input * _CACHE_WRITE_MARKUP if self.cache_write is None else self.cache_write
        cache = usage.cached_tokens * read_price + usage.cache_write_tokens * write_price
        fresh = (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * self.input
        return (fresh + cache + usage.output_tokens * self.output) / 1e6


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """The most that one turn may spend. A call that would pass a limit raises BudgetError.

    Example:
        ChatAgent(model, budget=Budget(steps=10, cost=0.05, prices=Prices(input=0.4, output=1.6)))
    """

    steps: int = 25
    """Model calls, apart from summaries."""
    repairs: int = 3
    """How often in a row the model may try again after bad arguments, or an answer that does not fit."""
    tokens: int | None = None
    """Input and output tokens, of all the turn's model calls."""
    cost: float | None = None
    """In the currency of `prices`, which it needs."""
    seconds: float | None = None
    """From the message, or from the decision that continues it: waiting for a person is free."""
    prices: Prices | Callable[[Model], Prices] | None = None
    """The prices, or a function that gives each model's. With them, a reply has its `cost`."""

    def __post_init__(self) -> None:
        for name in ("steps", "tokens", "cost", "seconds"):
            if (limit := getattr(self, name)) is not None and not limit > 0:
                raise SettingError(f"A budget's {name} must be above 0.")
        if self.cost is not None and self.prices is None:
            raise SettingError("A budget on cost needs prices, such as Prices(input=0.4, output=1.6).")


class Spent(TypedDict, total=False):
    """What a turn has spent so far, as the thread stores it."""

    question: str | None
    """The id of the user's message that the turn answers."""
    steps: int
    repairs: int
    usage: Usage
    cost: float


class BudgetMeter:
    """Counts what a turn spends during one step of the model, and holds it to its budget."""

    def __init__(
        self, budget: Budget, stored: Spent | None, message_id: str | None, deadline: float | None
    ) -> None:
        """Start from what is `stored`, if that is of the turn whose user's message has this id."""
        self._budget = budget
        self.deadline = deadline
        self.spent: Spent = {"steps": 0, "repairs": 0, "usage": NO_USAGE, "question": message_id}
        if stored and stored.get("question") == message_id:
            self.spent.update(stored)

    def out_of_time(self) -> BudgetError:
        """The error for a turn that has passed its deadline."""
        return BudgetError(f"The turn took more than its {self._budget.seconds:g} s.", "seconds")

    def admit(self, model: Model, request: ModelRequest) -> ModelRequest:
        """The request, with its reply capped to what the budget has left. Raises if nothing is."""
        budget = self._budget
        spent = self.spent
        if spent["steps"] >= budget.steps:
            raise BudgetError(
                f"The model was called {spent['steps']} times in a row without an answer. "
                "Send another message, use a stronger model, or raise the budget's steps.",
                "steps",
            )
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise self.out_of_time()
        if budget.tokens is None and budget.cost is None:
            return request
        input_tokens = request_tokens(model, request)
        allowed, limit = min(self._reply_allowances(model, Usage(input_tokens)))
        if allowed < 1:
            raise BudgetError(
                f"The next model call would take the turn past its budget's {limit}, "
                f"{getattr(budget, limit):g}. Send another message, or raise it.",
                limit,
            )
        usual = request.max_tokens or min(_usual_max_tokens(each, input_tokens) for each in members_of(model))
        return replace(request, max_tokens=int(allowed)) if allowed < usual else request

    def count_step(self) -> None:
        self.spent["steps"] += 1

    def charge_call(self, model: Model, request: ModelRequest, reply: Message) -> None:
        """Add a model call's usage, or an estimate if the model reports none."""
        if reply.usage:
            self.charge(model, reply.usage)
        elif self._budget.tokens or self._budget.prices:  # A model that reports nothing is not free.
            self.charge(model, Usage(request_tokens(model, request), model.count_tokens(reply)))

    def charge(self, model: Model, usage: Usage, cost: float | None = None) -> None:
        """Add usage and its cost, which by default follows from the model's prices."""
        self.spent["usage"] += usage
        if cost is None and (prices := self._prices(model)):
            cost = prices.cost(usage)
        if cost is not None:
            self.spent["cost"] = self.spent.get("cost", 0.0) + cost

    def count_repair(self) -> bool:
        """Count one more repair, and return whether the budget allows it."""
        self.spent["repairs"] += 1
        return self.spent["repairs"] <= self._budget.repairs

    def reset_repairs(self) -> None:
        self.spent["repairs"] = 0

    def _reply_allowances(self, model: Model, asked: Usage) -> list[tuple[float, str]]:
        """The tokens that each limit leaves for the reply, with the limit's name."""
        budget = self._budget
        spent = self.spent
        allowances = []
        if budget.tokens is not None:
            tokens_left = budget.tokens - spent["usage"].total_tokens - asked.total_tokens
            allowances.append((float(tokens_left), "tokens"))
        if budget.cost is not None:
            if (prices := self._prices(model)) is None:
                raise SettingError(f"The budget has no prices for the model {model.name!r}.")
            left = budget.cost - spent.get("cost", 0.0) - prices.cost(asked)
            affordable = left * 1e6 / prices.output if prices.output else math.copysign(math.inf, left)
            allowances.append((affordable, "cost"))
        return allowances

    def _prices(self, model: Model) -> Prices | None:
        prices = self._budget.prices
        return prices(model) if callable(prices) else prices


def _usual_max_tokens(model: Model, input_tokens: int) -> int:
    """The longest reply that the model would be allowed without a budget."""
    usual: int = model._request_defaults.get("max_tokens") or _SAFE_MAX_TOKENS
    size = model.capabilities.context_size
    return min(usual, size - input_tokens) if size else usual


def request_tokens(model: Model, request: ModelRequest) -> int:
    """An estimate of a request's tokens, with the tools that are sent."""
    tools = [
        Message("system", f"{tool.name}{tool.description}{tool.parameters}") for tool in sent_tools(request)
    ]
    return sum(map(model.count_tokens, (*request.messages, *tools)))
