"""Where a graph without a checkpointer keeps its sessions and its paused runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore._concurrency.once import set_once
from agentcore._kernel import BREAKPOINT, DONE, PAUSED

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver

MAX_HELD_RUNS = 1000
"""Past this, a graph forgets the run that has waited longest."""


class OwnThreads:
    """A checkpointer in memory that is made on first use, and the paused runs in it."""

    _saver: BaseCheckpointSaver | None = None

    def __init__(self) -> None:
        self.waiting: dict[str, str | None] = {}
        """The made-up thread of each paused run, oldest first, and the thread id that its caller gave."""

    @property
    def saver(self) -> BaseCheckpointSaver:
        if self._saver is None:
            from agentcore.checkpoint.memory import InMemorySaver

            return set_once(self, "_saver", InMemorySaver())
        return self._saver

    def find(self, given: str | None) -> str | None:
        """The paused run of that id, or else the latest that was started with it."""
        if given in self.waiting:
            return given
        newest_first = reversed(self.waiting.copy().items())
        return next((thread for thread, name in newest_first if name == given), None)

    def release(self, thread: str, given: str | None, stop: int) -> None:
        """After a run of a made-up thread, keep the thread if it can go on, and forget it if not."""
        if stop in (PAUSED, BREAKPOINT):
            self.waiting.setdefault(thread, given)
            for oldest in list(self.waiting)[:-MAX_HELD_RUNS]:
                self._forget(oldest)
        elif stop == DONE or thread not in self.waiting:
            self._forget(thread)

    def _forget(self, thread: str) -> None:
        self.waiting.pop(thread, None)
        self.saver.replace_records(thread, ())
