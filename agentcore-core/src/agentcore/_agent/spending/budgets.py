"""What a turn may spend, and what a user may over a day or a month."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from agentcore._contract.errors import AgentCoreError, SettingError
from agentcore._contract.models import Model
from agentcore._contract.prices import Prices


class BudgetError(AgentCoreError):
    """A turn has used up a part of its Budget. Every call has its result in the thread, which can go on."""

    def __init__(self, message: str, limit: str = "") -> None:
        super().__init__(message)
        self.limit = limit
        """The name of the Budget's field."""


class UserBudgetError(BudgetError):
    """A user has used up a UserBudget. Their turns are refused until its next day or month."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UserBudget:
    """The most that one user may spend in a day or a month, over all threads of the checkpointer.

    A call that is under way in this process counts with its input and 500 tokens of reply. So parallel turns
    can pass the limit by their longer replies, and by the calls of other processes.

    Example:
        Budget(per_user=[UserBudget(per="day", cost=0.50), UserBudget(per="month", cost=5)])
    """

    per: Literal["day", "month"]
    """The calendar's, in UTC."""
    tokens: int | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        if self.per not in ("day", "month"):
            raise SettingError(f'A user\'s budget is per "day" or "month", not {self.per!r}.')
        if self.tokens is None and self.cost is None:
            raise SettingError("A user's budget needs tokens=, cost= or both.")
        _check_positive(self, "tokens", "cost")


UserBudgets: TypeAlias = UserBudget | Sequence[UserBudget] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """The most that one turn may spend. A call that would pass a limit raises BudgetError.

    Near a limit on tokens or cost, the request's `max_tokens` is lowered to what is left. A turn that is sent
    again after a failure counts from zero. An inner agent also keeps to what the outer one has left, though
    those that run side by side can each pass that by one call.

    Example:
        ChatAgent(model, budget=Budget(steps=10, cost=0.05))
    """

    steps: int = 25
    """Model calls, apart from summaries."""
    repairs: int = 3
    """How often in a row the model may try again after bad arguments, or an answer that does not fit."""
    tokens: int | None = None
    """Input and output tokens, of all the turn's model calls."""
    cost: float | None = None
    """Of those calls, in US dollars, or in the currency of `prices`."""
    seconds: float | None = None
    """From the message, or from the decision that continues it: waiting for a person is free."""
    prices: Prices | Callable[[Model], Prices | None] | None = None
    """Prices to use in place of the listed ones, or a function that gives a model's or None. An inner agent
    without prices uses its caller's."""
    per_user: UserBudgets | Callable[[str], UserBudgets] = None
    """What the turn's user may spend over time, or a function from the user to that."""

    def __post_init__(self) -> None:
        _check_positive(self, "steps", "tokens", "cost", "seconds")
        if not callable(self.per_user):
            _as_list(self.per_user)

    @property
    def has_limits(self) -> bool:
        """Whether it limits tokens or cost."""
        return not (self.tokens is None and self.cost is None and self.per_user is None)

    @property
    def needs_estimates(self) -> bool:
        """Whether a model that reports no usage must have it estimated, for a limit or for a price."""
        return self.has_limits or self.prices is not None

    def prices_for(self, model: Model) -> Prices | None:
        """The typed prices of a model, if there are any."""
        if not callable(self.prices):
            return self.prices
        try:
            return self.prices(model)
        except LookupError:  # A table of the agent's own models is asked about those of inner agents too.
            return None

    def for_user(self, user: str) -> list[UserBudget]:
        """The budgets that hold for a user."""
        return _as_list(self.per_user(user) if callable(self.per_user) else self.per_user)


def _check_positive(budget: Budget | UserBudget, *names: str) -> None:
    for name in names:
        if (limit := getattr(budget, name)) is not None and not limit > 0:
            raise SettingError(f"A budget's {name} must be above 0.")


def _as_list(given: object) -> list[UserBudget]:
    if given is None:
        return []
    budgets: list[Any] = list(given) if isinstance(given, (list, tuple)) else [given]
    if not all(isinstance(each, UserBudget) for each in budgets):
        raise SettingError('per_user takes a UserBudget, as in UserBudget(per="day", cost=1), or a list.')
    return budgets
