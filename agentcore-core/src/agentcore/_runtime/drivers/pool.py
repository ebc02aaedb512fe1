"""The OS threads of a blocking run, which start only when they help.

Parallel tasks start one after another on one OS thread, which is fastest for quick ones. A monitor looks
every millisecond, and when it finds the same task still running, it grows the pool for the rest. It does so
in doubling batches, or one slow commit would cost a wide step thousands of OS threads.
"""

from __future__ import annotations

import os
import threading
import time
from queue import Empty, SimpleQueue

from agentcore._concurrency.os_threads import spawn
from agentcore._kernel import Machine

_TICK_SECONDS = 0.001
_IDLE_TICKS = 100
_FIRST_BATCH = 32


class TaskPool:
    """The OS threads that take a machine's tasks."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._news: SimpleQueue[None] = SimpleQueue()
        self._workers: list[None] = []  # A counter that threads can share.

    def watch(self) -> None:
        _monitor.add(self)

    def start(self) -> None:
        """Have the step's tasks run off the calling thread, unless they already do."""
        if not self._workers and (waiting := self._machine.claimable()):
            self.grow(1)
            if waiting > 1:
                self.watch()

    def grow(self, count: int) -> None:
        for _ in range(count):
            self._workers.append(None)
            spawn(self._work)

    def wake(self) -> None:
        self._news.put(None)

    def wait(self, timeout: float | None = None) -> None:
        """Until a worker leaves, or someone calls `wake`."""
        try:
            self._news.get(timeout=timeout)
        except Empty:
            return

    def wait_until_idle(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self._workers and (left := deadline - time.monotonic()) > 0:
            self.wait(left)

    def _work(self) -> None:
        try:
            self._machine.work()
        finally:
            self._workers.pop()
            self.wake()


class _Monitor:
    """Grows the pools whose tasks wait behind a slow one. A process has one."""

    def __init__(self) -> None:
        self._claims: dict[TaskPool, int] = {}  # How far each had come at the last look.
        self._running = threading.Lock()

    def add(self, pool: TaskPool) -> None:
        self._claims[pool] = -1
        if self._running.acquire(blocking=False):
            spawn(self._watch)

    def _watch(self) -> None:
        while True:
            idle = 0
            while idle < _IDLE_TICKS:
                time.sleep(_TICK_SECONDS)
                idle = 0 if self._claims else idle + 1
                self._look()
            self._running.release()
            if not (self._claims and self._running.acquire(blocking=False)):
                return

    def _look(self) -> None:
        for pool in list(self._claims):
            before = self._claims.pop(pool)
            machine = pool._machine
            if not (waiting := machine.claimable()):
                continue
            if machine.claims() == before:
                pool.grow(min(waiting, max(_FIRST_BATCH, len(pool._workers))))
            self._claims.setdefault(pool, machine.claims())


_monitor = _Monitor()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_monitor.__init__)  # type: ignore[misc]
