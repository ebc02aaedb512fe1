"""Finishes the work of a tool whose function returns before doing it, as a coroutine or a generator does."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Generator, Hashable, Iterator
from functools import partial
from typing import Any

from agentcore._concurrency.os_threads import in_lane
from agentcore._contract.injection import ToolContext

_COMMON_RESULTS = frozenset({str, int, float, bool, dict, list, type(None)})  # Quicker than asking an ABC.


def is_lazy(result: object) -> bool:
    """Whether a function's result is still to be worked out."""
    return type(result) not in _COMMON_RESULTS and isinstance(result, Awaitable | AsyncIterator | Iterator)


async def finish(result: Any, context: ToolContext[Any], lane: Hashable) -> Any:
    """Await or run a result until it is a plain value. A sync iterator runs on an OS thread of the lane."""
    while isinstance(result, Awaitable):
        result = await result
    if isinstance(result, AsyncIterator):
        return await _collect_async(result)
    if isinstance(result, Iterator):
        return await in_lane(lane, partial(collect, result, context))
    return result


def collect(iterator: Iterator[Any], context: ToolContext[Any]) -> list[Any]:
    """Return an iterator's items, and after them what a generator returns, unless that is None.

    Raises:
        asyncio.CancelledError: The call was cancelled or timed out, so the iterator was stopped at an item.
    """
    items = []
    iterator = iter(iterator)
    try:
        while not context.is_cancelled:
            items.append(next(iterator))
    except StopIteration as end:
        return items if end.value is None else [*items, end.value]
    finally:
        if isinstance(iterator, Generator):
            iterator.close()
    import asyncio

    raise asyncio.CancelledError


async def _collect_async(iterator: AsyncIterator[Any]) -> list[Any]:
    import asyncio

    items = []
    try:
        async for item in iterator:
            items.append(item)
            await asyncio.sleep(0)  # One that never waits could otherwise not be cancelled.
    finally:
        if isinstance(iterator, AsyncGenerator):
            await iterator.aclose()
    return items
