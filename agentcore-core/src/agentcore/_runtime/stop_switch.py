"""Stops a run at a moment when that leaves no outcome unknown."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from agentcore._concurrency.promises import Promise, settle

_around: ContextVar[StopSwitch | None] = ContextVar("the switch that an enclosing effect holds", default=None)


class StopSwitch:
    """A request to stop, which takes effect once nothing holds it off. Any OS thread may use it.

    Each effect that is not safe to repeat holds it while it runs, so it either ends or never starts.
    """

    def __init__(self, stop: Callable[[], object]) -> None:
        self._stop = stop
        self._lock = threading.RLock()
        self._holds = 0
        self.is_requested = False
        self.has_stopped = False
        self.stopped: Promise[None] = Promise()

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

    def admit(self, *, can_wait: bool) -> bool:
        """`hold` for an effect that is about to start, which must then run in `holding`.

        After a request, only one inside a running effect may start. Another waits for `stopped` and gives up,
        since failing at once would cut the running ones off. If it cannot wait, it is let through.
        """
        with self._lock:
            must_wait = self.is_requested and can_wait and _around.get() is not self
            return not must_wait and self.hold()

    @contextmanager
    def holding(self) -> Iterator[None]:
        token = _around.set(self)
        try:
            yield
        finally:
            _around.reset(token)
            self.release()

    def _stop_if_free(self) -> None:
        if self.is_requested and not self._holds and not self.has_stopped:
            self.has_stopped = True
            self._stop()
            settle([(self.stopped, None)])
