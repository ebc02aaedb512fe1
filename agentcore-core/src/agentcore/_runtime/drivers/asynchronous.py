"""Drives a run for asyncio: it does the waiting that the kernel doesn't.

The machine advances in an asyncio task of its own. So the caller can always leave, even while a node
ignores its cancellation, and a stream can yield while nodes run.
"""

from __future__ import annotations

import asyncio
import time
import types
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextlib import suppress
from contextvars import Context
from typing import Any

from agentcore._kernel import FAILED, WAITING, Machine, Task
from agentcore._runtime.drivers import left_runs, storing
from agentcore._runtime.run import Run
from agentcore._runtime.streams.stream import GRACE_SECONDS, LINGER_SECONDS, Stream
from agentcore._runtime.tasks.scope import Scope, scope_of
from agentcore._types.timeouts import Limits
from agentcore.errors import GraphInterrupt, JournalError, NodeTimeoutError

_TURN_SECONDS = 0.002
"""How long nodes that never suspend may keep the event loop."""

_abandoned: set[asyncio.Future[Any]] = set()


async def complete(run: Run) -> None:
    """Take an open run to its end."""
    run.drive_async()
    ended = asyncio.Event()
    advancing = _start_advancing(run, ended)
    left_runs.note_driven(run)
    try:
        await ended.wait()
        stop = _stop_of(advancing.result())
    except BaseException as error:
        await _stop(run, advancing, error, is_unreported=True)
        raise
    finally:
        left_runs.forget_driven(run)
    if run.journal.is_awaited:
        await storing.conclude(run, stop)
    else:
        run.conclude(stop)


async def follow(run: Run, stream: Stream) -> AsyncGenerator[Any, None]:
    """Yield an open run's chunks. No step starts before the consumer asks for more."""
    loop = asyncio.get_running_loop()
    news = asyncio.Event()

    def wake(_: object = None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(news.set)

    run.drive_async(stream.outbox)
    stream.wake_with(wake)
    advancing = None
    left_runs.note_driven(run)
    try:
        try:
            while True:
                if advancing is None:
                    advancing = _start_advancing(run, news)
                while not (stream.outbox or advancing.done()):
                    news.clear()
                    await news.wait()
                if stream.has_pause:
                    stream.clear_pause()
                    await asyncio.wait([advancing], timeout=LINGER_SECONDS)
                if advancing.done():
                    if (stop := _stop_of(advancing.result())) > WAITING:
                        break
                    advancing = None
                stored = len(stream.outbox)  # Those that come later may tell of later records.
                await storing.store_all(run)
                for chunk in run.deliver(stream, stored):
                    yield chunk
                if not run.is_open:
                    return
            if run.is_at_saved_breakpoint(stop):  # A consumer that leaves before it has not been told of it.
                await storing.store_all(run)
                for chunk in run.deliver(stream):
                    yield chunk
                if not run.is_open:
                    return
        except BaseException as error:
            await _stop(run, advancing, error, is_unreported=isinstance(error, asyncio.CancelledError))
            raise
        finally:
            left_runs.forget_driven(run)
        await storing.conclude(run, stop)
    except (GeneratorExit, asyncio.CancelledError, JournalError):  # What is left may not be stored.
        raise
    except BaseException:
        for chunk in stream.drain():
            yield chunk
        raise
    for chunk in stream.drain():
        yield chunk


def _start_advancing(run: Run, ended: asyncio.Event) -> asyncio.Task[int | BaseException]:
    advancing = asyncio.create_task(_advance(run, ended))
    advancing.add_done_callback(lambda _: ended.set())  # In case it is cancelled before it starts.
    return advancing


async def _advance(run: Run, ended: asyncio.Event) -> int | BaseException:
    """Advance until the machine stops or yields. An error is returned, so that Ctrl-C spares the loop."""
    machine = run.machine
    has_timeout = run.graph.step_timeout
    log = run.root.journal.log if run.journal.is_awaited else None
    turn_ends = time.monotonic() + _TURN_SECONDS
    try:
        while (stop := machine.advance()) == WAITING:
            if log and (written := log.in_flight()):
                await written
            if machine.step_size() > 1 or has_timeout:
                await work_together(run)
                if machine.error():
                    return FAILED
            else:
                await work(machine, machine.claim())
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS
    except BaseException as error:
        return error
    finally:
        ended.set()  # A turn of the loop sooner than its callback.
    return stop


def _stop_of(outcome: int | BaseException) -> int:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


async def work_together(run: Run) -> None:
    """Run the step's tasks, each as an asyncio task. One that fails may cancel the others."""
    machine = run.machine
    settled = asyncio.Event()

    async def see_through(task: Task) -> None:
        try:
            await work(machine, task)
        finally:
            if not machine.running() or _cuts_off_others(run, machine.error()):
                settled.set()

    start = asyncio.get_running_loop().create_task
    workers = [start(see_through(task)) for task in iter(machine.claim, None)]
    try:
        await asyncio.wait_for(settled.wait(), run.seconds_left())
    except asyncio.TimeoutError:
        raise asyncio.TimeoutError(run.step_timeout_message()) from None
    finally:
        if machine.running():
            machine.halt()
            await _cancel(*workers)


def _cuts_off_others(run: Run, error: BaseException | None) -> bool:
    """Whether a task's error cancels the work beside it.

    Not in a step that has answers. The error may be the refusal of one, while another is being acted on.
    """
    if error is None or isinstance(error, GraphInterrupt):
        return False
    return not (isinstance(error, Exception) and run.ledger.answers)


async def work(machine: Machine, task: Task | None) -> None:
    """The twin of `Machine.work`: see a task through its attempts, then claim the next."""
    while task is not None:
        try:
            await _attempt(machine, task)
        except asyncio.CancelledError as error:
            if machine.is_halted():
                raise
            # Left as it is, it would look to the caller as if they had been cancelled.
            failure = RuntimeError(f"Node {task.node.name!r} raised CancelledError, and was not cancelled.")
            failure.__cause__ = error
            task = machine.recover(task, failure) or machine.claim()
        except GeneratorExit:
            raise
        except BaseException as error:
            task = machine.recover(task, error) or machine.claim()
        else:
            machine.finish(task)
            task = machine.claim()


async def _attempt(machine: Machine, task: Task) -> None:
    """Run one attempt of a task: its node, its routers, and the calls that it has started."""
    error = None
    try:
        if task.delay:
            await asyncio.sleep(task.delay)
        pending = machine.proceed(task, None)
        send = task.send
        limits = Limits.of(send.timeout) if send and send.timeout is not None else task.node.limits
        while pending is not None:
            awaited = _within(task.context, pending)
            pending = machine.proceed(task, await (_limited(task, awaited, limits) if limits else awaited))
            limits = None  # They are the node's, not its routers'.
    except BaseException as raised:
        error = raised
        raise
    finally:
        if (scope := task.scope) and (scope.calls or scope.must_be_known):
            await _join_calls(task.run, scope, error)
        del error  # Its traceback holds this frame.


async def _join_calls(run: Run, scope: Scope, error: BaseException | None) -> None:
    """Wait for an attempt's calls, or cancel them if its error cuts them off."""
    calls: list[asyncio.Future[Any]] = []
    try:
        # A coroutine that the node has left running may start another call when one ends.
        while not all(call.done() for call in scope.calls) and not _cuts_off_others(run, error):
            calls += map(asyncio.wrap_future, scope.calls[len(calls) :])
            await asyncio.wait(calls)
    finally:
        calls += map(asyncio.wrap_future, scope.calls[len(calls) :])
        await _cancel(*calls)
        for call in calls:
            if call.done() and not call.cancelled():
                call.exception()  # Tells asyncio that it has been seen.
    scope.drop_unfinished_calls()
    scope.join_calls(error)


@types.coroutine
def _within(context: Context, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
    """Await in the task's context. An asyncio task would do that too, at ten times the cost of a step."""
    steps: Any = awaitable if type(awaitable) is types.CoroutineType else awaitable.__await__()
    resume = steps.send
    value = None
    while True:
        try:
            suspension = context.run(resume, value)
        except StopIteration as done:
            return done.value
        try:
            resume = steps.send
            value = yield suspension
        except BaseException as error:
            resume = steps.throw
            value = error


async def _limited(task: Task, attempt: Awaitable[Any], limits: Limits) -> Any:
    """Await an attempt, and raise NodeTimeoutError once it is past its run or idle timeout."""

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await attempt, None
        except BaseException as error:
            return None, error

    scope = scope_of(task)
    started = time.monotonic()
    running = asyncio.ensure_future(outcome())
    try:
        while True:
            alive = max(started, scope.last_heartbeat if limits.needs_heartbeat else scope.last_progress)
            run_ends = started + limits.run
            idle_ends = alive + limits.idle
            now = time.monotonic()
            if now >= run_ends:
                raise NodeTimeoutError(task.node.name, now - started, "run", limits.run)
            if now >= idle_ends:
                raise NodeTimeoutError(task.node.name, now - started, "idle", limits.idle)
            await asyncio.wait([running], timeout=min(run_ends, idle_ends) - now)
            if running.done():
                result, error = running.result()
                if error is not None:
                    raise error
                return result
    finally:
        if not running.done():
            scope.abandon()
            await _cancel(running)


async def _cancel(*tasks: asyncio.Future[Any]) -> None:
    """Cancel, and wait a moment for cleanups. A task that takes longer is left to end by itself."""
    running = [task for task in tasks if task.cancel()]
    for task in running:
        _abandoned.add(task)  # The loop holds only a weak reference.
        task.add_done_callback(_abandoned.discard)
    if running:
        await asyncio.wait(running, timeout=GRACE_SECONDS)


async def _stop(
    run: Run, advancing: asyncio.Future[Any] | None, error: BaseException, *, is_unreported: bool
) -> None:
    """End a run that its caller has left, or that has failed in its driver."""
    try:
        run.machine.halt()
        if advancing is not None:
            await _cancel(advancing)
    finally:
        run.abort(error)
    await storing.let_go(run, error, is_unreported=is_unreported)
