"""Named locks that hold across every server on one checkpointer, and die with their process."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.errors import ThreadBusyError

_POLL_SECONDS = 0.05
_FIRST_POLL_SECONDS = 0.002
"""A client's next message often comes just before its last one lets go, so the first waits are short."""


class Locks:
    """The named locks of one app. They are the checkpointer's own, under names that no thread has."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        self._wanted: list[str] = []

    @asynccontextmanager
    async def holding(self, name: str, *, wait_seconds: float) -> AsyncIterator[bool]:
        """Hold a lock, and yield whether that took a wait. Raises ThreadBusyError after `wait_seconds`."""
        async with AsyncExitStack() as held:
            yield await self._acquire(name, held, time.monotonic() + wait_seconds)

    def is_wanted(self, name: str) -> bool:
        """Whether another request to this server waits for the lock."""
        return name in self._wanted

    async def _acquire(self, name: str, held: AsyncExitStack, deadline: float) -> bool:
        """Take the lock, for `held` to release. Returns whether it waited."""
        has_waited = False
        pause = _FIRST_POLL_SECONDS
        self._wanted.append(name)
        try:
            while True:
                try:
                    await held.enter_async_context(self._saver.alock(f"serve-lock/{name}"))
                except ThreadBusyError:
                    if time.monotonic() >= deadline:
                        raise
                else:
                    return has_waited
                has_waited = True
                await asyncio.sleep(pause)
                pause = min(2 * pause, _POLL_SECONDS)
        finally:
            self._wanted.remove(name)
