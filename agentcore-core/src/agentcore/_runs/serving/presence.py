"""Tells the Runners that are alive from those that have died, by a lock that each holds for its life."""

from __future__ import annotations

import os

from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Log, wait_for_log
from agentcore.errors import ThreadBusyError


class Presence:
    """One Runner's name among those that share a checkpointer.

    Nothing rests on it for safety. If a Runner is taken for dead, the thread's own lock and its records
    still keep a run from being done twice.
    """

    def __init__(self, storage: Storage) -> None:
        self.id = os.urandom(8).hex()
        self._storage = storage
        self._lock: Log | None = None

    async def announce(self) -> None:
        """Take the lock, or take it anew after a connection has been lost."""
        await off_loop(self._storage, self._announce)

    def withdraw(self) -> None:
        """Let the lock go. This blocks."""
        lock = self._lock
        self._lock = None
        if lock:
            lock.close()

    async def is_alive(self, server: str) -> bool:
        return await off_loop(self._storage, self._is_alive, server)

    def _announce(self) -> None:
        self.withdraw()
        self._lock = wait_for_log(self._storage, _lock_name(self.id), reads_head=False)

    def _is_alive(self, server: str) -> bool:
        try:
            Log(self._storage, _lock_name(server), reads_head=False).close()
        except ThreadBusyError:
            return True
        return False


def _lock_name(server: str) -> str:
    return f"\x1fserver/{server}"
