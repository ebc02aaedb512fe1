"""A thread as data for JSON."""

from __future__ import annotations

from typing import Any

from agentcore import Approval
from agentcore.chat_state import is_notice
from agentcore.runs import Run
from agentcore.types import UnknownEffect

from .._completions.resending import is_instructions
from .._decisions import undecided
from .._failures import known_failure
from .._served import Served
from .._threads import Thread
from .._waiting import describe_approval, describe_call, describe_interrupt, unknown_outcomes


async def describe_thread(served: Served, thread: Thread) -> dict[str, Any]:
    """Describe a thread. Tools' results are left out: they may hold more than the user should see."""
    # The runs come first: if they have all ended, the rest then shows all that they did.
    runs = await served.runner.aruns(thread.id)
    history = await served.agent.ahistory(thread.id) if served.agent else []
    messages = [
        {"role": message.role, "content": message.to_dict()["content"]}
        | ({"status": "incomplete"} if message.status == "incomplete" else {})
        for message in history
        if message.role in ("user", "assistant") and message.content
        if not (is_instructions(message) or is_notice(message))
    ]
    interrupts = await served.interrupts(thread)
    questions = [each for each in interrupts if not isinstance(each.value, (Approval, UnknownEffect))]
    return {
        "id": thread.name,
        "user": thread.user,
        "agent": served.name,
        "messages": messages,
        "pending": [describe_approval(served, thread, each) for each in await undecided(served, thread)],
        "interrupts": list(map(describe_interrupt, questions)),
        "unknown": [describe_call(served, thread, each) for each in await unknown_outcomes(served, thread)],
        "runs": list(map(_describe_run, runs)),
    }


def _describe_run(run: Run) -> dict[str, Any]:
    times = {name: getattr(run, name) for name in ("created_at", "due_at", "started_at", "ended_at")}
    error = known_failure(run.error).body["error"] if run.error else None
    return {"id": run.id, "status": run.status, **times, "error": error}
