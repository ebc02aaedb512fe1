"""Where an asyncio driver waits for the storage: to open a run, before a chunk goes out, and at the end."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from agentcore._runtime.drivers.left_runs import wait_for_left_run
from agentcore._runtime.streams.stream import GRACE_SECONDS
from agentcore.errors import JournalError

if TYPE_CHECKING:
    from agentcore._concurrency.promises import Promise
    from agentcore._runtime.run import Run


async def open_run(run: Run, input: Any) -> None:
    """`run.open`, without waiting for the storage on the event loop. If this raises, the run is over."""
    journal = run.journal
    opening = None
    try:
        await wait_for_left_run(run)
        if await journal.prefetch(run, input):
            from agentcore._journal.log.queues import start_call

            assert journal.saver is not None
            opening = start_call(journal.saver, partial(run.open, input))
            await opening
        else:
            run.open(input)
    except BaseException as error:
        if opening:  # The run is the OS thread's until that is done.
            opening.then(partial(_refuse, run, error))
            await wait_briefly(opening, error)
        else:
            _refuse(run, error)
        await let_go(run, error, is_unreported=False)
        raise


def _refuse(run: Run, error: BaseException) -> None:
    run.refuse(error)
    if run.journal.log and not isinstance(error, Exception):
        run.journal.log.retract_status()


async def store_all(run: Run) -> None:
    """Wait until the storage has all that the run's thread has been given. Raises JournalError."""
    if log := run.root.journal.log:
        await log.aflush()


async def conclude(run: Run, stop: int) -> None:
    """`run.conclude`, and wait until the storage has how the run ended."""
    try:
        try:
            run.conclude(stop)
        except Exception:
            with suppress(JournalError):  # The run's own error says more.
                await store_all(run)
            raise
        await store_all(run)
    except asyncio.CancelledError as cancellation:
        await let_go(run, cancellation, is_unreported=True)
        raise


async def let_go(run: Run, error: BaseException, *, is_unreported: bool) -> None:
    """Give a run that `error` has ended a moment to free its thread.

    With `is_unreported`, its caller has left without hearing how it ended, and may well try again.
    """
    log = run.journal.log
    if log is not None:
        if is_unreported:
            log.retract_status()
        await wait_briefly(log.in_flight(), error)


async def wait_briefly(work: Promise[Any] | None, error: BaseException) -> None:
    """Wait for the work to end, however it does. A stuck database must not hold up a timeout."""
    is_being_collected = isinstance(error, GeneratorExit) and not asyncio._get_running_loop()
    if work is None or work.is_settled or is_being_collected:
        return

    async def settled() -> None:
        with suppress(Exception):
            await work

    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(settled(), GRACE_SECONDS)
