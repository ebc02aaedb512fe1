"""Stops a run at a moment when that leaves no outcome unknown."""

from __future__ import annotations

import threading
from collections.abc import Callable

from agentcore.errors import RunCancelled


class StopSwitch:
    """A request to stop, which takes effect once nothing holds it off. Any OS thread may use it.

    Each effect that is not safe to repeat runs inside `with switch`, so it either ends or never starts.
    """

    def __init__(self, stop: Callable[[], object]) -> None:
        self._stop = stop
        self._lock = threading.Lock()
        self._holds = 0
        self.is_requested = False
        self.has_stopped = False

    def request(self) -> None:
        """Stop now, or when the last hold is released."""
        with self._lock:
            self.is_requested = True
            self._stop_if_free()

    def hold(self) -> bool:
        """Put off any stop until `release`. Returns False if it is too late for that."""
        with self._lock:
            if not self.has_stopped:
                self._holds += 1
            return not self.has_stopped

    def release(self) -> None:
        with self._lock:
            self._holds -= 1
            self._stop_if_free()

    def __enter__(self) -> None:
        if not self.hold():
            raise RunCancelled

    def __exit__(self, *failure: object) -> None:
        self.release()

    def _stop_if_free(self) -> None:
        if self.is_requested and not self._holds and not self.has_stopped:
            self.has_stopped = True
            self._stop()
