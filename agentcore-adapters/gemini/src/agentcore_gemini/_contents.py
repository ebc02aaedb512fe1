"""Turns a conversation, begun on any provider, into the contents that Gemini accepts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeAlias

from agentcore import Attachment, Message, ToolCall, UnsupportedError

from ._traits import Traits, checksum

Part: TypeAlias = dict[str, Any]
Content: TypeAlias = dict[str, Any]

# Google's stand-in for parts that Gemini did not make. As bytes, the SDK would encode it once more.
_NO_SIGNATURE = "skip_thought_signature_validator"
_RESULT_MEDIA_TYPES = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")
# Other libraries keep a model's thinking, and a second copy of its calls, in its content.
_FOREIGN_PARTS = ("thinking", "redacted_thinking", "reasoning", "tool_use", "tool_call", "function_call")


def encode_conversation(messages: Sequence[Message], traits: Traits) -> tuple[list[Part], list[Content]]:
    """Return the parts of the system instruction, and the contents, in which user and model alternate."""
    system = [part for message in messages if message.role == "system" for part in _parts(message)]
    spoken = (m for m in messages if m.role != "system" and (m.content or m.tool_calls or m.role == "tool"))
    contents: list[Content] = []
    calls: list[ToolCall] = []
    for is_model, group in groupby(spoken, lambda message: message.role == "assistant"):
        if not is_model:
            contents += _user_contents(list(group), calls, traits)
            calls = []
            continue
        replies = list(group)
        calls = [call for reply in replies for call in reply.tool_calls]
        contents += _contents_of("model", _model_parts(replies, traits))
    contents += _user_contents([], calls, traits)

    if not contents:
        if not system:
            raise UnsupportedError("Gemini cannot take an empty conversation. Give it a message with text.")
        return [], _contents_of("user", system)
    # Gemini wants the user first and last, which a trimmed history or another agent's last word is not.
    if contents[0]["role"] == "model":
        contents[:0] = _contents_of("user", [{"text": "Begin."}])
    if contents[-1]["role"] == "model":
        contents += _contents_of("user", [{"text": "Continue."}])
    return system, contents


def _contents_of(role: str, parts: list[Part]) -> list[Content]:
    """One content with these parts, or none if there are no parts."""
    return [{"role": role, "parts": parts}] if parts else []


def _model_parts(replies: list[Message], traits: Traits) -> list[Part]:
    """Encode consecutive replies. From Gemini 3 on, the first call among them must have a signature."""
    parts = [part for reply in replies for part in _reply_parts(reply, traits)]
    first_call = next((part for part in parts if "function_call" in part), None)
    if first_call and not first_call["thought_signature"] and not traits.is_before_gemini_3:
        first_call["thought_signature"] = _NO_SIGNATURE
    return parts


def _reply_parts(reply: Message, traits: Traits) -> Iterator[Part]:
    """Encode one reply. One of Gemini's own goes back as it came, each signature on its part."""
    data = traits.read(reply.provider_data)
    calls = list(reply.tool_calls)
    images = [part for part in reply.parts if isinstance(part, Attachment)]
    whole_text = reply.text
    if data and _still_describes(data, whole_text, images):
        start = 0
        for entry in data["layout"]:
            if "length" in entry:
                text = whole_text[start : start + entry["length"]]
                yield {"text": text, "thought_signature": entry.get("signature")}
                start += len(text)
            elif "attachment" in entry:
                yield {**_file_part(images.pop(0)), "thought_signature": entry["signature"]}
            elif "part" in entry:
                yield dict(entry["part"])
            elif calls and calls[0].id == entry["call"]:
                yield _call_part(calls.pop(0), traits)
    elif traits.wants_all_parts_signed:
        yield from ({**part, "thought_signature": _NO_SIGNATURE} for part in _parts(reply))
    else:
        yield from _parts(reply)
    yield from (_call_part(call, traits) for call in calls)


def _still_describes(data: Mapping[str, Any], text: str, images: list[Attachment]) -> bool:
    """Whether a reply's layout fits its text and its images, which an edit may have changed."""
    image_count = sum("attachment" in entry for entry in data["layout"])
    return data["checksum"] == checksum(text) and image_count == len(images)


def _call_part(call: ToolCall, traits: Traits) -> Part:
    return {
        "function_call": {"id": _call_id(call, traits), "name": _name_of(call), "args": call.args},
        "thought_signature": traits.read(call.provider_data).get("signature"),
    }


def _name_of(call: ToolCall) -> str:
    """A call's name. A model may have left it out, and Gemini refuses an empty one."""
    return call.name or "unnamed"


def _call_id(call: ToolCall, traits: Traits) -> str | None:
    """The id to send with a call and with its result, if any.

    Current models match a result to its call by id. Vertex may refuse an id that it did not give.
    """
    takes_any = call.id and not (traits.is_vertex or traits.is_before_gemini_3)
    return traits.read(call.provider_data).get("id") or (str(call.id) if takes_any else None)


def _user_contents(messages: list[Message], calls: list[ToolCall], traits: Traits) -> list[Content]:
    """One content with a result for each call, in the calls' order, and one with everything else."""
    results: list[Part] = []
    rest: list[Part] = []
    for call in calls:
        result = _pop_result(messages, call)
        inside, beside = _result_files(result, traits)
        response = {
            "id": _call_id(call, traits),
            "name": _name_of(call),
            "response": {"error" if result.status == "error" else "output": result.text},
            "parts": inside or None,
        }
        results.append({"function_response": response})
        if beside:
            rest += [{"text": f"The result of {call.name} includes:"}, *beside]
    for message in messages:
        if message.role == "tool":  # Its call was trimmed away.
            rest.append({"text": f"The result of an earlier call of {message.name or 'a tool'}:"})
        rest += _parts(message)
    return _contents_of("user", results) + _contents_of("user", rest)


def _pop_result(messages: list[Message], call: ToolCall) -> Message:
    """Take a call's result out of `messages`. A missing one becomes an error, as each call needs one."""
    for index, message in enumerate(messages):
        if message.role == "tool" and message.tool_call_id == call.id:
            return messages.pop(index)
    return Message("tool", "No result came.", status="error")


def _result_files(result: Message, traits: Traits) -> tuple[list[Part], list[Part]]:
    """The files that a function's response can hold, and those that must follow it."""
    inside: list[Part] = []
    beside: list[Part] = []
    for part in _parts(result):
        if "text" not in part:
            fits = part.get("inline_data", {}).get("mime_type") in _RESULT_MEDIA_TYPES
            if fits and not traits.is_before_gemini_3:
                inside.append(part)
            else:
                beside.append(part)
    return inside, beside


def _parts(message: Message) -> Iterator[Part]:
    for part in message.parts:
        if isinstance(part, str):
            if part:  # Gemini refuses an empty text.
                yield {"text": part}
        elif isinstance(part, Attachment):
            yield _file_part(part)
        else:
            kind = part.get("type") if isinstance(part, Mapping) else None
            if kind not in _FOREIGN_PARTS:
                raise UnsupportedError(
                    f"Gemini cannot take a content part of type {kind!r}. Give text, or an Attachment."
                )


def _file_part(file: Attachment) -> Part:
    media_type = "image/jpeg" if file.media_type == "image/*" else file.media_type  # It must name one.
    data = file.data
    if data is None:
        return {"file_data": {"file_uri": file.url, "mime_type": media_type}}
    return {"inline_data": {"data": data, "mime_type": media_type}}
