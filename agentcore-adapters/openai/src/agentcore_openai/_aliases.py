"""Stand-ins for the tool names and call ids that these APIs refuse. Each is the same in every request."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256

from agentcore import Message, ModelRequest

_LONGEST_NAME, _LONGEST_ID = 64, 40
_REFUSED = re.compile(r"[^A-Za-z0-9_-]")


def with_plain_tool_names(request: ModelRequest) -> tuple[ModelRequest, dict[str, str]]:
    """The request with names that the APIs take, and the real name behind each stand-in."""
    real_names = {alias: t.name for t in request.tools if (alias := _plain_name(t.name)) != t.name}
    return replace(
        request,
        messages=[_with_calls_changed(message, "name", _plain_name) for message in request.messages],
        tools=[replace(t, name=_plain_name(t.name)) for t in request.tools] if real_names else request.tools,
        tool_choice=request.tool_choice and _plain_name(request.tool_choice),
    ), real_names


def with_short_call_ids(request: ModelRequest) -> ModelRequest:
    """Other providers make longer ids than OpenAI takes."""
    messages = [
        replace(message, tool_call_id=_short_id(message.tool_call_id))
        if message.tool_call_id and _short_id(message.tool_call_id) != message.tool_call_id
        else _with_calls_changed(message, "id", _short_id)
        for message in request.messages
    ]
    return replace(request, messages=messages)


def _with_calls_changed(message: Message, field: str, change: Callable[[str], str]) -> Message:
    if all(change(call[field]) == call[field] for call in message.tool_calls):
        return message
    calls = [{**call.to_dict(), field: change(call[field])} for call in message.tool_calls]
    return Message.from_dict({**message.to_dict(), "tool_calls": calls})


def _plain_name(name: str) -> str:
    return _alias(name, _LONGEST_NAME) if len(name) > _LONGEST_NAME or _REFUSED.search(name) else name


def _short_id(id: str) -> str:
    return _alias(id, _LONGEST_ID) if len(str(id)) > _LONGEST_ID else id


def _alias(text: str, size: int) -> str:
    digest = sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"{_REFUSED.sub('_', text)[: size - 9]}_{digest}"
