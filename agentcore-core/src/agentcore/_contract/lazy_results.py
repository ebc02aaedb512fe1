"""Finishes the work of a tool whose function returns before doing it, as a coroutine or a generator does."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Generator, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from agentcore._concurrency.os_threads import in_lane
from agentcore._contract.attachments import Attachment
from agentcore._contract.errors import ToolError
from agentcore._contract.injection import ToolContext

_COMMON_RESULTS = frozenset({str, int, float, bool, dict, list, type(None)})  # Quicker than asking an ABC.
_MAX_ITEMS = 100_000
_MAX_MEGABYTES = 64
_MAX_DEPTH = 4
"""How far into an item it is measured and copied."""
_YIELDED = "_agentcore_yielded"
"""The attribute of an exception with what its generator had yielded. So the exception keeps its class."""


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
        ToolError: It has yielded too much, and was stopped.
        asyncio.CancelledError: The call was cancelled or timed out, so the iterator was stopped at an item.
    """
    iterator = iter(iterator)
    with _collecting() as collected:
        try:
            while not context.is_cancelled:
                collected.add(next(iterator))
        except StopIteration as end:
            return collected.items if end.value is None else [*collected.items, end.value]
        finally:
            if isinstance(iterator, Generator):
                iterator.close()
    import asyncio

    raise asyncio.CancelledError


async def _collect_async(iterator: AsyncIterator[Any]) -> list[Any]:
    import asyncio

    with _collecting() as collected:
        try:
            async for item in iterator:
                collected.add(item)
                await asyncio.sleep(0)  # One that never waits could otherwise not be cancelled.
        finally:
            if isinstance(iterator, AsyncGenerator):
                await iterator.aclose()
    return collected.items


def yielded_before(error: BaseException) -> list[Any]:
    """Return what a generator tool had yielded before it raised this error, or the error's direct cause.

    That work stands, though the call has failed. For any other error, the list is empty.
    """
    return list(getattr(error, _YIELDED, None) or getattr(error.__cause__, _YIELDED, ()))


class _Collected:
    """The items that an iterator has given so far."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._bytes = 0

    def add(self, item: object) -> None:
        """Keep an item. Raises ToolError if it passes a limit, as some item of an endless iterator will."""
        self._bytes += _size_of(item)
        self.items.append(_snapshot(item))
        if len(self.items) > _MAX_ITEMS or self._bytes > _MAX_MEGABYTES * 10**6:
            raise ToolError(
                f"The tool was stopped after {len(self.items):,} items, since a call may yield at most "
                f"{_MAX_ITEMS:,} items or {_MAX_MEGABYTES} MB. Ask for less at a time."
            )


@contextmanager
def _collecting() -> Iterator[_Collected]:
    """Give a new collection, and attach its items to any failure."""
    collected = _Collected()
    try:
        yield collected
    except Exception as error:
        if collected.items:
            vars(error)[_YIELDED] = collected.items
        raise


def _snapshot(item: object, depth: int = 0) -> object:
    """Return a copy of an item's dicts and lists, which the generator may change and yield again."""
    if depth < _MAX_DEPTH and type(item) is dict:
        return {key: _snapshot(value, depth + 1) for key, value in item.items()}
    if depth < _MAX_DEPTH and type(item) is list:
        return [_snapshot(value, depth + 1) for value in item]
    return item


def _size_of(value: object, depth: int = 0) -> int:
    """Return roughly how many bytes a value takes, with what it holds."""
    parts: Iterable[object]
    if depth == _MAX_DEPTH:
        parts = ()
    elif isinstance(value, Attachment):
        parts = [value.url]
    elif isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, list | tuple):
        parts = value
    else:
        parts = ()
    return sys.getsizeof(value) + sum(_size_of(part, depth + 1) for part in parts)
