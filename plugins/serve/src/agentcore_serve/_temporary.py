"""The threads of requests that have named none, and when they go.

A chat completion's thread goes when its turn ends, if it called no tool and had no key. If it called a tool,
had no key and sent its answer, it stays for 30 minutes at most. Any other stays for `keep_seconds` after its
last change, and one with an unknown outcome until that is reconciled. Once a request with a key has its
answer, its thread keeps only that turn, unless it needed an approval.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from agentcore.chat_state import PENDING_LABEL
from agentcore.checkpoint.base import Scalar, ThreadInfo

from ._failures import log_failure
from ._locks import Locks
from ._off_loop import off_loop
from ._served import Served
from ._threads import LABEL_PREFIX, TEMPORARY, Thread
from ._waiting import unknown_outcomes

# Keys in the metadata of a temporary thread.
IS_TEMPORARY = f"{LABEL_PREFIX}temporary"
KEEP_SECONDS = f"{LABEL_PREFIX}keep_seconds"
"""How long it stays after its last change, if it has a time of its own."""
REQUEST = f"{LABEL_PREFIX}request"
"""The digest of the request whose retries come back to it. They hold the lock of that name."""

_REJOIN_SECONDS = 300.0
"""How long any other stays after its run has ended, for a client that comes for the result."""
_SWEEP_SECONDS = 60.0


def new_thread(user: str, id: str, *, is_kept: bool) -> tuple[Thread, dict[str, Scalar]]:
    """Name the thread of a stateless run or cron, and give the labels that it needs."""
    if is_kept:
        return Thread(user, id), {}
    return Thread(user, TEMPORARY + id), {IS_TEMPORARY: True}


class Sweeper:
    """Deletes the temporary threads that have expired, and that nothing needs any longer."""

    def __init__(self, served: Iterable[Served], keep_seconds: float) -> None:
        self._served = list(served)
        self._keep_seconds = keep_seconds
        self._interval = min(_SWEEP_SECONDS, keep_seconds)
        self._overdue_at = 0.0

    async def sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(max(self._interval, 1))
            await self._sweep()

    async def catch_up(self) -> None:
        """Sweep now if the background has fallen behind, as after a restart."""
        if time.monotonic() >= self._overdue_at:
            await self._sweep()

    async def _sweep(self) -> None:
        self._overdue_at = time.monotonic() + 2 * self._interval
        for served in self._served:
            with _logging_errors():
                for info in await off_loop(served.saver, self._expired, served):
                    with _logging_errors():
                        await _delete_unless_needed(served, info)
                    await asyncio.sleep(0)

    def _expired(self, served: Served) -> list[ThreadInfo]:
        now = time.time()
        found = filter(served.owns, served.saver.find_threads(metadata={IS_TEMPORARY: True}))
        return [info for info in found if info.microseconds / 1e6 + self._seconds_for(info) < now]

    def _seconds_for(self, info: ThreadInfo) -> float:
        if KEEP_SECONDS in info.metadata:
            return float(info.metadata[KEEP_SECONDS])
        waits = info.status == "paused" or info.metadata.get(PENDING_LABEL)
        return self._keep_seconds if waits else min(self._keep_seconds, _REJOIN_SECONDS)


@contextmanager
def _logging_errors() -> Iterator[None]:
    """One thread that is busy or damaged must not hold up the others. The next sweep tries it again."""
    try:
        yield
    except Exception as error:
        log_failure(error)


async def _delete_unless_needed(served: Served, info: ThreadInfo) -> None:
    async with Locks(served.saver).holding(str(info.metadata.get(REQUEST, info.id)), wait_seconds=0):
        if not await _is_needed(served, info):
            await off_loop(served.saver, served.saver.discard_thread, info.id)


async def _is_needed(served: Served, info: ThreadInfo) -> bool:
    thread = Thread.from_id(info.id)
    if thread is None:
        return True
    if await served.runner.aopen_runs(thread.id) or await served.runner.aschedules(thread=thread.id):
        return True
    # The thread is the only record of such a call, so it stays until the call is reconciled.
    if not served.is_in_memory and await unknown_outcomes(served, thread):
        return True
    return await served.info(thread) != info  # A request has just used it.
