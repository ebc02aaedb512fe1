"""Reusable OS threads, on which asyncio code has blocking calls made."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

P = ParamSpec("P")
T = TypeVar("T")
_Job = Callable[[], object]
# Errors travel as values: a future refuses StopIteration, and a task lets SystemExit stop its loop.
Ending = tuple[Any, BaseException | None]

_IDLE_SECONDS = 30.0
_QUICK_SECONDS = 30e-6
_PATIENCE_SECONDS = 200e-6

# The inboxes of idle workers. Whoever takes one off the list owns it, so no lock is needed.
_idle: list[SimpleQueue[_Job]] = []


def spawn(function: _Job) -> None:
    """Run `function` on a daemon OS thread at once, in an empty context.

    The pool has no bound: jobs may wait for each other, so queueing one could deadlock.
    """
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="agentcore-worker", daemon=True).start()
    inbox.put(function)


def _work(inbox: SimpleQueue[_Job]) -> None:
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


def submit(function: Callable[[], T], future: Future[T]) -> Future[T]:
    """Run `function` on a worker, in a copy of the caller's context, and give its outcome to `future`."""
    context = contextvars.copy_context()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function))
            except BaseException as error:
                future.set_exception(error)

    spawn(work)
    return future


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Await a blocking call on a worker, in a copy of the caller's context.

    Cancelling returns at once; the call runs on, and its outcome is dropped.
    """
    result: T = await _on_worker(partial(function, *args, **kwargs), 0)
    return result


def often_in_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`in_thread` for a function that is called often.

    While its calls are quick, the loop waits a moment for each, which costs it less than being woken.
    """
    was_quick = False

    def timed(*args: P.args, **kwargs: P.kwargs) -> T:
        nonlocal was_quick
        was_quick = False
        started = time.perf_counter()
        result = function(*args, **kwargs)
        was_quick = time.perf_counter() - started < _QUICK_SECONDS
        return result

    def start(*args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        return _on_worker(partial(timed, *args, **kwargs), _PATIENCE_SECONDS if was_quick else 0)

    return start


async def _on_worker(function: _Job, patience: float) -> Any:
    """Await a call on a worker. For `patience` seconds, the loop itself waits for it."""
    import asyncio

    loop = asyncio.get_running_loop()
    done: asyncio.Future[Ending] = loop.create_future()
    early: SimpleQueue[Ending] = SimpleQueue()
    first = threading.Lock()  # Taken by the call's end or by the end of the patience.
    context = contextvars.copy_context()

    def deliver(outcome: Ending) -> None:
        if not done.cancelled():
            done.set_result(outcome)

    def call() -> None:
        outcome: Ending
        try:
            outcome = context.run(function), None
        except BaseException as error:
            outcome = None, error
        if patience and first.acquire(blocking=False):
            early.put(outcome)
            return
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(deliver, outcome)

    spawn(call)
    outcome = None
    if patience:
        try:
            outcome = early.get(timeout=patience)
        except Empty:
            outcome = None if first.acquire(blocking=False) else early.get()
    return unwrap(outcome or await done)


async def iterate_in_thread(produce: Callable[[], Iterable[T]]) -> AsyncGenerator[T, None]:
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
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
            try:
                context.run(pump)
            except BaseException as error:
                arrive(error)
            else:
                arrive(None)

    context = contextvars.copy_context()
    spawn(work)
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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_workers)
