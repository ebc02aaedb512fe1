"""The OS threads of a blocking run, which start only when they help.

Parallel tasks start one after another on one OS thread, which is fastest for quick ones. A monitor looks
every millisecond, and when it finds the same task still running, it grows the pool for the rest. It does so
in doubling batches, within the process's cap, and not while the journal is what the tasks wait for.

A run always has one OS thread at work, whatever the cap, so no run waits for another's.
"""

from __future__ import annotations

import os
import threading
import time
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Protocol

from agentcore._concurrency.os_threads import lanes, spawn
from agentcore._kernel import Machine

if TYPE_CHECKING:
    from collections.abc import Hashable

    from agentcore._journal.log.writer import Log

_TICK_SECONDS = 0.001
_IDLE_TICKS = 100
_FIRST_BATCH = 32


class _Journal(Protocol):
    @property
    def log(self) -> Log | None: ...


class TaskPool:
    """The OS threads that take a machine's tasks."""

    def __init__(self, machine: Machine, lane: Hashable, journal: _Journal) -> None:
        """The `journal` is that of the run's root, which has the thread's log."""
        self._machine = machine
        self._lane = lane
        self._journal = journal
        self._news: SimpleQueue[None] = SimpleQueue()
        self._workers: list[None] = []  # A counter that threads can share.

    def watch(self) -> None:
        _monitor.add(self)

    def start(self) -> None:
        """Have the step's tasks run off the calling thread, unless they already do or there is no other."""
        if self._workers or not (waiting := self._machine.claimable()):
            return
        self._workers.append(None)
        try:
            spawn(self._work)
        except RuntimeError:
            pass  # The tasks run below, so that their errors do not have this one as their context.
        else:
            if waiting > 1:
                self.watch()
            return
        self._work()

    def grow(self, count: int) -> None:
        """Add that many OS threads, or as many as the cap allows."""
        for _ in range(count):
            if not lanes.try_start(self._lane, self._join):
                return

    def is_writing(self) -> bool:
        """Whether a task is writing to the thread's log, which takes one writer at a time."""
        if (log := self._journal.log) is None:
            return False
        if not log.lock.acquire(blocking=False):
            return True
        log.lock.release()
        return False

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

    def _join(self) -> None:
        self._workers.append(None)
        self._work()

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
            try:
                spawn(self._watch)
            except RuntimeError:  # The pool could not have grown either. The next one tries again.
                self._claims.pop(pool, None)
                self._running.release()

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
            if pool.is_writing():
                self._claims.setdefault(pool, -1)
                continue
            if machine.claims() == before:
                pool.grow(min(waiting, max(_FIRST_BATCH, len(pool._workers))))
            self._claims.setdefault(pool, machine.claims())


_monitor = _Monitor()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_monitor.__init__)  # type: ignore[misc]
