"""What a Runner's callers are told of a run and of a schedule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final, Literal, TypeAlias

from agentcore.errors import AgentCoreError

RunStatus: TypeAlias = Literal["queued", "running", "finished", "paused", "failed", "stopped", "steered"]
"""Where a run stands. All but the first two are endings."""
IfBusy: TypeAlias = Literal["queue", "reject", "steer", "interrupt", "rollback"]
"""What becomes of a new run while its thread has another."""

ORIGIN: Final = "agentcore.origin"
"""The key of a Runner's `origin` in the details of its runs and schedules."""


class RunLimitError(AgentCoreError):
    """A thread or a user has as many runs or schedules as it may."""


class RunNotFoundError(AgentCoreError, LookupError):
    """A thread has no such run. It keeps only its latest ones, and deleting it forgets them all."""


class RunnerClosedError(AgentCoreError):
    """The Runner has been closed. What it had accepted is stored, and another can follow or continue it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """A run of an agent or a graph, as it stood when this was read. Times are seconds since 1970."""

    id: str
    thread: str
    name: str
    """That of its agent or graph."""
    user: str | None
    status: RunStatus
    if_busy: IfBusy
    created_at: float
    due_at: float
    """It starts no sooner than this."""
    started_at: float | None = None
    ended_at: float | None = None
    schedule_id: str | None = None
    """The schedule whose tick has started it."""
    steered_by: str | None = None
    """The id of the run that has taken over its work."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What its caller has asked to keep with it."""
    error: Exception | None = field(default=None, compare=False)
    """Why it failed. A stored error has only its class and its text."""

    @property
    def has_ended(self) -> bool:
        """Whether it is neither queued nor running."""
        return self.status not in ("queued", "running")

    @property
    def origin(self) -> str | None:
        """The `origin` of the Runner that it was started from, if that has one."""
        return self.details.get(ORIGIN)


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """A cron schedule, each of whose ticks starts a run. Times are seconds since 1970."""

    id: str
    thread: str
    name: str
    """That of its agent or graph."""
    user: str | None
    cron: str
    timezone: str
    new_threads: bool
    """Whether each tick runs on a new thread, which is named `THREAD.RUN_ID`."""
    created_at: float
    next_at: float
    """The time of its next tick."""
    until: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """What its caller has asked to keep with it. Its runs have these too."""

    @property
    def origin(self) -> str | None:
        """The `origin` of the Runner that it was made with, if that has one."""
        return self.details.get(ORIGIN)
