"""States, interrupts and streamed messages as this API's JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from agentcore import Approval, as_message
from agentcore.types import Interrupt

from .._served import Served
from .._values import call_as_text, message_json, plain
from .responses import Json


def state_json(served: Served, values: Any) -> Any:
    """A state or an update of one. Of an agent's, a client sees only the conversation."""
    if served.agent and isinstance(values, Mapping):
        return {"messages": plain(values.get("messages", ()))}
    return plain(values)


def interrupts_json(interrupts: Sequence[Interrupt], approvals: Sequence[Approval] = ()) -> list[Json]:
    """All that a thread waits for. An approval that is set aside pauses nothing, but is listed here too."""
    questions = [*interrupts, *(Interrupt(approval, approval.id) for approval in approvals)]
    return list({question.id: plain(question) for question in questions}.values())


def chunk_json(given: Any) -> Json:
    """A message as the `messages` modes stream it. A client adds up the model's that have one id."""
    data = message_json(given)
    if data["type"] != "ai":
        return data
    if hasattr(given, "tool_call_chunks"):
        calls = plain(given.tool_call_chunks)
    else:
        calls = [call_as_text(call, "tool_call_chunk") for call in as_message(given).tool_calls]
    return data | {"type": "AIMessageChunk", "tool_call_chunks": calls}
