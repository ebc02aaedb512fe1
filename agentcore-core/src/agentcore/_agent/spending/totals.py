"""Sums of tokens and their cost, and the two places where a thread's state has them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

from agentcore._agent.conversation.extras import COST
from agentcore._contract.messages import NO_USAGE, Message, Usage
from agentcore._journal.log.entries import ModelCallEntry


class Spent(TypedDict, total=False):
    """What a turn had spent by its latest reply, as the thread stores it."""

    question: str | None
    """The id of the user's message that the turn answers."""
    steps: int
    repairs: int
    usage: Usage
    cost: float
    """Missing if a price is unknown."""


class Spending(NamedTuple):
    """Some tokens, and what they cost."""

    usage: Usage = NO_USAGE
    cost: float | None = None
    """None if any of the tokens have no known price, or if there are none."""

    @property
    def is_nothing(self) -> bool:
        return self.cost is None and not self.usage.total_tokens

    def plus(self, other: Spending) -> Spending:
        if other.is_nothing:
            return self
        if self.is_nothing:
            return other
        is_priced = self.cost is not None and other.cost is not None
        return Spending(self.usage + other.usage, (self.cost or 0) + (other.cost or 0) if is_priced else None)


NOTHING = Spending()


def total_of(calls: Sequence[ModelCallEntry]) -> Spending:
    """What these calls have spent. Their order makes no difference, even to the last digit."""
    if len(calls) == 1 and calls[0].status == "done":  # Nearly every step's.
        return Spending(Usage(*calls[0].tokens), calls[0].cost)
    billed = [call for call in calls if call.status != "failed" or any(call.tokens)]
    if not billed:
        return NOTHING
    usage = Usage(*map(sum, zip(*(call.tokens for call in billed), strict=True)))
    costs = [call.cost for call in billed if call.cost is not None]
    return Spending(usage, math.fsum(costs) if len(costs) == len(billed) else None)


def stored_spending(spent: Spent) -> Spending:
    return Spending(spent.get("usage", NO_USAGE), spent.get("cost"))


def spending_after(spent: Spent, messages: Sequence[Message]) -> Spending:
    """What was stored as spent, and what these later messages add to that."""
    spending = stored_spending(spent)
    for message in messages:
        spending = spending.plus(spending_of(message))
    return spending


def spending_of(message: Message) -> Spending:
    """What a message says was spent on it. A tool's result has that of the models that its tool called."""
    return Spending(message.usage, message.extra.get(COST)) if message.usage else NOTHING


def with_spending(result: Message, spending: Spending) -> Message:
    """A tool's result, saying what was spent on it."""
    return replace(result, usage=spending.usage, extra={**result.extra, COST: spending.cost})


def unread_results(messages: Sequence[Any]) -> list[Message]:
    """The tools' results that no model has replied to yet, latest first. `Spent` does not have theirs."""
    results = []
    for message in reversed(messages):
        if not (isinstance(message, Message) and message.role == "tool"):
            break
        results.append(message)
    return results
