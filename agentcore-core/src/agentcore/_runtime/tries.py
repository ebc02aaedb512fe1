"""Ties several runs together as the tries of one call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from agentcore._kernel import DONE
from agentcore._runtime.settings import without_address

if TYPE_CHECKING:
    from agentcore._runtime.place import Place
    from agentcore._runtime.run import Run


class Tries:
    """Puts each try where the last one has stopped, so that it continues that one's work."""

    def __init__(self) -> None:
        self._first_place: Place | None = None
        self.last_run: Run | None = None
        """Of the latest try that could be opened."""

    def next_place(self, new_place: Callable[[], Place]) -> Place:
        """The place of the coming try."""
        if self._first_place and self._first_place.caller:
            return self._first_place  # A new one would be that of its task's next subgraph.
        place = self._first_place = new_place()
        if self.last_run:  # It has forked at any checkpoint that the call names.
            return replace(place, settings=without_address(place.settings))
        return place

    def would_repeat_an_effect(self) -> bool:
        """Whether another try would start afresh, although the last one began an unsafe effect.

        That is so without a thread, and after a finished run, whose error came from a callback.
        """
        run = self.last_run
        if run is None or run.place.caller:
            return False
        return run.ledger.has_acted and (run.place.is_anonymous or run.stop == DONE)
