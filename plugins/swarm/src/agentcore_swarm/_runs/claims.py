"""Who is starting or driving a run. The repository's locks tell only of other processes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

from agentcore.checkpoint.base import BaseCheckpointSaver

from .._errors import ValidationError

_RunKey = tuple[Hashable, str]
"""A repository's location, and a run's id."""

_starting: dict[_RunKey, object] = {}
_driven: list[_RunKey] = []


@asynccontextmanager
async def claim_new_id(saver: BaseCheckpointSaver, run_id: str) -> AsyncIterator[None]:
    """Hold an unused id while its run starts, and raise ValidationError for one that is taken.

    The thread's own lock is not enough: of two starts with one id, it would let the second in afterwards.
    """
    held = ExitStack()
    try:
        await _run_to_end(lambda: _claim(saver, run_id, held))
        yield
    finally:
        await _run_to_end(held.close)


def _claim(saver: BaseCheckpointSaver, run_id: str, held: ExitStack) -> None:
    """Take the id in this process and then in the repository. Closing `held` gives it back."""
    taken = ValidationError(f"The id {run_id!r} is taken. Choose another, or use result or resume.")
    key = (saver.location, run_id)
    claim = object()
    lock = f"agentcore-swarm/1/start/{run_id}"
    if _starting.setdefault(key, claim) is not claim:
        raise taken
    held.callback(_starting.pop, key)
    if not saver.try_lock(lock):
        raise taken
    held.callback(saver.unlock, lock)
    if saver.last_record(run_id):
        raise taken


async def _run_to_end(function: Callable[[], object]) -> None:
    """Call a function on an OS thread. A cancellation waits for it, so that no lock is left behind."""
    call = asyncio.get_running_loop().run_in_executor(None, function)
    try:
        await asyncio.shield(call)
    finally:
        while not call.done():
            with suppress(asyncio.CancelledError):  # The first one is raised after this.
                await asyncio.wait([call])


@contextmanager
def driving(saver: BaseCheckpointSaver, run_id: str) -> Iterator[None]:
    """Note that a caller in this process follows the run, for `is_driven`."""
    key = (saver.location, run_id)
    _driven.append(key)
    try:
        yield
    finally:
        _driven.remove(key)


def is_driven(saver: BaseCheckpointSaver, run_id: str) -> bool:
    """Return whether a caller follows the run, in this process or another."""
    return (saver.location, run_id) in _driven or bool(saver.is_locked(run_id))
