"""What one run of an agent's graph has that the journal lacks: a context, a clock, the caller's wishes."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final
from weakref import WeakKeyDictionary

from agentcore._agent.middleware import TurnInfo
from agentcore._agent.roles import Role
from agentcore._agent.teams import Team
from agentcore._kernel import Task
from agentcore._runtime.run import Run
from agentcore._runtime.scope import scope_of
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.streams import emit

ERRAND_KEY: Final = "__errand"
"""In the config's `configurable`. The run's `context` is the application's own."""


@dataclass(frozen=True, slots=True)
class AgentEvent:
    """An event on its way through the graph's `custom` stream, which tools may write to as well."""

    event: Any


class Errand:
    is_streamed = False
    is_checked = False
    """The user's message has been through the middleware."""
    regenerates = False
    forbids_tools = False
    is_at_first_step = False
    """No tool can have run yet, in this run or an earlier one."""
    abandons: Mapping[str, str] | None = None
    """If set, the open calls are answered without running, and the run stops. The reasons are by task id."""
    failure: Exception | None = None
    """Raised once the step's other tools have finished: a task that raised would cut off their payments."""
    parsed: tuple[str, Any] | None = None
    """The text of the latest structured answer, and its value."""
    _origin: str | None = None

    def __init__(self, team: Team, context: Any, thread: str | None) -> None:
        self.team, self.context, self.thread = team, context, thread
        self.started = time.monotonic()
        self.errors: list[Exception] = []
        """What tools have raised unexpectedly."""
        self._roles: dict[str, Role] = {}

    @cached_property
    def turn(self) -> TurnInfo:
        return TurnInfo(context=self.context, thread=self.thread)

    def role(self, speaker: str) -> Role:
        """The functions of the context are asked once in a run."""
        if speaker not in self._roles:
            self._roles[speaker] = self.team.role(speaker, self.context)
        return self._roles[speaker]

    def role_after(self, history: Sequence[Any]) -> Role:
        return self._roles.get(speaker := self.team.speaker(history)) or self.role(speaker)

    def say(self, task: Task, event: Any) -> None:
        if self.is_streamed:
            emit(task, "custom", AgentEvent(event))


_of_plain_runs: WeakKeyDictionary[Run, Errand] = WeakKeyDictionary()


def errand_of(task: Task, team: Team) -> Errand:
    """The one that ChatAgent gave the run, or a plain one if the graph was run directly or as a node."""
    run = task.run
    errand: Errand | None = run.settings["configurable"].get(ERRAND_KEY)
    if errand and errand._origin in (None, origin := run.origin):  # A graph in a tool inherits the config.
        errand._origin = origin
        return errand
    return _of_plain_runs.get(run) or _of_plain_runs.setdefault(
        run, Errand(team, run.context, thread_id_of(run.settings))
    )


def depends_on_errand(task: Task) -> None:
    """An errand is not recorded, so a replay must take this task's result as it is."""
    scope_of(task).is_given = True
