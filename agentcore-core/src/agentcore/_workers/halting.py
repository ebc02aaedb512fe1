"""Ends a job early without cutting off an effect that is not safe to repeat.

The caller only asks, through the relay, and goes on following. The workers choose the moment.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from agentcore._journal.log.queues import off_loop
from agentcore._runtime.stop_switch import StopSwitch
from agentcore._workers.relay import HALTS, Relay
from agentcore.errors import AgentCoreError, JobCancelledError

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage
    from agentcore._workers.jobs import Job

Halt: TypeAlias = Literal["now", "after step"]
"""When a job is to end: as soon as no unsafe effect runs, or once its step has been committed."""

HALTED: Final = "halted"
"""What the relay says of a task or a job that has obeyed a halt. The thread's status is "stopped"."""

_POLL_SECONDS = 0.1


class JobHaltedError(JobCancelledError):
    """The workers have ended a job early, as its caller had asked."""


def newest_halt(relay: Relay) -> Halt | None:
    """The last halt that has been asked for since this relay last looked. It waits for the storage."""
    halts: list[Halt | None] = relay.take(HALTS)
    return halts[-1] if halts else None


class TaskSwitch(StopSwitch):
    """The stop switch of one task on a worker. The caller throws it by asking for a halt "now"."""

    def __init__(self, storage: Storage, job: Job) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(lambda: loop.call_soon_threadsafe(self._cancel))
        self._storage = storage
        self._relay = Relay(storage, job.thread, job.key)
        self._working: asyncio.Future[None] | None = None

    async def guard(self, work: Callable[[], Awaitable[None]]) -> None:
        """Do the work until it ends, or until the switch stops it."""
        await self._look()
        if self.has_stopped:
            return
        working = self._working = asyncio.ensure_future(work())
        try:
            while not (await asyncio.wait([working], timeout=_POLL_SECONDS))[0]:
                await self._look()
        finally:
            if working.cancel():
                await asyncio.wait([working])
        if not working.cancelled():
            working.result()

    async def _look(self) -> None:
        with suppress(AgentCoreError):  # The task's own writes will show a fault that lasts.
            if not self.is_requested and await off_loop(self._storage, newest_halt, self._relay) == "now":
                self.request()

    def _cancel(self) -> None:
        if self._working:
            self._working.cancel()
