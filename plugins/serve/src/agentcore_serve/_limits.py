"""How much one user may have open."""

from __future__ import annotations

from dataclasses import dataclass

from agentcore import SettingError

PER_USER = 100
"""Each limit's default where a hook tells users apart."""
FOR_TOKEN = 10_000
"""Each limit's default without a hook, where the one user stands for everybody who has the token."""


@dataclass(frozen=True, slots=True)
class Limits:
    """A user's limits. Runs and schedules count for each agent or graph, and streams for each process."""

    runs: int
    schedules: int
    streams: int


def checked_limit(name: str, given: int | None, *, has_users: bool) -> int:
    """Return the limit that was given for the keyword `name`, or its default."""
    if given is None:
        return PER_USER if has_users else FOR_TOKEN
    if not isinstance(given, int) or given < 0:
        raise SettingError(f"{name} is a whole number from 0 up, not {given!r}.")
    return given
