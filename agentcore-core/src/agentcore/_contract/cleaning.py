"""Mends what providers are known to refuse, as a request is made.

A stored conversation goes back with every turn, so one bad part of it would fail them all.
The conversation itself is not changed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from agentcore._contract.attachments import (
    RECOGNIZED_TYPES,
    Attachment,
    is_data_url,
    read_part,
    type_of_base64,
)
from agentcore._contract.errors import UnsupportedError
from agentcore._contract.messages import Message
from agentcore._contract.requests import Capabilities, ModelRequest, allows_attachment
from agentcore._contract.text_files import file_as_text


class Reader(Protocol):
    """A `Model`, as far as cleaning needs one: its name, and which attachments it can read."""

    name: str
    capabilities: Capabilities

    def why_unreadable(self, attachment: Attachment, request: ModelRequest) -> str | None: ...


def cleaned(request: ModelRequest, model: Reader) -> ModelRequest:
    """Return the request as the model can take it, or itself if all is well.

    - Half a surrogate pair becomes U+FFFD, and two halves side by side are joined.
    - A PNG, JPEG, GIF, WebP or PDF that claims another type gets its true one.
    - A text file becomes its text, between `<file name="...">` and `</file>`.
    - An SVG image, a malformed attachment, or one that the model cannot read becomes a note.
    - A reply with neither text nor calls is left out.

    Raises:
        UnsupportedError: The user's new message has an attachment that the model cannot read.
    """
    suspects = _suspect_indexes(request.messages)
    if not suspects:
        return request
    messages = list(request.messages)
    last = len(messages) - 1
    for index in reversed(suspects):
        message = messages[index]
        if message.role == "assistant" and not (message.content or message.tool_calls):
            del messages[index]
        else:
            is_new_input = message.role == "user" and index == last
            messages[index] = _cleaned_message(message, model, request, is_new_input=is_new_input)
    return replace(request, messages=messages)


def attachments_of(request: ModelRequest) -> list[Attachment]:
    """Return the attachments of a request, without those that are malformed."""
    found = []
    for message in request.messages:
        if type(message) is Message and type(message.content) is not str:
            for part in message.content:
                with suppress(LookupError, TypeError, ValueError):
                    found.append(read_part(part))
    return [part for part in found if isinstance(part, Attachment)]


def can_read(model: Reader, attachment: Attachment, request: ModelRequest) -> bool:
    """Whether the model takes an attachment, by its capabilities and by its own word."""
    return allows_attachment(model.capabilities, attachment) and not model.why_unreadable(attachment, request)


def text_part(text: str) -> dict[str, str]:
    """Return the content part that holds this text."""
    return {"type": "text", "text": text}


def _suspect_indexes(messages: Sequence[Message]) -> list[int]:
    """Return the indexes of the messages that may need mending. Every request passes here, so it is quick."""
    indexes = []
    for index, message in enumerate(messages):
        if type(message) is not Message:
            continue
        content = message.content
        is_plain_text = type(content) is str and (content.isascii() or _is_unicode(content))
        if not is_plain_text or (message.role == "assistant" and not _is_plain_reply(message)):
            indexes.append(index)
    return indexes


def _is_plain_reply(reply: Message) -> bool:
    """Whether an assistant's message is not empty, and has no surrogate outside its content."""
    for call in reply.tool_calls:
        if "\\ud" in repr(call.args):  # How repr spells a surrogate. It is quicker than a walk.
            return False
    if (reply.reasoning or reply.provider_data) and not _is_unicode((reply.reasoning, reply.provider_data)):
        return False
    return bool(reply.content or reply.tool_calls)


def _cleaned_message(
    message: Message, model: Reader, request: ModelRequest, *, is_new_input: bool
) -> Message:
    content = message.content
    if not isinstance(content, str):
        content = [_cleaned_part(part, model, request, is_new_input) for part in content]
    return replace(
        message,
        content=_as_unicode(content),
        tool_calls=[replace(call, args=_as_unicode(call.args)) for call in message.tool_calls],
        reasoning=_as_unicode(message.reasoning),
        provider_data=_as_unicode(message.provider_data),
    )


def _cleaned_part(part: Any, model: Reader, request: ModelRequest, is_new_input: bool) -> Any:
    """Return a content part with its true media type, or a note in its place if the model cannot read it.

    A text file becomes text, which every model reads. A bad part of the user's new input mostly raises, or
    stays for a later check to refuse. Its sender is better served by an error, and can send another.
    """
    try:
        attachment = read_part(part)
    except (LookupError, TypeError, ValueError):
        return part if is_new_input else _left_out("it is malformed")
    if not isinstance(attachment, Attachment):
        return part

    true_type = _true_type(attachment)
    if true_type is not None and true_type != attachment.media_type:
        _, _, payload = attachment.url.partition(",")
        attachment = Attachment(f"data:{true_type};base64,{payload}", true_type, attachment.name)
        part = _with_attachment(part, attachment)
    if attachment.media_type.startswith("image/svg"):
        return _left_out(f"the model cannot read {attachment.media_type}")
    if as_text := file_as_text(attachment):
        return as_text
    if attachment.media_type.startswith("text/") and is_data_url(attachment.url):
        problem = "it is not text in UTF-8 or UTF-16, nor clearly in Windows-1252"
        if is_new_input:
            raise UnsupportedError(f"Cannot read the attached file: {problem}. Save it as UTF-8.")
        return _left_out(problem)
    if true_type is None and attachment.is_image and not is_new_input:
        return _left_out(f"it is not the {attachment.media_type} that it claims to be")
    if not allows_attachment(model.capabilities, attachment):
        return part if is_new_input else _left_out(f"the model cannot read {attachment.media_type}")
    if reason := model.why_unreadable(attachment, request):
        if is_new_input:
            name = model.name or type(model).__name__
            kind = "image" if attachment.is_image else "file"
            raise UnsupportedError(f"{name} cannot read this {kind} ({attachment.media_type}). {reason}")
        return _left_out(f"the model cannot read this {attachment.media_type}")
    return part


def _true_type(attachment: Attachment) -> str | None:
    """Return the type that an attachment's first bytes show, or else the one that it claims.

    It is None if the bytes disprove the claim and show no other type.
    """
    claimed = attachment.media_type
    header, _, start = attachment.url[:300].partition(",")
    is_inline = is_data_url(header) and header.endswith(";base64")
    if not is_inline or claimed.startswith("text/"):
        return claimed
    return type_of_base64("".join(start.split())) or (None if claimed in RECOGNIZED_TYPES else claimed)


def _with_attachment(part: Mapping[str, Any], attachment: Attachment) -> dict[str, Any]:
    """Return the content part with this attachment in place of its own."""
    image = part.get("image_url")
    if attachment.is_image and isinstance(image, Mapping):  # It may have a `detail`.
        return {**part, "image_url": {**image, "url": attachment.url}}
    return attachment.to_dict()


def _left_out(reason: str) -> dict[str, str]:
    """Return the note that a model reads in place of an attachment."""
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
    """Return plain data without surrogates.

    The halves of a pair are joined, as a stream may have split them, and a half on its own is replaced.
    """
    if _is_unicode(value):
        return value
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_as_unicode(key): _as_unicode(item) for key, item in value.items()}
    return list(map(_as_unicode, value))
