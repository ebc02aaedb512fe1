"""Tells a run what each of its model calls has used. Outside of a run, nothing is counted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol


class Meter(Protocol):
    """Whoever counts one model call."""

    async def prepare(self) -> None:
        """Before an async call, do off the event loop what would make `close` block."""

    def close(self, error: BaseException | None) -> None:
        """Hear that the call has ended."""


MeterSource = Callable[[Any], Meter | None]
"""A function from a ModelCall to its meter."""


def _no_meter(call: object) -> Meter | None:
    return None


_source: MeterSource = _no_meter


def take_meters_from(source: MeterSource) -> None:
    """Say what gives each call its meter. The runtime does, since this package knows nothing of runs."""
    global _source
    _source = source


def open_meter(call: object) -> Meter | None:
    """The meter for a call that starts now, if it is in a run."""
    return _source(call)
