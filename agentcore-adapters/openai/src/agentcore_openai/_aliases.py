"""Stand-ins for the call ids that OpenAI refuses. Each is the same in every request."""

from __future__ import annotations

from dataclasses import replace
from hashlib import sha256

from agentcore import Message, ModelRequest

_LONGEST_ID = 40


def with_short_call_ids(request: ModelRequest) -> ModelRequest:
    """Replace each call id that is longer than OpenAI takes, as other providers' ids can be."""
    return replace(request, messages=list(map(_with_short_ids, request.messages)))


def _with_short_ids(message: Message) -> Message:
    if message.tool_call_id and _short_id(message.tool_call_id) != message.tool_call_id:
        return replace(message, tool_call_id=_short_id(message.tool_call_id))
    if all(_short_id(call.id) == call.id for call in message.tool_calls):
        return message
    calls = [{**call.to_dict(), "id": _short_id(call.id)} for call in message.tool_calls]
    return Message.from_dict({**message.to_dict(), "tool_calls": calls})


def _short_id(id: str) -> str:
    if len(str(id)) <= _LONGEST_ID:
        return id
    return f"call_{sha256(id.encode(errors='replace')).hexdigest()}"[:_LONGEST_ID]
