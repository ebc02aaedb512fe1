"""The cap on the OS threads that run a program's blocking nodes, tasks and tools.

Calls of one function share a lane. Below the process's cap every call starts at once. At the cap, a call
waits in its lane, but only if that lane has its reserve of OS threads already. So a slow function holds up
no other. A call that is made inside another is in a deeper lane, and never waits behind its own callers.

An open run with a higher `max_concurrency` raises the cap to that. A call that is cancelled while it waits is
never made. The wait counts towards a node's or a step's timeout, but not towards a tool's.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial

Job = Callable[[], object]

DEFAULT_CAP = 1024
_RESERVE = 32
_SHORTAGE_SECONDS = 10.0
"""How long the cap stays lowered, once the system has refused an OS thread."""

_depth: ContextVar[int] = ContextVar("agentcore_lane_depth", default=0)


class NoOsThreadError(RuntimeError):
    """The system has refused an OS thread, and the call's lane has none that it could wait for."""


@dataclass(slots=True, eq=False)
class _Lane:
    key: Hashable
    running: int = 0
    waiting: deque[tuple[Context, Job]] = field(default_factory=deque)


class Lanes:
    """A process's lanes. A job must not raise, and runs in a copy of the context that it came from."""

    def __init__(self, spawn: Callable[[Job], None]) -> None:
        self._spawn = spawn
        self.reset()

    def reset(self) -> None:
        """Forget every job, as a forked child must."""
        self._lock = threading.RLock()
        self._lanes: dict[Hashable, _Lane] = {}
        self._backed_up: dict[_Lane, None] = {}
        """The lanes in which jobs wait."""
        self._running = 0
        self._raised_caps: dict[int, int] = {}
        self._shortage_cap = 0
        self._shortage_ends = 0.0

    def raise_cap(self, owner: object, cap: int) -> None:
        """Allow at least that many OS threads, until `restore_cap`."""
        if cap > DEFAULT_CAP:
            self._raised_caps[id(owner)] = cap

    def restore_cap(self, owner: object) -> None:
        self._raised_caps.pop(id(owner), None)

    def start(self, name: Hashable, job: Job) -> None:
        """Run the job as soon as its lane has room. Raises NoOsThreadError, and then it never runs."""
        with self._lock:
            lane = self._lane(name)
            lane.waiting.append((copy_context(), job))
            oldest = lane.waiting.popleft()
            if self._add_os_thread(lane, *oldest):
                return
            if lane.running:
                lane.waiting.appendleft(oldest)
                self._backed_up[lane] = None
            else:
                del self._lanes[lane.key]
                raise NoOsThreadError(
                    "The system lets this process start no more OS threads. "
                    "Raise its limit on processes or memory, or run less at once."
                )

    def try_start(self, name: Hashable, job: Job) -> bool:
        """Run the job if its lane has room now, and return whether it has."""
        with self._lock:
            lane = self._lane(name)
            has_started = self._add_os_thread(lane, copy_context(), job)
            if not lane.running:
                del self._lanes[lane.key]
            return has_started

    def _lane(self, name: Hashable) -> _Lane:
        key = (name, _depth.get())
        if (lane := self._lanes.get(key)) is None:
            lane = self._lanes[key] = _Lane(key)
        return lane

    def _has_room(self, lane: _Lane) -> bool:
        if self._shortage_ends and time.monotonic() < self._shortage_ends:
            return not lane.running or self._running < self._shortage_cap
        if lane.running < _RESERVE or self._running < DEFAULT_CAP:
            return True
        return self._running < max(self._raised_caps.copy().values(), default=0)

    def _add_os_thread(self, lane: _Lane, context: Context, job: Job) -> bool:
        if not self._has_room(lane):
            return False
        try:
            self._spawn(partial(self._serve, lane, [(context, job)]))
        except (RuntimeError, MemoryError):
            # The OS threads that this sets free serve the other lanes, and the journal.
            self._shortage_cap = self._running * 3 // 4
            self._shortage_ends = time.monotonic() + _SHORTAGE_SECONDS
            return False
        lane.running += 1
        self._running += 1
        return True

    def _serve(self, lane: _Lane | None, taken: list[tuple[Context, Job]]) -> None:
        """Run a job, and then those that wait. It comes in a list, so that it is freed when it ends."""
        while lane:
            _run_deeper(*taken.pop())
            with self._lock:
                lane = self._change_lane(lane)
                if lane:
                    taken.append(self._take(lane))

    def _change_lane(self, lane: _Lane) -> _Lane | None:
        """Leave a lane, and return the one to serve next: that which has the fewest OS threads."""
        if self._lanes.get(lane.key) is not lane:  # The job has forked, and this is the child.
            return None
        lane.running -= 1
        self._running -= 1
        if not lane.running:
            if lane.waiting:
                return lane
            del self._lanes[lane.key]
        if not self._backed_up:
            return None
        neediest = min(self._backed_up, key=lambda each: each.running)
        return neediest if self._has_room(neediest) else None

    def _take(self, lane: _Lane) -> tuple[Context, Job]:
        lane.running += 1
        self._running += 1
        if len(lane.waiting) == 1:
            del self._backed_up[lane]
        return lane.waiting.popleft()


def _run_deeper(context: Context, job: Job) -> None:
    context.run(_depth.set, context.get(_depth, 0) + 1)
    context.run(job)
