"""Turns a ModelRequest into the body of a Responses request. The provider is asked to store nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agentcore import Attachment, Message, ModelRequest, Tool, ToolCall, UnsupportedError

from ._ownership import Owner
from ._responses_reply import IMAGE_CALL, generated_image
from ._strict import StrictSchema


def encode_responses(
    request: ModelRequest, output: StrictSchema | None, owner: Owner, *, may_reason: bool
) -> dict[str, Any]:
    """The body of a request, but for its model and options."""
    if request.stop or request.seed is not None:
        setting = "stop" if request.stop else "seed"
        raise UnsupportedError(f'The Responses API has no {setting}. Leave it out, or set api="chat".')
    tools = [_encode_tool(tool) for tool in request.tools]
    if request.search:
        tools.append({"type": "web_search"})
    body = {
        "input": list(_encode_conversation(request, owner, may_reason)),
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"] if may_reason else None,
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "reasoning": {"effort": request.reasoning_effort} if request.reasoning_effort else None,
    }
    if tools:
        choice = request.tool_choice
        body["tools"] = tools
        body["parallel_tool_calls"] = request.parallel_tool_calls
        is_name = choice not in (None, "auto", "none", "required")
        body["tool_choice"] = {"type": "function", "name": choice} if is_name else choice
    if output:
        format = {
            "type": "json_schema",
            "name": "output",
            "schema": output.schema,
            "strict": output.is_strict,
        }
        body["text"] = {"format": format}
    return {key: value for key, value in body.items() if value is not None}


def _encode_tool(tool: Tool) -> dict[str, Any]:
    # Unless told otherwise, this API makes a tool strict, and with that every argument required.
    described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", **described, "strict": False}


def _encode_conversation(
    request: ModelRequest, owner: Owner, may_reason: bool
) -> Iterator[Mapping[str, Any]]:
    """Encode the messages as input items. A reply of this provider's own goes back with its reasoning.

    A reply has no place for attachments, so they follow it, and its calls' results, in a user's message.
    """
    is_stored = bool((request.options or {}).get("store"))
    carried: list[Attachment] = []
    for message in request.messages:
        if carried and message.role != "tool":
            yield _carrier(carried)
            carried = []
        if message.role == "tool":
            yield {
                "type": "function_call_output",
                "call_id": message.tool_call_id,
                "output": _content(message),
            }
        elif message.role != "assistant":
            yield {"role": message.role, "content": _content(message)}
        else:
            outline = owner.find(message.provider_data).get("output", ())
            if may_reason and outline and _can_go_back(outline, message, is_stored):
                yield from _filled_in(outline, message)
            else:
                yield from _plain_reply(message)
                carried = _attachments(message, outline)
    if carried:
        yield _carrier(carried)


def _plain_reply(reply: Message) -> Iterator[Mapping[str, Any]]:
    if reply.text:
        yield {"type": "message", "role": "assistant", "content": reply.text}
    yield from map(_encode_call, reply.tool_calls)


def _attachments(reply: Message, outline: Sequence[Mapping[str, Any]]) -> list[Attachment]:
    """A reply's attachments. One that release 0.1 stored has its images only in its outline."""
    attached = [part for part in reply.parts if isinstance(part, Attachment)]
    return attached or list(filter(None, map(generated_image, outline)))


def _carrier(attachments: list[Attachment]) -> dict[str, Any]:
    """The user's message that shows the model what its reply had attached."""
    message = Message("user", ["Attached to your reply:", *attachments])
    return {"role": "user", "content": _content(message)}


def _can_go_back(outline: Sequence[Mapping[str, Any]], reply: Message, is_stored: bool) -> bool:
    """Whether a reply still has the text, calls and images that its outline lists.

    The provider refuses reasoning without the items that followed it, which an edit may have removed. It
    takes an image only by its id, and so only in a conversation that it stores.
    """
    ids = {item["call_id"] for item in outline if item["type"] == "function_call"}
    sizes = [item["size"] for item in outline if _stands_for_text(item)]
    image_count = sum(item["type"] == IMAGE_CALL for item in outline)
    has_text = len(sizes) == 1 or sum(sizes) == len(reply.text)
    has_images = image_count == sum(isinstance(part, Attachment) for part in reply.parts)
    has_calls = ids == {call.id for call in reply.tool_calls}
    return has_text and has_calls and has_images and (is_stored or not image_count)


def _stands_for_text(item: Mapping[str, Any]) -> bool:
    """Whether an outline's item has only the size of a text, which the reply itself has."""
    return item["type"] == "message" and "size" in item


def _filled_in(outline: Sequence[Mapping[str, Any]], reply: Message) -> Iterator[Mapping[str, Any]]:
    """The reply's items in their own order, with the text and the calls that the message has now."""
    calls = {call.id: call for call in reply.tool_calls}
    text = reply.text
    last_text = next((item for item in reversed(outline) if _stands_for_text(item)), None)
    for item in outline:
        if item["type"] == "function_call":
            yield {**item, **_encode_call(calls[item["call_id"]])}
        elif _stands_for_text(item):
            size = len(text) if item is last_text else item["size"]
            part = {"type": "output_text", "text": text[:size], "annotations": []}
            text = text[size:]
            known = {key: value for key, value in item.items() if key != "size"}
            yield {**known, "role": "assistant", "status": "completed", "content": [part]}
        else:
            yield item


def _encode_call(call: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(call.args, ensure_ascii=False)
    name = Tool.mend_name(call.name)  # A model may have made it up.
    return {"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments}


def _content(message: Message) -> str | list[Mapping[str, Any]]:
    if isinstance(message.content, str):
        return message.content
    return list(map(_encode_part, message.parts, message.content)) or ""


def _encode_part(part: str | Attachment | Mapping[str, Any], given: Any) -> Mapping[str, Any]:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if not isinstance(part, Attachment):
        return {"type": "input_file", **part["file"]} if "file" in part else part  # An uploaded file's id.
    if part.is_image:
        image = given.get("image_url")
        detail = image.get("detail", "auto") if isinstance(image, Mapping) else "auto"
        return {"type": "input_image", "image_url": part.url, "detail": detail}
    if part.url[: len("data:")].lower() == "data:":
        return {"type": "input_file", "file_data": part.url, "filename": part.name or "file"}
    return {"type": "input_file", "file_url": part.url}
