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

    platform: Platform
    cites_documents: bool

    def blocks(self, message: Message) -> Iterator[Block]:
        """Yield a block for each part. Blank text is left out, since Claude refuses it."""
        for part in message.parts:
            if isinstance(part, str):
                if part.strip():
                    yield text_block(part)
            elif isinstance(part, Attachment):
                yield self._image(part) if part.is_image else self._document(part)
            else:
                kind = part.get("type") if isinstance(part, Mapping) else None
                if kind in _NATIVE_PARTS:
                    yield dict(part)
                elif kind not in _FOREIGN_PARTS:
                    raise UnsupportedError(
                        f"Claude cannot take a content part of type {kind!r}. Give text, or an Attachment."
                    )

    def _image(self, image: Attachment) -> Block:
        source = self._source(image)
        if source["type"] == "base64" and image.media_type not in _IMAGE_TYPES:
            raise UnsupportedError(
                f"Claude cannot read an image of type {image.media_type}. Give it as PNG, JPEG, GIF or WebP."
            )
        return {"type": "image", "source": source}

    def _document(self, file: Attachment) -> Block:
        if file.media_type != "application/pdf":
            raise UnsupportedError(
                f"Claude cannot read a file of type {file.media_type}. Give it as a PDF, or as text."
            )
        source = self._source(file)
        block: Block = {"type": "document", "source": source}
        if title := file.name or _name_in_link(source.get("url", "")):
            block["title"] = title[:_LONGEST_TITLE]
        if self.cites_documents:
            block["citations"] = {"enabled": True}
        return block

    def _source(self, file: Attachment) -> dict[str, str]:
        try:
            data = file.data
        except ValueError:
            raise UnsupportedError(f"{file!r} is not valid base64. Attach it again.") from None
        if data is not None:
            return {"type": "base64", "media_type": file.media_type, "data": b64encode(data).decode()}
        if not self.platform.fetches_links:
            raise UnsupportedError(
                f"{self.platform.title} fetches no image or file by its link. Attach its bytes instead."
            )
        return {"type": "url", "url": file.url}


def _name_in_link(url: str) -> str:
    _, _, name = urlsplit(url).path.rpartition("/")
    return unquote(name)
