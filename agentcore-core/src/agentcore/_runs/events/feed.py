"""What a run in this process has done lately, for its followers. The run never waits for one of them."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from agentcore._contract.chunks import Reasoning
from agentcore._runs.events.types import RunEnd, Step

_MAX_ITEMS = 20_000
_MAX_STEPS = 64
"""Each holds a state."""


class Piece(NamedTuple):
    """A piece of the message that a model is writing."""

    message_id: str
    chunk: str | Reasoning


class NumberedStep(NamedTuple):
    """A step, and the ordinal of the checkpoint that it ends with."""

    ordinal: int
    step: Step


class Feed:
    """A run's latest items: each is a Piece, a NumberedStep, or an event's data. They are numbered from 0.

    A follower that falls behind them goes on from the journal.
    """

    def __init__(self) -> None:
        self.is_live = False
        """Whether this process is doing the run."""
        self.is_relayed = False
        """Whether its items are being copied for other processes."""
        self.end: RunEnd | None = None
        self.count = 0
        self._items: deque[Any] = deque(maxlen=_MAX_ITEMS)
        self._starts: dict[int, int] = {}
        """By the ordinal of a checkpoint, the number of the first item after it. Ordinals rise."""
        self._waiters: list[asyncio.Future[None]] = []

    def expect(self) -> None:
        """This process has taken the run, so `begin` or `close` will follow."""
        self.is_live = True

    async def begun(self) -> None:
        """Wait until a run that is expected here has begun, or is given up."""
        while self.is_live and not self._starts:
            await self.changed()

    def begin(self, ordinal: int) -> None:
        """Begin a try at the run. The journal has all that it has done up to that checkpoint, if any."""
        self._items.clear()
        self.count += 1  # So that whoever was following an earlier try has fallen behind.
        self._starts = {ordinal: self.count}
        self.wake()

    def add(self, item: object) -> None:
        self._items.append(item)
        self.count += 1
        if type(item) is NumberedStep:
            self._starts[item.ordinal] = self.count
            if len(self._starts) > _MAX_STEPS:
                del self._starts[next(iter(self._starts))]
                self._drop_before(next(iter(self._starts.values())))
        if self._waiters:
            self.wake()

    def close(self, end: RunEnd | None) -> None:
        """This process is done with the run. Without an `end`, another has it or will."""
        self.is_live = False
        self.end = end
        if end is None:
            self._starts = {}
            self._items.clear()
        self.wake()

    @property
    def first(self) -> int:
        """The number of the oldest item that it still has."""
        return self.count - len(self._items)

    @property
    def last_ordinal(self) -> int:
        return next(reversed(self._starts), 0)

    def start_after(self, ordinal: int) -> int | None:
        """The number of the first item after a checkpoint. That item may be dropped, but no step after it."""
        following = next((number for each, number in self._starts.items() if each > ordinal), None)
        has_dropped_step = following is not None and following <= self.first
        return None if has_dropped_step else self._starts.get(ordinal)

    def since(self, number: int) -> Sequence[Any]:
        """The items from that number on."""
        if number == self.count - 1 and self._items:
            return [self._items[-1]]
        return list(islice(reversed(self._items), self.count - number))[::-1]

    async def changed(self, seconds: float | None = None) -> None:
        """Wait for an item or a change of state, or for that long."""
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters.append(waiter)
        timer = None if seconds is None else loop.call_later(seconds, self.wake)
        try:
            await waiter
        finally:
            if timer:
                timer.cancel()

    def wake(self) -> None:
        waiters = self._waiters
        self._waiters = []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _drop_before(self, number: int) -> None:
        for _ in range(number - self.first):
            self._items.popleft()
