"""Worker threads for a sync run, hired only when they help.

Parallel tasks start one after another on one thread, which is fastest for quick ones. A watchman looks
every millisecond, and when it finds the same task still running, it gives the rest workers. It hires in
doubling batches, or one slow commit would cost a wide step thousands of threads.
"""

from __future__ import annotations

import os
import threading
import time
from queue import Empty, SimpleQueue

from agentcore._kernel import Machine
from agentcore._threads import spawn

_TICK_SECONDS = 0.001
_IDLE_TICKS = 100
_FIRST_BATCH = 32


class Crew:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._news: SimpleQueue[None] = SimpleQueue()
        self._workers: list[None] = []  # A counter that threads can share.

    def watch(self) -> None:
        _watchman.add(self)

    def start(self) -> None:
        """Have the step's tasks run off the calling thread, unless they already do."""
        if not self._workers and (waiting := self._machine.claimable()):
            self.hire(1)
            if waiting > 1:
                self.watch()

    def hire(self, count: int) -> None:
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


class _Watchman:
    def __init__(self) -> None:
        self._claims: dict[Crew, int] = {}  # How far each had come at the last look.
        self._on_duty = threading.Lock()

    def add(self, crew: Crew) -> None:
        self._claims[crew] = -1
        if self._on_duty.acquire(blocking=False):
            spawn(self._patrol)

    def _patrol(self) -> None:
        while True:
            idle = 0
            while idle < _IDLE_TICKS:
                time.sleep(_TICK_SECONDS)
                idle = 0 if self._claims else idle + 1
                self._look()
            self._on_duty.release()
            if not (self._claims and self._on_duty.acquire(blocking=False)):
                return

    def _look(self) -> None:
        for crew in list(self._claims):
            before, machine = self._claims.pop(crew), crew._machine
            if not (waiting := machine.claimable()):
                continue
            if machine.claims() == before:
                crew.hire(min(waiting, max(_FIRST_BATCH, len(crew._workers))))
            self._claims.setdefault(crew, machine.claims())


_watchman = _Watchman()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watchman.__init__)  # type: ignore[misc]
