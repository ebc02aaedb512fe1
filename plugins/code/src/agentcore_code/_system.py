"""Answers what a script asks of the system: the time, random bytes and sleep.

Each answer is recorded, so a script that runs again after a pause takes the same path, and sleeps no more.
"""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any

from pydantic_monty import ExternalResult, OSPolicy

from agentcore import ToolError
from agentcore.runtime import get_runtime

POLICY: OSPolicy = {"datetime": "call_host", "sleep": "call_host", "random_start": "call_host"}
_MAX_RANDOM_BYTES = 65_536


class ScriptSystem:
    """The system of one script."""

    def __init__(self, max_sleep: float) -> None:
        self._max_sleep = max_sleep
        self._slept = 0.0

    async def answer(self, name: str, args: tuple[Any, ...]) -> ExternalResult | None:
        """The result of a system call. None for one that a script may not make, such as `open`."""
        value: object = None
        match name, args:
            case "time.time", _:
                value = get_runtime().now().timestamp()
            case "date.today", _:
                value = get_runtime().now().date()
            case "datetime.now", (zone,):
                now = get_runtime().now()
                value = now.replace(tzinfo=None) if zone is None else now.astimezone(zone)
            case "os.urandom", (size,) if size <= _MAX_RANDOM_BYTES:
                value = get_runtime().random().randbytes(size)
            case "time.sleep" | "asyncio.sleep", (seconds,):
                await self._sleep(seconds)
            case _:
                return None
        return {"return_value": value}

    async def _sleep(self, seconds: float) -> None:
        self._slept += max(seconds, 0)
        if not self._slept <= self._max_sleep:
            raise ToolError(f"The script was stopped: it may sleep for {self._max_sleep:g} seconds in all.")
        await get_runtime().aeffect("sleep", partial(asyncio.sleep, seconds), safe_to_repeat=True)
