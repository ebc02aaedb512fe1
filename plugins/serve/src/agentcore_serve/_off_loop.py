"""Keeps a checkpointer's waits off the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.memory import InMemorySaver

_T = TypeVar("_T")


async def off_loop(saver: BaseCheckpointSaver, function: Callable[..., _T], *arguments: Any) -> _T:
    """Await a function that waits for the checkpointer, on an OS thread.

    A cancellation takes effect once the call has ended, so that no call outlasts the lock that it was made
    under, and none takes a lock unseen.
    """
    if type(saver) is InMemorySaver:  # It never waits, though a subclass may.
        return function(*arguments)
    call = asyncio.ensure_future(run_in_threadpool(function, *arguments))
    try:
        return await asyncio.shield(call)
    finally:
        while not call.done():
            with suppress(asyncio.CancelledError):  # The first one is raised after this.
                await asyncio.wait([call])
