"""Keeps a Runner's state on one event loop, whichever OS thread or loop calls it."""

from __future__ import annotations

import asyncio
import atexit
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing, suppress
from typing import TypeVar

from agentcore._concurrency.event_loops import wait_for
from agentcore._runs.records import RunnerClosedError
from agentcore._runs.service import Service

T = TypeVar("T")


class HomeLoop:
    """The loop of a Runner's first call: the caller's own if it is async, and otherwise the shared one.

    Runs belong on the caller's loop, since their tools may use clients that are bound to it.
    """

    def __init__(self, make_service: Callable[[], Service], drain_seconds: float) -> None:
        self._make_service = make_service
        self._drain_seconds = drain_seconds
        self._lock = threading.Lock()
        self._home: tuple[asyncio.AbstractEventLoop, Service] | None = None
        self._draining: asyncio.Future[None] | None = None

    async def acall(self, work: Callable[[Service], Awaitable[T]]) -> T:
        """Do the work on the home loop."""
        loop, service = self._settle()
        if loop is not asyncio.get_running_loop():
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.acall(work), loop))
        await service.ready()
        return await work(service)

    def call(self, work: Callable[[Service], Awaitable[T]]) -> T:
        self._check_may_block()
        if self._home is None:
            atexit.register(self.close)  # The shared loop would die with the process, in the middle of runs.
        return wait_for(self.acall(work))

    async def aiterate(
        self, produce: Callable[[Service], AsyncGenerator[T, None]]
    ) -> AsyncGenerator[T, None]:
        loop, service = self._settle()
        await self.acall(Service.ready)
        items = produce(service)
        if loop is asyncio.get_running_loop():
            async with aclosing(items):
                async for item in items:
                    yield item
            return
        # It holds nothing that must be released, so one that is left early may wait for the collector.
        while batch := await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_next(items), loop)):
            yield batch[0]

    def iterate(self, produce: Callable[[Service], AsyncGenerator[T, None]]) -> Generator[T, None, None]:
        self.call(Service.ready)
        assert self._home is not None
        loop, service = self._home
        items = produce(service)
        while batch := wait_for(_next(items), loop=loop):
            yield batch[0]

    async def aclose(self) -> None:
        if self._home is None:
            return
        loop, service = self._home
        if loop.is_closed():
            service.abandon()
        elif loop is not asyncio.get_running_loop():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.aclose(), loop))
        else:
            self._draining = self._draining or asyncio.ensure_future(service.drain(self._drain_seconds))
            await asyncio.shield(self._draining)

    def close(self) -> None:
        self._check_may_block()
        atexit.unregister(self.close)
        wait_for(self.aclose())

    def _settle(self) -> tuple[asyncio.AbstractEventLoop, Service]:
        """The home loop and its service. If that loop has ended, the running one takes its place."""
        if self._draining and self._draining.done():
            raise RunnerClosedError("This Runner has been closed. Make another.")
        with self._lock:
            if self._home and self._home[0].is_closed():
                self._home[1].abandon()
                self._home = None
            self._home = self._home or (asyncio.get_running_loop(), self._make_service())
            return self._home

    def _check_may_block(self) -> None:
        with suppress(RuntimeError):
            if self._home is None or self._home[0] is not asyncio.get_running_loop():
                return
            raise TypeError("This would block the event loop that the Runner works on. Use its async method.")


async def _next(items: AsyncGenerator[T, None]) -> list[T]:
    """A list of the next item, which is empty at the end."""
    async for item in items:
        return [item]
    return []
