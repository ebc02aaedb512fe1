"""Mends what providers are known to refuse, as a request is made.

A stored conversation goes back with every turn, so one bad part of it would fail them all.
The conversation itself is not changed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._contract.attachments import RECOGNIZED_TYPES, Attachment, read_part, type_of_base64
from agentcore._contract.messages import Message
from agentcore._contract.requests import Capabilities, ModelRequest


def cleaned(request: ModelRequest, can: Capabilities) -> ModelRequest:
    """The request as a model with these capabilities can take it. It is the same object if all is well."""
    if not (doubtful := _doubtful_places(request.messages)):
        return request
    messages = list(request.messages)
    last = len(messages) - 1
    for at in reversed(doubtful):
        message = messages[at]
        if message.role == "assistant" and not (message.content or message.tool_calls):
            del messages[at]
        else:
            messages[at] = _cleaned_message(message, can, is_question=message.role == "user" and at == last)
    return replace(request, messages=messages)


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _doubtful_places(messages: Sequence[Message]) -> list[int]:
    """Of the messages that may need mending. Every request passes here, so it must be quick."""
    places = []
    for at, message in enumerate(messages):
        if type(message) is not Message:
            continue
        content = message.content
        is_plain_text = type(content) is str and (content.isascii() or _is_unicode(content))
        if not is_plain_text or (message.role == "assistant" and not _is_plain_reply(message)):
            places.append(at)
    return places


def _is_plain_reply(reply: Message) -> bool:
    for call in reply.tool_calls:
        if "\\ud" in repr(call.args):  # How repr spells a surrogate. It is quicker than a walk.
            return False
    if (reply.reasoning or reply.provider_data) and not _is_unicode((reply.reasoning, reply.provider_data)):
        return False
    return bool(reply.content or reply.tool_calls)


def _cleaned_message(message: Message, can: Capabilities, *, is_question: bool) -> Message:
    content = message.content
    if not isinstance(content, str):
        content = [_cleaned_part(part, can, is_question) for part in content]
    return replace(
        message,
        content=_as_unicode(content),
        tool_calls=[replace(call, args=_as_unicode(call.args)) for call in message.tool_calls],
        reasoning=_as_unicode(message.reasoning),
        provider_data=_as_unicode(message.provider_data),
    )


def _cleaned_part(part: Any, can: Capabilities, is_question: bool) -> Any:
    """The part, or a note for the model in its place.

    The sender of the question that is now asked is better served by an error, and can send another.
    """
    try:
        attachment = read_part(part)
    except (LookupError, TypeError, ValueError):
        return part if is_question else _left_out("it is malformed")
    if not isinstance(attachment, Attachment):
        return part

    if (true_type := _true_type(attachment)) not in (None, attachment.media_type):
        payload = attachment.url.partition(",")[2]
        attachment = Attachment(f"data:{true_type};base64,{payload}", str(true_type), attachment.name)
        part = _with_attachment(part, attachment)
    if attachment.media_type.startswith("image/svg"):
        return _left_out(f"the model cannot read {attachment.media_type}")
    if is_question:
        return part
    if true_type is None and attachment.is_image:
        return _left_out(f"it is not the {attachment.media_type} that it claims to be")
    if not (can.images if attachment.is_image else can.files):
        return _left_out(f"the model cannot read {attachment.media_type}")
    return part


def _true_type(attachment: Attachment) -> str | None:
    """The type that its first bytes show, or else the one it claims. None if they disprove the claim."""
    claimed = attachment.media_type
    header, _, start = attachment.url[:300].partition(",")
    is_inline = header[:5].lower() == "data:" and header.endswith(";base64")
    if not is_inline or claimed.startswith("text/"):
        return claimed
    return type_of_base64("".join(start.split())) or (None if claimed in RECOGNIZED_TYPES else claimed)


def _with_attachment(part: Mapping[str, Any], attachment: Attachment) -> dict[str, Any]:
    image = part.get("image_url")
    if attachment.is_image and isinstance(image, Mapping):  # It may have a `detail`.
        return {**part, "image_url": {**image, "url": attachment.url}}
    return attachment.to_dict()


def _left_out(reason: str) -> dict[str, str]:
    return text_part(f"[An attachment is left out: {reason}.]")


def _is_unicode(value: object) -> bool:
    """Whether plain data is free of surrogates, which UTF-8 cannot spell."""
    if isinstance(value, str):
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                return False
        return True
    if isinstance(value, dict):
        return all(map(_is_unicode, value)) and all(map(_is_unicode, value.values()))
    return not isinstance(value, (list, tuple)) or all(map(_is_unicode, value))


def _as_unicode(value: Any) -> Any:
    """Joins the halves of a surrogate pair, as a stream may have split it, and replaces a half on its own."""
    if _is_unicode(value):
        return value
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_as_unicode(key): _as_unicode(item) for key, item in value.items()}
    return list(map(_as_unicode, value))
