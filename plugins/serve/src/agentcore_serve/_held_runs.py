"""Tells a client that its input to a graph is held back, which may last for days."""

from __future__ import annotations

import asyncio
import time
from contextlib import aclosing, suppress

from agentcore import Approval
from agentcore.runs import Run, RunNotFoundError
from agentcore.types import Command, UnknownEffect

from ._failures import Failure
from ._served import Served

_POLL_SECONDS = 0.25


async def wait_until_begun(served: Served, run: Run) -> None:
    """Wait for a graph's run to begin. Raises a 409 Failure if it waits for a person. It stays queued."""
    if served.agent or run.has_ended:
        return
    if run.due_at > time.time() and await _is_behind_a_decision(served, run):
        raise _held()
    beginning = asyncio.create_task(_first_event(served, run))
    try:
        while True:
            await asyncio.wait([beginning], timeout=_POLL_SECONDS)
            if beginning.done():
                return
            latest = await served.runner.aget(run.thread, run.id)
            if latest.status == "queued" and latest.due_at > run.due_at:  # It was tried, and put off.
                raise _held()
    finally:
        beginning.cancel()


async def _first_event(served: Served, run: Run) -> None:
    with suppress(Exception):  # Whoever then follows the run gets the same error.
        async with aclosing(served.runner.afollow(run)) as events:
            await anext(events)


async def _is_behind_a_decision(served: Served, run: Run) -> bool:
    state = await served.graph.aget_state({"configurable": {"thread_id": run.thread}})
    if not any(isinstance(question.value, (Approval, UnknownEffect)) for question in state.interrupts):
        return False
    try:
        input = await served.runner.ainput_of(run)
    except RunNotFoundError:  # It has ended since.
        return False
    return not (input is None or isinstance(input, Command))


def _held() -> Failure:
    message = (
        "An earlier step waits for someone's decision. Your message is kept, and will be answered after "
        "that, so do not send it again."
    )
    return Failure(409, "waiting_for_review", message)
