"""The clocks that an agent can be bound to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import TypeAlias

Clock: TypeAlias = Callable[[], datetime]
"""What `Agent.bind` takes: a function that gives the time, such as a `FakeClock`."""


@dataclass(frozen=True, slots=True)
class BoundClock:
    """The clock of an agent, which reads the function that `Agent.bind` was given."""

    read: Clock

    def now(self) -> datetime:
        """Return the time in UTC. A run records it, so a retry, a resume or a replay gets the same."""
        return self.read()


class FakeClock:
    """A clock for tests, which stands still until it is advanced: `agent.bind(clock=FakeClock())`."""

    def __init__(self, start: datetime = datetime(2000, 1, 1, tzinfo=timezone.utc)) -> None:
        self._now = start

    def __call__(self) -> datetime:
        return self._now

    def now(self) -> datetime:
        """Return the time that the clock stands at."""
        return self._now

    def advance(self, seconds: float) -> None:
        """Move the clock forward by this many seconds."""
        self._now += timedelta(seconds=seconds)
