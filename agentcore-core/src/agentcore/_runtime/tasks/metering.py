"""Gives each model call of a task its meter. A program that calls no model imports nothing for that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Protocol

from agentcore._contract.metering import Meter, take_meters_from
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.scope import Account, accounts_of

if TYPE_CHECKING:
    from agentcore._contract.model_calls import ModelCall

_outside: ContextVar[Account | None] = ContextVar("account_outside_runs", default=None)


class OpenMeter(Protocol):
    """The meter of a model call that is under way."""

    def cut_off(self) -> None:
        """Record the call as far as it has come, since its run is closing."""


@contextmanager
def charging_outside_runs(account: Account) -> Iterator[None]:
    """Give an account the model calls of the block that no journal takes. In a task, its own run does."""
    token = _outside.set(None if current_task.get() else account)
    try:
        yield
    finally:
        _outside.reset(token)


def _meter_for(call: ModelCall) -> Meter | None:
    """A meter, if a journal or an agent would read what it counts."""
    task = current_task.get()
    accounts = accounts_of(task)
    has_log = task is not None and task.run.root.journal.log is not None
    if not has_log and (outside := _outside.get()):
        accounts.append(outside)
    if not (has_log or accounts):
        return None
    return _meter_maker()(task, accounts, call)


@cache
def _meter_maker() -> Callable[[Task | None, Sequence[Account], ModelCall], Meter]:
    from agentcore._runtime.tasks.model_calls import make_meter

    return make_meter


take_meters_from(_meter_for)
