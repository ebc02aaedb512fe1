"""Turns a ModelRequest into the body of a request."""

from __future__ import annotations

import json
from binascii import b2a_base64
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentcore._contract.attachments import Attachment, is_data_url
from agentcore._contract.errors import UnsupportedError
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._contract.portable_names import portable_name
from agentcore._contract.requests import ModelRequest
from agentcore._contract.tools import Tool

_SETTINGS_SENT_AS_THEY_ARE = ("max_tokens", "temperature", "top_p", "seed", "reasoning_effort")
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


def encode_request(request: ModelRequest) -> dict[str, Any]:
    """Return the body of a streamed request, but for its "model".

    Settings and options that are None are left out, and `timeout` is left to the transport.

    Raises:
        UnsupportedError: A message has a file that is only a link.
    """
    body: dict[str, Any] = {
        "messages": list(_encode_messages(map(as_message, request.messages))),
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:  # Servers refuse the settings of tools in a request that has none.
        body["tools"] = [_encode_tool(tool) for tool in request.tools]
        choice = request.tool_choice
        if choice in ("auto", "none", "required"):
            body["tool_choice"] = choice
        elif choice is not None:
            body["tool_choice"] = {"type": "function", "function": {"name": choice}}
        if request.parallel_tool_calls is not None:
            body["parallel_tool_calls"] = request.parallel_tool_calls
    if request.output_schema is not None:
        schema = {"name": "output", "schema": thaw(dict(request.output_schema)), "strict": False}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    for name in _SETTINGS_SENT_AS_THEY_ARE:
        if (value := getattr(request, name)) is not None:
            body[name] = value
    if request.stop:
        body["stop"] = [request.stop] if isinstance(request.stop, str) else list(request.stop)
    if request.search:
        body["web_search_options"] = {}
    if request.options:
        body.update(thaw(dict(request.options)))
        return {name: value for name, value in body.items() if value is not None}
    return body


def _encode_messages(messages: Iterable[Message]) -> Iterator[dict[str, Any]]:
    """Encode a conversation, and move attachments to where the format allows them.

    Only a user's message may hold attachments, so those of any other follow it in a user's message. Nothing
    may come between a call and its results, so that message waits for the last of them.
    """
    carried: list[dict[str, Any]] = []
    for message in messages:
        if carried and message.role != "tool":
            yield {"role": "user", "content": carried}
            carried = []
        content = message.content
        if not isinstance(content, str):
            content, attachments = _encode_content(message)
            if attachments:
                owner = f"result of {message.tool_call_id}" if message.role == "tool" else "message above"
                carried += [{"type": "text", "text": f"Attached to the {owner}:"}, *attachments]
        yield _encode_message(message, content)
    if carried:
        yield {"role": "user", "content": carried}


def _encode_content(message: Message) -> tuple[str | list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the content that stays in a message of several parts, and the attachments that must move."""
    staying: list[dict[str, Any]] = []
    leaving: list[dict[str, Any]] = []
    for part, given in zip(message.parts, message.content, strict=True):
        if isinstance(part, Attachment):
            destination = staying if message.role == "user" else leaving
            destination.append(_encode_attachment(part, given))
        elif isinstance(part, str):
            hint = given.get("cache_control") if isinstance(given, Mapping) else None
            staying.append({"type": "text", "text": part, **({"cache_control": thaw(hint)} if hint else {})})
        elif message.role != "assistant":  # A reply's other blocks, such as thinking, are one provider's own.
            staying.append(thaw(part))
    if message.role != "user" and all(part.keys() == {"type", "text"} for part in staying):
        text = "\n".join(part["text"] for part in staying) if message.role == "tool" else message.text
        return text or ("See the attachment." if leaving else ""), leaving  # Some servers take only a string.
    return staying or "", leaving


def _encode_attachment(attachment: Attachment, given: Mapping[str, Any]) -> dict[str, Any]:
    """Encode an attachment. `given` is the part that it was read from, which may have a `detail`."""
    if attachment.is_image:
        image = given.get("image_url")
        detail = {"detail": image["detail"]} if isinstance(image, Mapping) and "detail" in image else {}
        return {"type": "image_url", "image_url": {"url": attachment.url, **detail}}
    if not is_data_url(attachment.url):
        raise UnsupportedError(
            "Chat Completions cannot take a file by its link. Attach it with Attachment.from_bytes."
        )
    if format := _AUDIO_FORMATS.get(attachment.media_type):
        data = b2a_base64(attachment.data or b"", newline=False).decode()
        return {"type": "input_audio", "input_audio": {"data": data, "format": format}}
    return attachment.to_dict()


def _encode_message(message: Message, content: object) -> dict[str, Any]:
    encoded = {"role": message.role, "content": content}
    if message.role == "tool":
        encoded["tool_call_id"] = message.tool_call_id
    elif message.name:
        encoded["name"] = portable_name(message.name, message.role)
    if message.tool_calls:
        encoded["tool_calls"] = [_encode_call(call) for call in message.tool_calls]
        encoded["content"] = content or None
    return encoded


def _encode_call(call: ToolCall) -> dict[str, Any]:
    # Broken arguments go back as "{}": a server that parses the history would refuse every later turn.
    function = {"name": Tool.mend_name(call.name), "arguments": json.dumps(call.args, ensure_ascii=False)}
    encoded = {"id": call.id, "type": "function", "function": function}
    if "extra_content" in call.provider_data:  # Gemini's signature.
        encoded["extra_content"] = thaw(call.provider_data["extra_content"])
    return encoded


def _encode_tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": thaw(tool.parameters)}
    return {"type": "function", "function": {**function, "strict": False}}
