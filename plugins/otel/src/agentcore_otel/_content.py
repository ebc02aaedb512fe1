"""The attributes that hold messages, arguments and results, as JSON in the GenAI conventions' schemas."""

from __future__ import annotations

import json
from typing import Any

from agentcore import Attachment, Invocation, Message, ModelRequest

from ._conventions import field_of, finish_reason, reply_of


def content_of(invocation: Invocation) -> dict[str, str]:
    """Return a tool's arguments and result, or a model's messages and tools, as a span's attributes."""
    content: dict[str, Any] = {}
    if invocation.stage == "tool":
        output = invocation.output
        content["gen_ai.tool.call.arguments"] = field_of(invocation.input, "args")
        content["gen_ai.tool.call.result"] = (
            _result(output) if isinstance(output, Message) else getattr(output, "content", output)
        )
    elif isinstance(invocation.input, ModelRequest):
        request = invocation.input
        content["gen_ai.input.messages"] = [_message(message) for message in request.messages]
        content["gen_ai.tool.definitions"] = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
            for t in request.tools
        ] or None
        if reply := reply_of(invocation):
            reason = finish_reason(invocation, reply)
            content["gen_ai.output.messages"] = [{**_message(reply), "finish_reason": reason}]
    return {key: _as_text(value) for key, value in content.items() if value is not None}


def _message(message: Message) -> dict[str, Any]:
    parts: list[dict[str, Any]]
    if message.role == "tool":
        parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": _result(message)}]
    else:
        parts = [{"type": "reasoning", "content": message.reasoning}] if message.reasoning else []
        parts += map(_part, message.parts)
        parts += (
            {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.invalid_args or c.args}
            for c in message.tool_calls
        )
    return {"role": message.role, "parts": parts}


def _result(message: Message) -> str | list[dict[str, Any]]:
    return message.text if isinstance(message.content, str) else [_part(part) for part in message.parts]


def _part(part: object) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "content": part}
    if isinstance(part, Attachment):  # Its bytes would swamp a collector, and its URL may be signed.
        return {"type": "attachment", "mime_type": part.media_type}
    return {"type": str(field_of(part, "type") or "unknown")}


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
    return text.encode(errors="replace").decode()  # An exporter drops a batch over half a surrogate pair.
