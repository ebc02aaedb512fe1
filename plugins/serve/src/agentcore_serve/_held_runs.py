"""Tells a client that its input to a graph is held back, which may last for days."""

from __future__ import annotations

import asyncio
import time

from agentcore import Approval
from agentcore.runs import Run, RunNotFoundError
from agentcore.types import Command, UnknownEffect

from ._failures import Failure
from ._served import Served

_FIRST_POLL_SECONDS = 0.02
_MAX_POLL_SECONDS = 0.5


async def wait_until_begun(served: Served, run: Run) -> None:
    """Wait while a graph's run is queued. Raises a 409 Failure if it waits for a person. It stays queued."""
    if served.agent or run.status != "queued":
        return
    if run.due_at > time.time() and await _is_behind_a_decision(served, run):
        raise _held()
    pause = _FIRST_POLL_SECONDS
    while (latest := await served.runner.aget(run.thread, run.id)).status == "queued":
        if latest.due_at > run.due_at:  # The Runner has tried it, and put it off.
            raise _held()
        await asyncio.sleep(pause)
        pause = min(2 * pause, _MAX_POLL_SECONDS)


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
