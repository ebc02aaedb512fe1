"""Does the blocking work of many callers on a few OS threads, several items at a time."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from agentcore._concurrency.os_threads import spawn

T = TypeVar("T")


class Batcher(Generic[T]):
    """A queue whose items are handled in batches. Nothing waits for a batch to fill.

    While one batch is under way the next one gathers, so a lone item goes at once and a busy queue goes in
    bulk. No OS thread is kept while the queue is empty.
    """

    def __init__(self, handle: Callable[[list[T]], None], *, max_items: int, max_os_threads: int = 1) -> None:
        self._handle = handle
        self._max_items = max_items
        self._max_os_threads = max_os_threads
        self._reset()
        _batchers.add(self)

    def add(self, item: T) -> None:
        """Queue an item, and return at once."""
        with self._lock:
            self._waiting.append(item)
            if self._os_threads >= self._max_os_threads:
                return
            self._os_threads += 1
        try:
            spawn(self._drain)
        except RuntimeError:  # No OS thread can be started. Blocking the caller is better than losing work.
            self._drain()
        except BaseException:  # Ctrl-C. Without an OS thread, the queue would stand still for good.
            spawn(self._drain)
            raise

    def _drain(self) -> None:
        while batch := self._take():
            try:
                self._handle(batch)
            except Exception:  # A fault of ours must not stop the batches that follow.
                sys.excepthook(*sys.exc_info())

    def _take(self) -> list[T]:
        """The next batch. If there is none, the calling OS thread no longer counts."""
        with self._lock:
            count = min(len(self._waiting), self._max_items)
            if count == 0:
                self._os_threads -= 1
            return [self._waiting.popleft() for _ in range(count)]

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._waiting: deque[T] = deque()
        self._os_threads = 0


_batchers: weakref.WeakSet[Batcher[Any]] = weakref.WeakSet()


def _forget_parents_work() -> None:
    for batcher in _batchers:
        batcher._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_work)
