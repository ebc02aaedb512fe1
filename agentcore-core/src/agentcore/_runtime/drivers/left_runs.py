"""Lets an async run that its caller has left end, before the next run asks for its thread.

Neither `break` nor `task.cancel()` ends a run at once. The event loop does, some turns later.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Hashable
from typing import TYPE_CHECKING

from agentcore._runtime.streams.stream import GRACE_SECONDS

if TYPE_CHECKING:
    from agentcore._runtime.run import Run

_TURNS = 32
"""The loop takes about two for each generator or task between the caller and the run."""
_POLL_SECONDS = 0.001

_driven: dict[Hashable, Run] = {}
"""By its thread, each root run that an asyncio driver waits for."""


def _thread_of(run: Run) -> Hashable | None:
    saver = run.journal.saver
    return None if saver is None or run.place.caller else (saver.location, run.place.thread_id)


def note_driven(run: Run) -> None:
    """Let the next run of this one's thread find it, until `forget_driven`."""
    if thread := _thread_of(run):
        _driven[thread] = run


def forget_driven(run: Run) -> None:
    if _driven and _driven.get(thread := _thread_of(run)) is run:
        del _driven[thread]


async def wait_for_left_run(run: Run) -> None:
    """If the run's thread is held by one that its caller has left, wait until that has ended.

    Raises:
        ThreadBusyError: The other had not been left, and has finished meanwhile. This may be its double.
    """
    if not _driven or (holder := _driven.get(_thread_of(run))) is None:
        return
    if not holder.is_open or holder.can_give_way():
        return
    for _ in range(_TURNS):
        await asyncio.sleep(0)
    deadline = time.monotonic() + 2 * GRACE_SECONDS  # Its nodes get one for their cleanups.
    while holder.is_open and holder.machine.is_halted() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    if not (holder.is_open or holder.was_stopped):
        from agentcore._journal.log.commits import busy

        raise busy(run.place.thread_id)
