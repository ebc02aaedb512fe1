"""Turns a message's content into blocks: text, images and documents."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from agentcore import Attachment, Message, UnsupportedError

from ._kept import Block
from ._platforms import Platform

_IMAGE_TYPES = ("image/gif", "image/jpeg", "image/png", "image/webp")
_NATIVE_PARTS = ("container_upload", "document", "image", "search_result")
# Other libraries keep a model's thinking, and a second copy of its calls, in its content.
_FOREIGN_PARTS = ("thinking", "redacted_thinking", "reasoning", "tool_use", "tool_call", "function_call")
_LONGEST_TITLE = 500


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


@dataclass(frozen=True, slots=True)
class PartEncoder:
    """Encodes the content of one request's messages."""

    cites_documents: bool

    def blocks(self, message: Message) -> Iterator[Block]:
        """Yield a block for each part. Blank text is left out, since Claude refuses it."""
        for part in message.parts:
            if isinstance(part, str):
                if part.strip():
                    yield text_block(part)
            elif isinstance(part, Attachment):
                yield _image(part) if part.is_image else self._document(part)
            else:
                kind = part.get("type") if isinstance(part, Mapping) else None
                if kind in _NATIVE_PARTS:
                    yield dict(part)
                elif kind not in _FOREIGN_PARTS:
                    raise UnsupportedError(
                        f"Claude cannot take a content part of type {kind!r}. Give text, or an Attachment."
                    )

    def _document(self, file: Attachment) -> Block:
        source = _source(file)
        block: Block = {"type": "document", "source": source}
        if title := file.name or _name_in_link(source.get("url", "")):
            block["title"] = title[:_LONGEST_TITLE]
        if self.cites_documents:
            block["citations"] = {"enabled": True}
        return block


def why_unreadable(attachment: Attachment, platform: Platform) -> str | None:
    """Say what to do about an attachment that Claude would refuse, or return None if it takes it."""
    if not attachment.is_image and attachment.media_type != "application/pdf":
        return "Give it as a PDF, or as text."
    try:
        is_link = attachment.data is None
    except ValueError:
        return "It is not valid base64. Attach it again."
    if is_link and not platform.fetches_links:
        return f"{platform.title} fetches no image or file by its link. Attach its bytes instead."
    if attachment.is_image and not is_link and attachment.media_type not in _IMAGE_TYPES:
        return "Give it as PNG, JPEG, GIF or WebP."
    return None


def _image(image: Attachment) -> Block:
    return {"type": "image", "source": _source(image)}


def _source(file: Attachment) -> dict[str, str]:
    data = file.data
    if data is None:
        return {"type": "url", "url": file.url}
    return {"type": "base64", "media_type": file.media_type, "data": b64encode(data).decode()}


def _name_in_link(url: str) -> str:
    _, _, name = urlsplit(url).path.rpartition("/")
    return unquote(name)
