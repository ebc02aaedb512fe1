"""Lets an async stream that its consumer has left end, before the next run asks for its thread.

`break` does not close an async generator. The event loop does, some turns later.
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
"""The loop takes two turns to close each generator that passes the stream on."""
_POLL_SECONDS = 0.001

_followed: dict[Hashable, Run] = {}
"""By its thread, each root run that an async stream follows."""


def _thread_of(run: Run) -> Hashable | None:
    saver = run.journal.saver
    return None if saver is None or run.place.caller else (saver.location, run.place.thread_id)


def note_followed(run: Run) -> None:
    """Let the next run of this one's thread find it, until `forget_followed`."""
    if thread := _thread_of(run):
        _followed[thread] = run


def forget_followed(run: Run) -> None:
    thread = _thread_of(run)
    if _followed.get(thread) is run:
        del _followed[thread]


async def wait_for_left_stream(run: Run) -> None:
    """If the run's thread is held by a stream that was left while a node ran, wait until that has ended."""
    if not _followed or (holder := _followed.get(_thread_of(run))) is None:
        return
    for _ in range(_TURNS):
        if not (holder.machine.running() and any(stream.is_suspended for stream in holder.streams)):
            break
        await asyncio.sleep(0)
    deadline = time.monotonic() + 2 * GRACE_SECONDS  # Its nodes get one for their cleanups.
    while holder.is_open and holder.machine.is_halted() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
