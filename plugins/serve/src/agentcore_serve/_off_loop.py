"""Keeps a checkpointer's waits off the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.memory import InMemorySaver

_T = TypeVar("_T")

_MAX_OS_THREADS = 8
# Not the loop's default executor, which an application's own blocking calls may fill.
_executors: WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPoolExecutor] = WeakKeyDictionary()


async def off_loop(saver: BaseCheckpointSaver, function: Callable[..., _T], *arguments: Any) -> _T:
    """Await a function that waits for the checkpointer, on an OS thread.

    A cancellation takes effect once the call has ended, so that no call outlasts the lock that it was made
    under, and none takes a lock unseen.
    """
    if type(saver) is InMemorySaver:  # It never waits, though a subclass may.
        return function(*arguments)
    loop = asyncio.get_running_loop()
    if loop not in _executors:
        _executors[loop] = ThreadPoolExecutor(_MAX_OS_THREADS, "agentcore-serve")
    call = loop.run_in_executor(_executors[loop], function, *arguments)
    try:
        return await asyncio.shield(call)
    finally:
        while not call.done():
            with suppress(asyncio.CancelledError):  # The first one is raised after this.
                await asyncio.wait([call])
