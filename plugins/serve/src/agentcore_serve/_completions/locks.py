"""Named locks that hold across every server on one checkpointer, and die with their process."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.errors import ThreadBusyError

from .._off_loop import off_loop

POLL_SECONDS = 0.05
_FIRST_POLL_SECONDS = 0.002
"""A client's next message often comes just before its last one lets go, so the first waits are short."""


@dataclass(slots=True)
class _Claim:
    """One request's hold on a lock."""

    is_ending: bool = False
    """Whether its holder has only the checkpointer left to wait for."""


# The locks that this process holds, by checkpointer and name. A checkpointer's lock belongs to a whole
# process, so it cannot keep two requests of one process apart.
_claims: dict[tuple[Hashable, str], _Claim] = {}


class Locks:
    """The named locks of one app. They are the checkpointer's own, under names that no thread has."""

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        self._wanted: list[str] = []

    @asynccontextmanager
    async def holding(self, name: str, *, wait_seconds: float) -> AsyncIterator[None]:
        """Hold a lock. Raises ThreadBusyError if someone else still needs it after `wait_seconds`."""
        claim = _Claim()
        try:
            await self._acquire(name, claim, time.monotonic() + wait_seconds)
            yield
        finally:
            if _claims.get(self._key(name)) is claim:  # Also if this was cancelled as it got the lock.
                claim.is_ending = True
                await off_loop(self._saver, self._unlock, name)

    def announce_end(self, name: str) -> None:
        """Say that a lock which the caller holds is about to be free, so that nobody here gives up on it."""
        _claims[self._key(name)].is_ending = True

    def is_wanted(self, name: str) -> bool:
        """Whether another request to this server waits for the lock."""
        return name in self._wanted

    async def _acquire(self, name: str, claim: _Claim, deadline: float) -> None:
        """Claim the lock within this process, and then in the checkpointer."""
        pause = _FIRST_POLL_SECONDS
        self._wanted.append(name)
        try:
            while True:
                holder = _claims.setdefault(self._key(name), claim)
                if holder is claim and await off_loop(self._saver, self._try_lock, name):
                    return
                if time.monotonic() >= deadline and not holder.is_ending:
                    raise ThreadBusyError
                await asyncio.sleep(pause)
                pause = min(2 * pause, POLL_SECONDS)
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
