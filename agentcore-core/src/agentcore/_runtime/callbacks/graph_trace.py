"""The entry that a traced call of a graph gets, and the driver that ends it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackManager, CallbackManager

from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._runtime.callbacks.chain_runs import ChainRun
from agentcore._runtime.callbacks.detection import is_own, running_config
from agentcore._runtime.callbacks.node_runs import NodeRuns
from agentcore._runtime.settings import DEFAULTS, Config, identifiers, merge

if TYPE_CHECKING:
    from agentcore._runtime.drivers.driver import OpenDriver
    from agentcore._runtime.executable import Executable


def new_trace(graph: Executable, config: Config | None, *, is_async: bool) -> GraphTrace | None:
    """The trace of a call, or None if it turns out that no handler would hear of it."""
    settings = merge(merge(DEFAULTS, graph.config), config)
    given = [(each or {}).get("callbacks") for each in (running_config(), graph.config, config)]
    manager_class = AsyncCallbackManager if is_async else CallbackManager
    callbacks = manager_class.configure(
        _joined(given),
        inheritable_tags=settings["tags"],
        inheritable_metadata={**identifiers(settings), **settings["metadata"]},
    )
    if not callbacks.handlers:
        return None
    if "ls_integration" not in callbacks.metadata:  # LangSmith picks its view of a trace by this.
        callbacks.add_metadata({"ls_integration": "langgraph"})
    return GraphTrace(graph, callbacks, settings, is_async=is_async)


def _joined(given: list[Any]) -> BaseCallbackManager:
    """One manager for several lists and managers. The last manager says whose child the call is."""
    managers = [each for each in given if isinstance(each, BaseCallbackManager)]
    joined = managers[-1].copy() if managers else CallbackManager([])
    for each in given:
        for handler in getattr(each, "inheritable_handlers", each) or ():
            if not _has_same(joined, handler):
                joined.add_handler(handler)
    for handler in list(filter(is_own, joined.handlers)):  # Each run adds those that suit it.
        joined.remove_handler(handler)
    return joined


def _has_same(manager: BaseCallbackManager, handler: Any) -> bool:
    """Whether it has the handler, or one of the copies that langchain-core makes of a tracer."""
    runs = getattr(handler, "run_map", handler)
    return any(getattr(other, "run_map", other) is runs for other in manager.handlers)


class GraphTrace:
    """The entries of one call: the graph's own, and its nodes'. A `@task` has none but its node's."""

    def __init__(
        self, graph: Executable, callbacks: BaseCallbackManager, settings: Config, *, is_async: bool
    ) -> None:
        self._graph = graph
        self._callbacks = callbacks
        self._is_async = is_async
        self._run_id = settings.get("run_id")
        self._entry = None if graph._is_inline else ChainRun(callbacks, settings.get("run_name", graph.name))

    def open(self, input: Any, open_run: Callable[[NodeRuns], OpenDriver]) -> OpenDriver:
        """Start the graph's entry, and then its run, whose terms must have the NodeRuns."""
        run_unsuspended(self._start(input))
        try:
            return TracedDriver(open_run(self._nodes), self)
        except BaseException as error:
            run_unsuspended(self.fail(error))
            raise

    async def aopen(self, input: Any, open_run: Callable[[NodeRuns], Awaitable[OpenDriver]]) -> OpenDriver:
        """`open` for asyncio."""
        await self._start(input)
        try:
            return TracedDriver(await open_run(self._nodes), self)
        except BaseException as error:
            await self.fail(error)
            raise

    async def _start(self, input: Any) -> None:
        if self._entry:
            async with self._entry.failing():
                await self._entry.start(input, self._run_id)
        callbacks = self._entry.child() if self._entry else self._callbacks
        self._nodes = NodeRuns(self._graph, callbacks, is_async=self._is_async)

    async def flush(self) -> None:
        """Wait until the handlers have heard of all the nodes that have ended."""
        await self._nodes.flush()

    async def end(self, output: Any) -> None:
        try:
            await self._nodes.close()
        except BaseException as error:  # A cancellation, or a handler with `raise_error`.
            await self.fail(error)
            raise
        if self._entry:
            await self._entry.end(output)

    async def fail(self, error: BaseException) -> None:
        if self._is_async and not asyncio._get_running_loop():  # It is being collected.
            return
        try:
            await self._nodes.close()
        finally:
            if self._entry:
                await self._entry.fail(error)


class TracedDriver:
    """An open driver, which ends the graph's entry when its run has ended. A root's pause is no error."""

    def __init__(self, driver: OpenDriver, trace: GraphTrace) -> None:
        self._driver = driver
        self._trace = trace
        self.run = driver.run
        self.stream = driver.stream

    def complete(self) -> None:
        try:
            self._driver.complete()
        except BaseException as error:
            run_unsuspended(self._trace.fail(error))
            raise
        run_unsuspended(self._trace.end(self.run.output()))

    async def acomplete(self) -> None:
        try:
            await self._driver.acomplete()
        except BaseException as error:
            await self._trace.fail(error)
            raise
        await self._trace.end(self.run.output())

    def follow(self) -> Iterator[Any]:
        try:
            yield from self._driver.follow()
        except BaseException as error:
            run_unsuspended(self._trace.fail(error))
            raise
        run_unsuspended(self._trace.end(self.run.output()))

    async def afollow(self) -> AsyncGenerator[Any, None]:
        try:
            async with aclosing(self._driver.afollow()) as chunks:
                async for chunk in chunks:
                    await self._trace.flush()
                    yield chunk
        except BaseException as error:
            await self._trace.fail(error)
            raise
        await self._trace.end(self.run.output())
