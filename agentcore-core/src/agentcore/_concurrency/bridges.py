"""The bridges between blocking and asyncio code: reusable worker threads, and one background loop."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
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
_Outcome = tuple[Any, BaseException | None]

_IDLE_SECONDS = 30.0
_POLL_SECONDS = 0.05
_QUICK_SECONDS = 30e-6
_PATIENCE_SECONDS = 200e-6

# The inboxes of idle workers. Whoever takes one off the list owns it, so no lock is needed.
_idle: list[SimpleQueue[_Job]] = []
_loop: asyncio.AbstractEventLoop | None = None
_loop_thread: threading.Thread | None = None
_loop_lock = threading.Lock()


def spawn(function: _Job) -> None:
    """Run `function` on a daemon thread at once, in an empty context.

    The pool has no bound: jobs may wait for each other, so queueing one could deadlock.
    """
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="agentcore-worker", daemon=True).start()
    inbox.put(function)


def _work(inbox: SimpleQueue[_Job]) -> None:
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


def off_loop(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`in_thread` for a function that is called often.

    While its calls are quick, the loop waits a moment for each, which costs it less than being woken.
    """
    was_quick = False

    def timed(*args: P.args, **kwargs: P.kwargs) -> T:
        nonlocal was_quick
        was_quick, started = False, time.perf_counter()
        result = function(*args, **kwargs)
        was_quick = time.perf_counter() - started < _QUICK_SECONDS
        return result

    def start(*args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        return _on_worker(partial(timed, *args, **kwargs), _PATIENCE_SECONDS if was_quick else 0)

    return start


async def _on_worker(function: _Job, patience: float) -> Any:
    import asyncio

    loop = asyncio.get_running_loop()
    done: asyncio.Future[_Outcome] = loop.create_future()
    early: SimpleQueue[_Outcome] = SimpleQueue()
    first = threading.Lock()  # Taken by the call's end or by the end of the patience.
    context = contextvars.copy_context()

    def deliver(outcome: _Outcome) -> None:
        if not done.cancelled():
            done.set_result(outcome)

    def call() -> None:
        outcome: _Outcome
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
    return _unwrap(outcome or await done)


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


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from blocking code, and return its result or raise its error.

    Unlike `asyncio.run`, it also works while an event loop is running, as in a notebook. The coroutine then
    runs on another OS thread, and that loop waits. Either way it has a new event loop, and a copy of the
    caller's context variables. Ctrl-C cancels it, and is raised once it has cleaned up.
    """
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        run = _run_on_new_loop  # Called below, so that its errors do not have this one as their context.
    else:
        run = _run_on_worker
    return run(coroutine)


def _run_on_new_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    import asyncio

    if sys.version_info >= (3, 11):
        # With a factory, it leaves alone the loop that the program has set for this OS thread.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(coroutine)
    else:
        return asyncio.run(coroutine)


def _run_on_worker(coroutine: Coroutine[Any, Any, T]) -> T:
    import asyncio
    from concurrent.futures import Future, wait

    interruption: Future[None] = Future()
    outcome: Future[T] = Future()

    async def until_interrupted() -> T:
        task = asyncio.current_task()
        assert task is not None
        asyncio.wrap_future(interruption).add_done_callback(lambda _: task.cancel())
        return await coroutine

    try:
        submit(lambda: _run_on_new_loop(until_interrupted()), outcome)
        wait([outcome])
    except BaseException:
        if not outcome.cancel():  # It has started.
            interruption.set_result(None)
            wait([outcome])
        raise
    return outcome.result()


def wait_for(
    coroutine: Coroutine[Any, Any, T],
    is_cancelled: Callable[[], bool] | None = None,
    loop: asyncio.AbstractEventLoop | None = None,
) -> T:
    """Run a coroutine on `loop` or the shared one, in a copy of the caller's context, and wait for it.

    If the wait is interrupted, as by Ctrl-C, or `is_cancelled` turns true, the coroutine is cancelled.
    """
    import asyncio

    outcomes: SimpleQueue[_Outcome] = SimpleQueue()

    async def watch() -> None:
        try:
            outcomes.put((await coroutine, None))
        except BaseException as error:
            outcomes.put((None, error))

    if threading.current_thread() is _loop_thread:
        # Sync code inside a coroutine is blocking the shared loop, so this one needs its own.
        context = contextvars.copy_context()
        spawn(lambda: context.run(asyncio.run, watch()))
        outcome = outcomes.get()
    else:
        running = asyncio.run_coroutine_threadsafe(watch(), loop or _shared_loop())
        try:
            outcome = _poll(outcomes, is_cancelled) if is_cancelled else outcomes.get()
        except BaseException:
            running.cancel()
            raise
    result: T = _unwrap(outcome)
    return result


def _poll(outcomes: SimpleQueue[_Outcome], is_cancelled: Callable[[], bool]) -> _Outcome:
    import asyncio

    while True:
        with contextlib.suppress(Empty):
            return outcomes.get(timeout=_POLL_SECONDS)
        if is_cancelled():
            raise asyncio.CancelledError


def _unwrap(outcome: _Outcome) -> Any:
    result, error = outcome
    if error is not None:
        raise error
    return result


def _shared_loop() -> asyncio.AbstractEventLoop:
    import asyncio

    global _loop, _loop_thread
    with _loop_lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            _loop_thread = threading.Thread(target=_serve, args=(_loop,), name="agentcore-loop", daemon=True)
            _loop_thread.start()
        return _loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises one of these stops the loop. Its awaiter gets the error; others still need us.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _forget_threads() -> None:
    """A forked child has none of its parent's threads."""
    global _loop, _loop_thread, _loop_lock
    _idle.clear()
    _loop, _loop_thread, _loop_lock = None, None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
