"""Calls that may hang, such as a plugin's to its server, for which a page waits only a moment."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

_FRESH_SECONDS = 15
"""For how long the result of a call that ended late is kept. An open page asks again within ten."""
_MAX_CALLS = 64


@dataclass
class _SlowCall(Generic[T]):
    """A call on an OS thread of its own."""

    result: Future[T] = field(default_factory=Future)
    began_at: float = field(default_factory=time.monotonic)
    stale_at: float = float("inf")

    def run(self, function: Callable[[], T]) -> None:
        try:
            self.result.set_result(function())
        except Exception as error:
            self.result.set_exception(error)
        self.stale_at = time.monotonic() + _FRESH_SECONDS


class SlowCalls(Generic[T]):
    """Makes one call at a time for each key. A call that is late goes on, and the next request gets it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: dict[Hashable, _SlowCall[T]] = {}

    def call(self, key: Hashable, function: Callable[[], T], seconds: float) -> Future[T] | None:
        """Return a function's ended call, or None if it has not ended that many seconds after it began."""
        with self._lock:
            now = time.monotonic()
            self._calls = {each: call for each, call in self._calls.items() if call.stale_at > now}
            if key not in self._calls:
                if len(self._calls) >= _MAX_CALLS:
                    return None
                self._calls[key] = _SlowCall()
                # A pool's OS threads would keep the process from ending while a call hangs.
                threading.Thread(target=self._calls[key].run, args=(function,), daemon=True).start()
            call = self._calls[key]
        if not wait([call.result], call.began_at + seconds - now).done:
            return None
        with self._lock:
            self._calls.pop(key, None)
        return call.result

    def has_late_result(self, key: Hashable) -> bool:
        """Whether the key's call has ended late, and waits to be asked for again."""
        call = self._calls.get(key)
        return call is not None and call.result.done()
