"""What one run of an agent's graph has that the journal lacks: a context, a clock, the caller's wishes."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final

from agentcore._agent.middleware import TurnInfo
from agentcore._agent.roles import Role
from agentcore._agent.teams import Team
from agentcore._kernel import Task
from agentcore._runtime.scope import scope_of
from agentcore._runtime.settings import COMPANION_KEY, thread_id_of
from agentcore._runtime.streams import emit

ERRAND_KEY: Final = COMPANION_KEY
"""In the config's `configurable`. The run's `context` is the application's own."""
_WISHES = ("is_streamed", "is_checked", "regenerates", "forbids_tools", "abandons")


@dataclass(frozen=True, slots=True)
class AgentEvent:
    """An event on its way through the graph's `custom` stream, which tools may write to as well."""

    event: Any


class Errand:
    is_streamed = False
    is_checked = False
    """The user's message has been through the middleware."""
    is_mended = False
    """Every call from before this run has its result."""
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
    outer_doubts: frozenset[str] = frozenset()
    """Of an inner agent: the tools that may have acted unseen in the conversations above it."""
    _origin: str | None = None
    _errors_received = 0

    def __init__(self, team: Team, context: Any, thread: str | None) -> None:
        self.team, self.context, self.thread = team, context, thread
        seconds = team.first.budget.seconds
        self.deadline = None if seconds is None else time.monotonic() + seconds
        """When the budget's seconds are up, by the monotonic clock."""
        self.errors: list[Exception] = []
        """What tools have raised unexpectedly."""
        self._roles: dict[str, Role] = {}

    @cached_property
    def turn(self) -> TurnInfo:
        return TurnInfo(context=self.context, thread=self.thread)

    def role(self, speaker: str) -> Role:
        """The functions of the context are asked once in a run."""
        if (role := self._roles.get(speaker)) is None:
            role = self._roles[speaker] = self.team.role(speaker, self.context)
        return role

    def role_after(self, history: Sequence[Any]) -> Role:
        speaker = self.team.sole_speaker or self.team.speaker(history)
        return self._roles.get(speaker) or self.role(speaker)

    def say(self, task: Task, event: Any) -> None:
        if self.is_streamed:
            emit(task, "custom", AgentEvent(event))

    def pack(self) -> list[Any]:
        """What a worker, or the caller of one, needs to know."""
        from agentcore._workers.relay import pack_error

        return [
            {name: getattr(self, name) for name in _WISHES},
            self.deadline and self.deadline - time.monotonic() + time.time(),
            self.failure and pack_error(self.failure),
            [*map(pack_error, self.errors[self._errors_received :])],
        ]

    def unpack(self, packed: Sequence[Any]) -> None:
        from agentcore._workers.relay import unpack_error

        wishes, deadline, failure, errors = packed
        vars(self).update(wishes)
        self.deadline = deadline and deadline - time.time() + time.monotonic()
        self.failure = self.failure or (failure and unpack_error(failure))
        self.errors += map(unpack_error, errors)
        self._errors_received = len(self.errors)


def errand_of(task: Task, team: Team) -> Errand:
    """The one that ChatAgent gave the run, or a plain one if the graph was run directly or as a node."""
    run = task.run
    errand: Errand | None = run.settings["configurable"].get(ERRAND_KEY)
    if errand and errand._origin in (None, origin := run.origin):  # A graph in a tool inherits the config.
        errand._origin = origin
        return errand
    if (errand := vars(run).get("companion")) is None:
        errand = Errand(team, run.context, thread_id_of(run.settings))
        for packed in run.baggage():
            errand.unpack(packed)
    return vars(run).setdefault("companion", errand)  # type: ignore[no-any-return]


def depends_on_errand(task: Task) -> None:
    """An errand is not recorded, so a replay must take this task's result as it is."""
    scope_of(task).is_given = True
