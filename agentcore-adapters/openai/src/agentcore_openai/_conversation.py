"""Fits a conversation to what a model takes. Only the request changes, and never the stored thread."""

from __future__ import annotations

import re

from agentcore import Attachment, Message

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


def why_unreadable(attachment: Attachment, traits: Traits, api: Api) -> str | None:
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
