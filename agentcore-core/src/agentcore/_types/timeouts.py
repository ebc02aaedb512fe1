"""When an attempt at a node is cut off. `agentcore.types` exports the policy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from datetime import timedelta

    Timeout: TypeAlias = "float | timedelta | TimeoutPolicy"


@dataclass(frozen=True, slots=True, kw_only=True)
class TimeoutPolicy:
    """Limits on each attempt at an async node, in seconds. Past one, the attempt raises NodeTimeoutError."""

    run_timeout: float | timedelta | None = None
    """The longest that an attempt may take."""
    idle_timeout: float | timedelta | None = None
    """The longest gap between signs of life."""
    refresh_on: Literal["auto", "heartbeat"] = "auto"
    """With "auto", streamed chunks and finished tasks count as well as `runtime.heartbeat()`."""


class Limits(NamedTuple):
    """A TimeoutPolicy, checked and in plain seconds."""

    run: float
    idle: float
    needs_heartbeat: bool

    @classmethod
    def of(cls, timeout: Timeout | None) -> Limits | None:
        """The limits that a `timeout=` argument sets, or None if it sets none. Raises ValueError."""
        policy = timeout if isinstance(timeout, TimeoutPolicy) else TimeoutPolicy(run_timeout=timeout)
        if policy.run_timeout is None and policy.idle_timeout is None:
            return None
        if policy.refresh_on not in ("auto", "heartbeat"):
            raise ValueError(f"refresh_on is 'auto' or 'heartbeat', not {policy.refresh_on!r}.")
        return cls(_seconds(policy.run_timeout), _seconds(policy.idle_timeout), policy.refresh_on != "auto")


def _seconds(limit: float | timedelta | None) -> float:
    if limit is None:
        return float("inf")
    seconds = float(limit) if isinstance(limit, (int, float)) else limit.total_seconds()
    if not seconds > 0:
        raise ValueError(f"A timeout must be greater than 0, not {limit!r}. Use None for no limit.")
    return seconds
