"""What waits for a person on a thread, and that as data for JSON."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pydantic_core import to_jsonable_python

from agentcore import Approval, ClientCall, ToolCall, event_to_dict
from agentcore.errors import JournalError
from agentcore.types import Interrupt, UnknownEffect

from ._off_loop import off_loop
from ._served import Served
from ._threads import Thread


async def unknown_outcomes(served: Served, thread: Thread) -> Sequence[ToolCall | UnknownEffect]:
    """Read the calls of an agent's thread, or the effects of a graph's, that were cut off."""
    if served.agent:
        return await served.agent.aunknown(thread.id)
    questions = await served.interrupts(thread)
    effects = [each.value for each in questions if isinstance(each.value, UnknownEffect)]
    with suppress(JournalError):  # It has no record yet.
        # No run has asked about these, if the one that was cut off could not be continued.
        effects += (await off_loop(served.saver, served.saver.read_thread, thread.id)).unknown_effects
    return list(dict.fromkeys(effects))


def describe_approval(served: Served, thread: Thread, approval: Approval) -> dict[str, Any]:
    return event_to_dict(approval) | _place(served, thread)


def describe_call(served: Served, thread: Thread, call: ToolCall | UnknownEffect) -> dict[str, Any]:
    """Describe an agent's call, or a graph's effect, whose outcome is unknown."""
    if isinstance(call, ToolCall):
        return event_to_dict(call) | _place(served, thread)
    return {"type": "effect", "id": call.idempotency_key, **asdict(call), **_place(served, thread)}


def describe_interrupt(question: Interrupt) -> dict[str, Any]:
    value = question.value
    if isinstance(value, ClientCall):
        value = event_to_dict(value.call) | {"type": "client_call"}
    return {"id": question.id, "value": to_jsonable_python(value, fallback=str)}


def _place(served: Served, thread: Thread) -> dict[str, str]:
    return {"thread": thread.name, "user": thread.user, "agent": served.name}
