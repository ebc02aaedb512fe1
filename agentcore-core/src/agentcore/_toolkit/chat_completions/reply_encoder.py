"""Writes a reply as a server sends it."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Chunk, Reasoning
from agentcore._contract.messages import Message, Source, ToolCall, Usage


class ReplyEncoder:
    """Encodes one reply of `model` for a server to send, as the events of a stream or as one body."""

    def __init__(self, model: str) -> None:
        self._shared_fields = {
            "id": f"chatcmpl-{os.urandom(12).hex()}",
            "created": int(time.time()),
            "model": model,
        }
        self._role = {"role": "assistant"}
        self._call_count = 0

    def event(self, chunk: Chunk) -> dict[str, Any] | None:
        """Return the stream's event for a chunk.

        It is None for a chunk that shows only at the end, or for which the format has no place.
        """
        match chunk:
            case str() if chunk:
                return self._delta({"content": chunk})
            case Reasoning():
                return self._delta({"reasoning_content": chunk.text})
            case Attachment() if chunk.is_image:
                return self._delta({"images": [_encode_image(chunk)]})
            case Source():
                return self._delta({"annotations": [_encode_source(chunk)]})
            case ToolCall():
                self._call_count += 1
                return self._delta({"tool_calls": [{"index": self._call_count - 1, **_encode_call(chunk)}]})
        return None

    def last_events(self, reply: Message, *, with_usage: bool) -> list[dict[str, Any]]:
        """Return the event with the finish reason and, if `with_usage`, one with the usage."""
        finish = self._delta({}, _finish_reason(reply))
        return [finish, {**finish, "choices": [], "usage": _encode_usage(reply)}] if with_usage else [finish]

    def whole(self, reply: Message) -> dict[str, Any]:
        """Return the body of a response that is not streamed."""
        images = [part for part in reply.parts if isinstance(part, Attachment) and part.is_image]
        extras = {
            "images": [_encode_image(image) for image in images],
            "reasoning_content": reply.reasoning,
            "tool_calls": [_encode_call(call) for call in reply.tool_calls],
            "annotations": [_encode_source(source) for source in reply.sources],
        }
        content = reply.text or (None if reply.tool_calls else "")
        message: dict[str, object] = {"role": "assistant", "content": content}
        message.update({key: value for key, value in extras.items() if value})
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        return {
            **self._shared_fields,
            "object": "chat.completion",
            "choices": [choice],
            "usage": _encode_usage(reply),
        }

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": {**self._role, **delta}, "finish_reason": finish_reason}
        self._role = {}  # Only the first event names the role.
        return {**self._shared_fields, "object": "chat.completion.chunk", "choices": [choice]}


def _finish_reason(reply: Message) -> str:
    if reply.status == "incomplete":
        return "length"
    return "tool_calls" if reply.tool_calls else "stop"


def _encode_call(call: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(call.args) if call.invalid_args is None else call.invalid_args
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _encode_image(image: Attachment) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": image.url}}


def _encode_source(source: Source) -> dict[str, Any]:
    return {"type": "url_citation", "url_citation": {**source.to_dict(), "start_index": 0, "end_index": 0}}


def _encode_usage(reply: Message) -> dict[str, Any]:
    usage = reply.usage or Usage()
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
