"""Writes a reply as a server sends it."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from agentcore._contract.chunks import Chunk, Reasoning
from agentcore._contract.messages import Message, Source, ToolCall, Usage


class ReplyEncoder:
    """For a server: encodes one reply of `model`, as the events of a stream or whole."""

    def __init__(self, model: str) -> None:
        self._head = {"id": f"chatcmpl-{os.urandom(12).hex()}", "created": int(time.time()), "model": model}
        self._role = {"role": "assistant"}
        self._call_count = 0

    def event(self, chunk: Chunk) -> dict[str, Any] | None:
        """None for a chunk that shows only at the end, or for which the format has no place."""
        match chunk:
            case str() if chunk:
                return self._delta({"content": chunk})
            case Reasoning():
                return self._delta({"reasoning_content": chunk.text})
            case Source():
                return self._delta({"annotations": [_annotation(chunk)]})
            case ToolCall():
                self._call_count += 1
                return self._delta({"tool_calls": [{"index": self._call_count - 1, **_call(chunk)}]})
        return None

    def last_events(self, reply: Message, *, with_usage: bool) -> list[dict[str, Any]]:
        """The event with the finish reason, and perhaps one with the usage."""
        finish = self._delta({}, _finish_reason(reply))
        return [finish, {**finish, "choices": [], "usage": _usage(reply)}] if with_usage else [finish]

    def whole(self, reply: Message) -> dict[str, Any]:
        """The body of a response that is not streamed."""
        extras = {
            "reasoning_content": reply.reasoning,
            "tool_calls": [*map(_call, reply.tool_calls)],
            "annotations": [*map(_annotation, reply.sources)],
        }
        content = reply.text or (None if reply.tool_calls else "")
        message = {"role": "assistant", "content": content, **{k: v for k, v in extras.items() if v}}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(reply)}

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": {**self._role, **delta}, "finish_reason": finish_reason}
        self._role = {}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}


def _finish_reason(reply: Message) -> str:
    return "length" if reply.status == "incomplete" else "tool_calls" if reply.tool_calls else "stop"


def _call(call: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(call.args) if call.invalid_args is None else call.invalid_args
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _annotation(source: Source) -> dict[str, Any]:
    return {"type": "url_citation", "url_citation": {**source.to_dict(), "start_index": 0, "end_index": 0}}


def _usage(reply: Message) -> dict[str, Any]:
    usage = reply.usage or Usage()
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
