"""Named locks that hold across every server on one checkpointer, and die with their process."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.errors import ThreadBusyError

POLL_SECONDS = 0.05

# The locks that this process holds, by checkpointer and name. A checkpointer's lock belongs to a whole
# process, so it cannot keep two requests of one process apart.
_holders: dict[tuple[Hashable, str], object] = {}


class Locks:
    """The named locks of one app. They are the checkpointer's own, under names that no thread has."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        self._wanted: list[str] = []

    @asynccontextmanager
    async def holding(self, name: str, *, wait_seconds: float) -> AsyncIterator[None]:
        """Hold a lock. Raises ThreadBusyError if someone else still has it after `wait_seconds`."""
        deadline = time.monotonic() + wait_seconds
        self._wanted.append(name)
        try:
            while not self._try_lock(name):
                if time.monotonic() >= deadline:
                    raise ThreadBusyError
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._wanted.remove(name)
        try:
            yield
        finally:
            self._unlock(name)

    def is_wanted(self, name: str) -> bool:
        """Whether another request to this server waits for the lock."""
        return name in self._wanted

    def _try_lock(self, name: str) -> bool:
        """Claim the lock within this process, and then in the checkpointer."""
        key = (self._saver.location, name)
        claim = object()
        if _holders.setdefault(key, claim) is not claim:
            return False
        is_locked = False
        try:
            is_locked = self._saver.try_lock(_stored_name(name))
        finally:
            if not is_locked:
                del _holders[key]
        return is_locked

    def _unlock(self, name: str) -> None:
        try:
            self._saver.unlock(_stored_name(name))
        finally:
            del _holders[self._saver.location, name]


def _stored_name(name: str) -> str:
    return f"serve-lock/{name}"
