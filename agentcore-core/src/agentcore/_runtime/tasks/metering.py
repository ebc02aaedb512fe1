"""Gives each model call of a task its meter. A program that calls no model imports nothing for that."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Protocol

from agentcore._contract.metering import Meter, take_meters_from
from agentcore._kernel import current_task
from agentcore._runtime.tasks.scope import accounts_of

if TYPE_CHECKING:
    from agentcore._contract.model_calls import ModelCall
    from agentcore._runtime.tasks.model_calls import CallMeter


class OpenMeter(Protocol):
    """The meter of a model call that is under way."""

    def cut_off(self) -> None:
        """Record the call as far as it has come, since its run is closing."""


def _meter_for(call: ModelCall) -> Meter | None:
    """A meter, if a journal or an agent would read what it counts."""
    task = current_task.get()
    if task is None:
        return None
    accounts = accounts_of(task)
    return _meter_class()(task, accounts, call) if accounts or task.run.root.journal.log else None


@cache
def _meter_class() -> type[CallMeter]:
    from agentcore._runtime.tasks.model_calls import CallMeter

    return CallMeter


take_meters_from(_meter_for)
