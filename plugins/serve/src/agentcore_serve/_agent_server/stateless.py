"""The threads of runs that have named none, and when they go."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from agentcore.chat_state import PENDING_LABEL
from agentcore.checkpoint.base import BaseCheckpointSaver, Scalar
from agentcore.errors import ThreadBusyError

from .._caller import Caller
from .._failures import failure_from
from .._off_loop import off_loop
from .._site import Site
from .._threads import LABEL_PREFIX, TEMPORARY, Thread
from . import directory, states
from .directory import Entry

REJOIN_SECONDS = 300.0
"""How long a thread stays after its run has ended, for a client that comes for the result."""
_SWEEP_SECONDS = 60.0
_STATELESS = f"{LABEL_PREFIX}stateless"


def new_thread(caller: Caller, id: str, *, is_kept: bool) -> tuple[Thread, dict[str, Scalar]]:
    """Name the thread of a stateless run or cron, and give the labels that it needs."""
    if is_kept:
        return Thread(caller.user, id), {}
    return Thread(caller.user, TEMPORARY + id), {_STATELESS: True}


async def sweep_forever(site: Site, keep_seconds: float) -> None:
    """Delete the threads that are no longer needed. One that waits for someone has `keep_seconds`."""
    while True:
        await asyncio.sleep(min(_SWEEP_SECONDS, keep_seconds))
        for saver in directory.savers(site):
            try:
                await _sweep(site, saver, keep_seconds)
            except Exception as error:
                failure_from(error)  # This logs it. The next sweep tries again.


async def _sweep(site: Site, saver: BaseCheckpointSaver, keep_seconds: float) -> None:
    def find_expired() -> list[Entry]:
        infos = saver.list_threads(metadata={_STATELESS: True})
        entries = (directory.entry_of(site, saver, info) for info in infos)
        return [entry for entry in entries if entry and _has_expired(entry, keep_seconds)]

    for entry in await off_loop(saver, find_expired):
        if not await _is_needed(entry):
            with suppress(ThreadBusyError):
                await off_loop(saver, saver.discard_thread, entry.thread.id)


def _has_expired(entry: Entry, keep_seconds: float) -> bool:
    waits = entry.info.status == "paused" or entry.info.metadata.get(PENDING_LABEL)
    return entry.updated_at + (keep_seconds if waits else min(keep_seconds, REJOIN_SECONDS)) < time.time()


async def _is_needed(entry: Entry) -> bool:
    served = entry.served
    thread = entry.thread
    if served is None:
        return False
    if await served.runner.aopen_runs(thread.id) or await served.runner.aschedules(thread=thread.id):
        return True
    return await states.has_unknown_outcome(served, thread) or await served.info(thread) != entry.info
