"""Lets one coroutine serve `invoke` and `ainvoke`: in the blocking mode, nothing that it awaits suspends."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from agentcore._concurrency.event_loops import run_unsuspended, wait_for
from agentcore._concurrency.os_threads import in_thread, lanes
from agentcore._journal.log import queues
from agentcore._journal.log.storage import Head, Storage
from agentcore._journal.log.writer import Log, pending_release
from agentcore._runtime.tasks.effects import Effect
from agentcore.errors import GraphInterrupt
from agentcore.graph._calls import is_async

T = TypeVar("T")
Job = Callable[[], Coroutine[Any, Any, T]]


class Blocking:
    """The mode of `invoke`: each method does its work on the calling OS thread, and never suspends."""

    is_async = False

    async def invoke(self, runnable: Any, *arguments: Any) -> Any:
        """Call an object that has `invoke`, and perhaps `ainvoke`."""
        return runnable.invoke(*arguments)

    async def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call a function, sync or async."""
        result = function(*arguments, **keywords)
        return wait_for(result) if isinstance(result, Coroutine) else result

    async def wait(self, awaitable: Awaitable[T]) -> T:
        return wait_for(AWAITING.wait(awaitable))

    async def read_head(self, saver: Storage, thread: str) -> Head:
        """Where a thread ends, once a run that has just left it has written all that it had."""
        while release := pending_release(saver, thread):
            release.result()
        [head] = saver.read_heads([thread])
        return head

    async def use_storage(self, saver: Storage, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function that may wait for the checkpointer."""
        return function(*arguments)

    async def flush(self, log: Log) -> None:
        log.flush()

    perform = staticmethod(Effect.around)

    async def gather(self, jobs: Sequence[Job[T]], limit: int) -> list[T]:
        """Run the jobs, `limit` at once. Each runs to its end, whatever becomes of the others."""
        context = copy_context()
        if len(jobs) == 1:
            return [context.run(run_unsuspended, jobs[0]())]
        outcomes: list[Any] = [None] * len(jobs)
        waiting = iter(list(enumerate(jobs)))  # Unlike a generator, this can be shared by OS threads.

        def serve(done: Future[None]) -> None:
            for index, job in waiting:
                try:
                    outcomes[index] = context.copy().run(run_unsuspended, job())
                except BaseException as error:
                    outcomes[index] = error
            done.set_result(None)

        workers = [Future[None]() for _ in jobs[:limit]]
        started = [worker for worker in workers if lanes.try_start(Blocking, partial(serve, worker))]
        if not started:
            serve(Future())
        for worker in started:
            worker.result()
        return _results(outcomes)


class Awaiting:
    """The mode of `ainvoke`: coroutines are awaited, and blocking functions get an OS thread."""

    is_async = True

    async def invoke(self, runnable: Any, *arguments: Any) -> Any:
        if hasattr(runnable, "ainvoke"):
            return await runnable.ainvoke(*arguments)
        return await in_thread(runnable.invoke, *arguments)

    async def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if is_async(function):
            return await function(*arguments, **keywords)
        result = await in_thread(function, *arguments, **keywords)
        return await result if isinstance(result, Awaitable) else result

    async def wait(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    async def read_head(self, saver: Storage, thread: str) -> Head:
        if saver._is_in_memory:
            return await BLOCKING.read_head(saver, thread)
        while release := pending_release(saver, thread):
            await release
        return await queues.read_head(saver, thread)

    async def flush(self, log: Log) -> None:
        await log.aflush()

    use_storage = staticmethod(queues.off_loop)
    perform = staticmethod(Effect.arun)

    async def gather(self, jobs: Sequence[Job[T]], limit: int) -> list[T]:
        import asyncio

        slots = asyncio.Semaphore(limit)

        async def run_in_slot(job: Job[T]) -> T:
            async with slots:
                return await job()

        return _results(await asyncio.gather(*map(run_in_slot, jobs), return_exceptions=True))


Mode = Blocking | Awaiting
BLOCKING = Blocking()
AWAITING = Awaiting()


def _results(outcomes: Sequence[Any]) -> list[Any]:
    """The jobs' results. Raises the first failure, or else pauses with the questions of all."""
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    pauses = [error for error in errors if isinstance(error, GraphInterrupt)]
    for error in errors:
        if not isinstance(error, GraphInterrupt):
            raise error
    if pauses:
        raise GraphInterrupt([question for pause in pauses for question in pause.interrupts])
    return list(outcomes)
