"""Tells the Runners that are alive from those that have died, by a lock that each holds for its life."""

from __future__ import annotations

import os

from agentcore._journal.log.inboxes import is_alive, lock_of_server
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Log, wait_for_log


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
        return await off_loop(self._storage, is_alive, self._storage, server)

    def _announce(self) -> None:
        self.withdraw()
        self._lock = wait_for_log(self._storage, lock_of_server(self.id), reads_head=False)
