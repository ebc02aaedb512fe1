"""Reusable OS threads, on which asyncio code has blocking calls made."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable, Iterable
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from agentcore._concurrency.lanes import Job, Lanes, NoOsThreadError

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

P = ParamSpec("P")
T = TypeVar("T")
# Errors travel as values: a future refuses StopIteration, and a task lets SystemExit stop its loop.
Ending = tuple[Any, BaseException | None]

_IDLE_SECONDS = 30.0
_QUICK_SECONDS = 30e-6
_PATIENCE_SECONDS = 200e-6
_START_SECONDS = 60.0
"""How long a coroutine keeps asking for an OS thread that the system refuses."""
_RETRY_SECONDS = 0.05

# The inboxes of idle workers. Whoever takes one off the list owns it, so no lock is needed.
_idle: list[SimpleQueue[Job]] = []


def spawn(function: Job) -> None:
    """Run `function` on a daemon OS thread at once, in an empty context.

    It has no cap, and is for the few jobs that others wait for. A program's own work goes through `lanes`.
    Raises RuntimeError if the system refuses the OS thread.
    """
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="agentcore-worker", daemon=True).start()
    inbox.put(function)


def _work(inbox: SimpleQueue[Job]) -> None:
    """Run the jobs that come to one OS thread, until it has been idle for a while."""
    while True:
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            with contextlib.suppress(ValueError):  # Not listed: just claimed, so a job is on its way.
                _idle.remove(inbox)
                return
        else:
            contextvars.Context().run(job)
            del job  # An idle worker must not keep its last job's data alive.
            _idle.append(inbox)


lanes = Lanes(spawn)


def submit(function: Callable[[], T], future: Future[T]) -> Future[T]:
    """Run `function` on a worker at once, in a copy of the caller's context. `future` gets its outcome."""
    spawn(partial(contextvars.copy_context().run, _fulfil, function, future))
    return future


def submit_in_lane(lane: Hashable, function: Callable[[], T], future: Future[T]) -> Future[T]:
    """`submit` under the cap. If there is no OS thread to be had, the caller's own makes the call."""
    job = partial(_fulfil, function, future)
    with contextlib.suppress(NoOsThreadError):
        lanes.start(lane, job)
        return future
    contextvars.copy_context().run(job)
    return future


def _fulfil(function: Callable[[], T], future: Future[T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Await a blocking call on a worker, in a copy of the caller's context.

    Cancelling returns at once. A call that has begun runs on, and its outcome is dropped. One that still
    waits in its lane is never made.
    """
    result: T = await in_lane(_name_of(function), partial(function, *args, **kwargs))
    return result


def often_in_thread(function: Callable[P, T], name: str) -> Callable[P, Coroutine[Any, Any, T]]:
    """`in_thread` for the function of the node `name`, which is called often.

    While its calls are quick, the loop waits a moment for each, which costs it less than being woken.
    """
    lane = (name, _name_of(function))
    was_quick = False

    def timed(*args: P.args, **kwargs: P.kwargs) -> T:
        nonlocal was_quick
        was_quick = False
        started = time.perf_counter()
        result = function(*args, **kwargs)
        was_quick = time.perf_counter() - started < _QUICK_SECONDS
        return result

    def start(*args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        return in_lane(lane, partial(timed, *args, **kwargs), _PATIENCE_SECONDS if was_quick else 0)

    return start


def _name_of(function: object) -> str:
    """What a function shares with the closures and bound methods that are made from the same code."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__qualname__", type(function).__qualname__)


async def in_lane(lane: Hashable, function: Job, patience: float = 0) -> Any:
    """`in_thread` in a lane of that name. For `patience` seconds, the loop itself waits for it."""
    import asyncio

    loop = asyncio.get_running_loop()
    done: asyncio.Future[Ending] = loop.create_future()
    early: SimpleQueue[Ending] = SimpleQueue()
    first = threading.Lock()  # Taken by the call's end or by the end of the patience.

    def deliver(outcome: Ending) -> None:
        if not done.cancelled():
            done.set_result(outcome)

    def call() -> None:
        if done.cancelled():
            return
        outcome: Ending
        try:
            outcome = function(), None
        except BaseException as error:
            outcome = None, error
        if patience and first.acquire(blocking=False):
            early.put(outcome)
            return
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(deliver, outcome)

    await _start(lane, call)
    outcome = None
    if patience:
        try:
            outcome = early.get(timeout=patience)
        except Empty:
            outcome = None if first.acquire(blocking=False) else early.get()
    return unwrap(outcome or await done)


async def _start(lane: Hashable, job: Job) -> None:
    """Put a job in its lane. It suspends only while the system refuses an OS thread."""
    refusals = 0
    while True:
        try:
            return lanes.start(lane, job)
        except NoOsThreadError:
            refusals += 1
            if refusals * _RETRY_SECONDS > _START_SECONDS:
                raise
        import asyncio

        await asyncio.sleep(_RETRY_SECONDS)


async def iterate_in_thread(lane: Hashable, produce: Callable[[], Iterable[T]]) -> AsyncGenerator[T, None]:
    """Yield the items of a blocking iterable, which one worker makes, reads and closes.

    Leaving early returns at once; the worker stops at the next item.
    """
    import asyncio

    loop = asyncio.get_running_loop()
    arrivals: asyncio.Queue[tuple[T] | BaseException | None] = asyncio.Queue()
    wanted = True

    def arrive(arrival: tuple[T] | BaseException | None) -> None:
        loop.call_soon_threadsafe(arrivals.put_nowait, arrival)

    def pump() -> None:
        items = produce()
        try:
            for item in items:
                if not wanted:
                    break
                arrive((item,))
        finally:
            if close := getattr(items, "close", None):
                close()

    def work() -> None:
        if not wanted:
            return
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
            try:
                pump()
            except BaseException as error:
                arrive(error)
            else:
                arrive(None)

    await _start(lane, work)
    try:
        while (arrival := await arrivals.get()) is not None:
            if isinstance(arrival, BaseException):
                raise arrival
            yield arrival[0]
    finally:
        wanted = False


def unwrap(outcome: Ending) -> Any:
    """The result of a call that has ended, or its error, raised."""
    result, error = outcome
    if error is not None:
        raise error
    return result


def _forget_parents_workers() -> None:
    _idle.clear()
    lanes.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_workers)
