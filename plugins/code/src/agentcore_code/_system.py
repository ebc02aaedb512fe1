"""Answers what a script asks of the system: the time, random bytes and sleep.

Each answer is recorded, so a script that runs again after a pause takes the same path, and sleeps no more.
"""

from __future__ import annotations

import asyncio
from collections.abc import Container
from functools import partial

from pydantic_monty import AsyncFunctionSnapshot, ExternalResult, ExternalSettledResult, OSPolicy

from agentcore import ToolError
from agentcore.runtime import get_runtime

POLICY: OSPolicy = {"datetime": "call_host", "sleep": "call_host", "random_start": "call_host"}
_MAX_RANDOM_BYTES = 65_536


class ScriptSystem:
    """The system of one script."""

    def __init__(self, max_sleep: float) -> None:
        self._max_sleep = max_sleep
        self._slept = 0.0
        self._timers: dict[int, float] = {}
        """When each `asyncio.sleep` ends, by its future's id. Only sleeping brings that nearer."""

    async def answer(self, call: AsyncFunctionSnapshot) -> ExternalResult | None:
        """The result of a system call. None for one that a script may not make, such as `open`."""
        value: object = None
        match call.function_name, call.args:
            case "time.time", _:
                value = get_runtime().now().timestamp()
            case "date.today", _:
                value = get_runtime().now().date()
            case "datetime.now", (zone,):
                now = get_runtime().now()
                value = now.replace(tzinfo=None) if zone is None else now.astimezone(zone)
            case "os.urandom", (size,) if size <= _MAX_RANDOM_BYTES:
                value = get_runtime().random().randbytes(size)
            case "time.sleep", (seconds,):
                await self._sleep_until(self._slept + seconds)
            case "asyncio.sleep", (seconds,):
                self._timers[call.call_id] = self._slept + seconds
                return {"future": ...}
            case _:
                return None
        return {"return_value": value}

    async def next_timers(self, pending: Container[int]) -> dict[int, ExternalSettledResult]:
        """Sleep until the first of these futures' timers ends, and give the results of all that have."""
        timers = {id: end for id, end in self._timers.items() if id in pending}
        await self._sleep_until(min(timers.values()))
        return {id: {"return_value": None} for id, end in timers.items() if end <= self._slept}

    async def _sleep_until(self, end: float) -> None:
        seconds = end - self._slept
        if seconds <= 0:
            return
        self._slept = end
        if end > self._max_sleep:
            raise ToolError(f"The script was stopped: it may sleep for {self._max_sleep:g} seconds in all.")
        await get_runtime().aeffect("sleep", partial(asyncio.sleep, seconds), safe_to_repeat=True)
