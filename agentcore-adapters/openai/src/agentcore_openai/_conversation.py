"""Fits a conversation to what a model takes. Only the request changes, and never the stored thread."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agentcore import Attachment, Message, UnsupportedError

from ._preset import Api
from ._traits import Traits

_CHAT_FILE_TYPES = ("application/pdf", "audio/wav", "audio/x-wav", "audio/mpeg", "audio/mp3")
# Responses reads too many kinds of document and of code to list them.
_NOT_A_DOCUMENT = re.compile(r"audio/|video/|font/|application/(x-)?(g?zip|tar|bzip|7z|rar|xz|sqlite)")
_UNKNOWN_TYPES = ("image/*", "application/octet-stream")


def with_one_system_message(messages: list[Message]) -> list[Message]:
    """Join all system messages into one, which comes first."""
    if not any(message.role == "system" for message in messages[1:]):
        return messages
    texts = [message.text for message in messages if message.role == "system"]
    rest = [message for message in messages if message.role != "system"]
    return [Message("system", "\n\n".join(filter(None, texts))), *rest]


def with_readable_attachments(messages: Sequence[Message], traits: Traits, api: Api) -> list[Message]:
    """Put a note in the place of each attachment that would be refused, and so fail every later turn.

    Raises:
        UnsupportedError: It is in the user's new message, whose sender can send another.
    """
    fitted = list(messages)
    for index, message in enumerate(messages):
        if isinstance(message.content, str):
            continue
        is_new_input = message.role == "user" and index == len(messages) - 1
        content: list[Any] = list(message.content)
        for place, part in enumerate(message.parts):
            if isinstance(part, Attachment) and (way_out := _objection(part, traits, api)):
                if is_new_input:
                    kind = "image" if part.is_image else "file"
                    raise UnsupportedError(
                        f"The model cannot read this {kind} ({part.media_type}). {way_out}"
                    )
                note = f"[An attachment is left out: the model cannot read this {part.media_type}.]"
                content[place] = {"type": "text", "text": note}
                fitted[index] = replace(message, content=content)
    return fitted


def _objection(attachment: Attachment, traits: Traits, api: Api) -> str | None:
    """What to do about an attachment that the model would refuse, or None if it takes it."""
    media_type = attachment.media_type
    is_link = attachment.url[: len("data:")].lower() != "data:"
    if is_link and api == "chat" and not attachment.is_image:
        return "Chat Completions cannot take a file by its link. Attach it with Attachment.from_bytes."
    if is_link and media_type in _UNKNOWN_TYPES:  # Only the provider will see what it is.
        return None
    if attachment.is_image:
        is_taken = not traits.image_types or media_type in traits.image_types
        return None if is_taken else f"Convert it to one of {', '.join(traits.image_types)}."
    if not traits.takes_only_documents:
        return None
    if api == "chat":
        return None if media_type in _CHAT_FILE_TYPES else 'Convert it to PDF, or try api="responses".'
    is_document = not _NOT_A_DOCUMENT.match(media_type) and media_type not in _UNKNOWN_TYPES
    return None if is_document else 'Attach a document, or for audio set api="chat".'
