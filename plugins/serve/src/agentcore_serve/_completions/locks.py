"""Named locks that hold across every server on one checkpointer, and die with their process."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.errors import ThreadBusyError

from .._off_loop import off_loop

_POLL_SECONDS = 0.05
_FIRST_POLL_SECONDS = 0.002
"""A client's next message often comes just before its last one lets go, so the first waits are short."""

# The locks that this process holds, by checkpointer and name. A checkpointer's lock belongs to a whole
# process, so it cannot keep two requests of one process apart.
_claims: dict[tuple[Hashable, str], object] = {}


class Locks:
    """The named locks of one app. They are the checkpointer's own, under names that no thread has."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        self._wanted: list[str] = []

    @asynccontextmanager
    async def holding(self, name: str, *, wait_seconds: float) -> AsyncIterator[bool]:
        """Hold a lock, and yield whether that took a wait. Raises ThreadBusyError after `wait_seconds`."""
        claim = object()
        try:
            yield await self._acquire(name, claim, time.monotonic() + wait_seconds)
        finally:
            if _claims.get(self._key(name)) is claim:  # Also if this was cancelled as it got the lock.
                await off_loop(self._saver, self._unlock, name)

    def is_wanted(self, name: str) -> bool:
        """Whether another request to this server waits for the lock."""
        return name in self._wanted

    async def _acquire(self, name: str, claim: object, deadline: float) -> bool:
        """Claim the lock within this process, and then in the checkpointer. Returns whether it waited."""
        has_waited = False
        pause = _FIRST_POLL_SECONDS
        self._wanted.append(name)
        try:
            while True:
                holder = _claims.setdefault(self._key(name), claim)
                if holder is claim and await off_loop(self._saver, self._try_lock, name):
                    return has_waited
                if time.monotonic() >= deadline:
                    raise ThreadBusyError
                has_waited = True
                await asyncio.sleep(pause)
                pause = min(2 * pause, _POLL_SECONDS)
        finally:
            self._wanted.remove(name)

    def _try_lock(self, name: str) -> bool:
        """Take the checkpointer's lock, or else give up this process's claim."""
        is_locked = False
        try:
            is_locked = self._saver.try_lock(_stored_name(name))
        finally:
            if not is_locked:
                del _claims[self._key(name)]
        return is_locked

    def _unlock(self, name: str) -> None:
        try:
            self._saver.unlock(_stored_name(name))
        finally:
            del _claims[self._key(name)]

    def _key(self, name: str) -> tuple[Hashable, str]:
        return self._saver.location, name


def _stored_name(name: str) -> str:
    return f"serve-lock/{name}"
