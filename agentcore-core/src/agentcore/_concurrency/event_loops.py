"""Runs coroutines from blocking code: on a new event loop, or on one that the process shares."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from agentcore._concurrency.os_threads import Ending, spawn, submit, unwrap

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_POLL_SECONDS = 0.05

_loop: asyncio.AbstractEventLoop | None = None
_loop_thread: threading.Thread | None = None
_loop_lock = threading.Lock()


def is_on_event_loop() -> bool:
    """Whether an event loop is running on this OS thread. asyncio is not imported for that."""
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and asyncio._get_running_loop() is not None


def is_cancellation(error: BaseException) -> bool:
    """Whether asyncio has cancelled the work, as its timeouts do. It is not imported for that."""
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


def run_unsuspended(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends to its end, without an event loop."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("A blocking coroutine has suspended.")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from blocking code, and return its result or raise its error.

    Unlike `asyncio.run`, it also works while an event loop is running, as in a notebook. The coroutine then
    runs on another OS thread, and that loop waits. Either way it has a new event loop, and a copy of the
    caller's context variables. Ctrl-C cancels it, and is raised once it has cleaned up.
    """
    return _run_on_worker(coroutine) if is_on_event_loop() else _run_on_new_loop(coroutine)


def _run_on_new_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    import asyncio

    if sys.version_info >= (3, 11):
        # With a factory, it leaves alone the loop that the program has set for this OS thread.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(coroutine)
    else:
        return asyncio.run(coroutine)


def _run_on_worker(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on a new loop on another OS thread, and pass Ctrl-C on to it as a cancellation."""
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

    outcomes: SimpleQueue[Ending] = SimpleQueue()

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
    result: T = unwrap(outcome)
    return result


def _poll(outcomes: SimpleQueue[Ending], is_cancelled: Callable[[], bool]) -> Ending:
    import asyncio

    while True:
        with contextlib.suppress(Empty):
            return outcomes.get(timeout=_POLL_SECONDS)
        if is_cancelled():
            raise asyncio.CancelledError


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


def _forget_parents_loop() -> None:
    """Let a forked child start a loop of its own, since it has none of its parent's OS threads."""
    global _loop, _loop_thread, _loop_lock
    _loop = None
    _loop_thread = None
    _loop_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_loop)
