"""Images and files in a message, and the content parts that carry them."""

from __future__ import annotations

import os
from binascii import a2b_base64, b2a_base64
from codecs import BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, final

from agentcore._contract.text import decode

MAX_BYTES = 50 * 2**20

_UNKNOWN_TYPE = "application/octet-stream"
_MEDIA_TYPES = ("image/", "audio/", "video/", "application/pdf")
_NEVER_IN_TEXT = "\0\1\2\3\4\5\6"
_SAMPLE_CHARACTERS = 4096
_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF-": "application/pdf",
}
RECOGNIZED_TYPES = frozenset({*_SIGNATURES.values(), "image/webp"})
"""The media types that can be told from a file's first bytes."""


@final
@dataclass(frozen=True, slots=True, repr=False)
class Attachment:
    """An image or a file, as a part of a message or of a tool's result. Make one with a `from_` method.

    Example:
        Message("user", ["What is on this receipt?", Attachment.from_path("receipt.png")])
    """

    url: str
    """Where the provider fetches it, or a `data:` URL that holds it."""
    media_type: str
    """Such as "image/png". It is "image/*" for an image of unknown format."""
    name: str | None = None
    """The file's name. A message may drop the name of an image."""

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str | None = None, *, name: str | None = None) -> Attachment:
        """Make an attachment that holds these bytes.

        Args:
            data: The content of the image or the file.
            media_type: Such as "image/png". By default it is read from the first bytes, or else from the
                name.
            name: The file's name.

        Raises:
            ValueError: The data is larger than 50 MiB.
        """
        if len(data) > MAX_BYTES:
            raise ValueError(f"An attachment takes at most {MAX_BYTES >> 20} MiB. Give it by URL instead.")
        media_type = media_type or _type_of_bytes(data) or _type_of_name(name or "") or _UNKNOWN_TYPE
        return cls(f"data:{media_type};base64,{b2a_base64(data, newline=False).decode()}", media_type, name)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> Attachment:
        """Make an attachment of a file. It is read now, so that the conversation does not depend on it.

        Raises:
            OSError: The file cannot be read.
            ValueError: It is larger than 50 MiB.
        """
        with open(path, "rb") as file:
            return cls.from_bytes(file.read(MAX_BYTES + 1), media_type, name=os.path.basename(path))

    @classmethod
    def from_url(cls, url: str, media_type: str | None = None, *, name: str | None = None) -> Attachment:
        """Make an attachment of a link or a `data:` URL. Nothing is fetched here.

        Without a `media_type`, a link that does not show its type is taken for an image.

        Raises:
            ValueError: It is not a URL, or is a `file:` URL.
        """
        if is_data_url(url):
            header, _, _ = url[len("data:") : 200].partition(",")
            declared_type, _, _ = header.partition(";")
            return cls(url, declared_type.lower() or _UNKNOWN_TYPE, name)
        if "://" not in url[:40] or url[:5].lower() == "file:":
            raise ValueError("An attachment's URL starts with https:// or data:. For a file, use from_path.")
        return cls(url, media_type or _type_of_link(url) or "image/*", name)

    @property
    def is_image(self) -> bool:
        """Whether its media type is an image's. Anything else is a file."""
        return self.media_type.startswith("image/")

    @property
    def data(self) -> bytes | None:
        """Its bytes, or None if it is only a link."""
        from urllib.parse import unquote_to_bytes

        if not is_data_url(self.url):
            return None
        header, _, payload = self.url.partition(",")
        return a2b_base64(payload) if header.endswith(";base64") else unquote_to_bytes(payload)

    @property
    def text(self) -> str | None:
        """The text of a file in UTF-8, UTF-16 or Windows-1252. It is None for any other, and for a link.

        The bytes decide, since many text files have a media type that is unknown or wrong.
        """
        # Systems take a TypeScript file for an MPEG stream.
        is_media = self.media_type.startswith(_MEDIA_TYPES) and self.media_type != "video/mp2t"
        try:
            data = None if is_media or _starts_as_binary(self.url) else self.data
            text = None if data is None else decode(data)
        except ValueError:  # It is not base64, or not text.
            return None
        if text is None or any(control in text for control in _NEVER_IN_TEXT):
            return None
        return text.replace("\r\n", "\n")

    def to_dict(self) -> dict[str, Any]:
        """The content part that a message stores, in the style of Chat Completions."""
        is_link = not is_data_url(self.url)
        if self.is_image and (not is_link or self.media_type in ("image/*", _type_of_link(self.url))):
            return {"type": "image_url", "image_url": {"url": self.url}}
        if not is_link:
            return {"type": "file", "file": {"file_data": self.url, "filename": self.name or "file"}}
        kind = "image" if self.is_image else "file"  # That style has no place for a link's type.
        return {"type": kind, "url": self.url, "mime_type": self.media_type, "filename": self.name}

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<Attachment {self.media_type}{name}>"


def _starts_as_binary(url: str) -> bool:
    """Whether a `data:` URL's first bytes rule out text. A large file is then not decoded to find out."""
    header, _, payload = url[:_SAMPLE_CHARACTERS].partition(",")
    start = a2b_base64(payload[: len(payload) // 4 * 4]) if header.endswith(";base64") else b""
    return b"\0" in start and not start.startswith((BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE))


def is_data_url(url: str) -> bool:
    """Whether the URL holds the bytes itself, and is not a link to them."""
    return url[:5].lower() == "data:"


def read_part(part: Any) -> Any:
    """Read a content part in the style of OpenAI or LangChain as text or an Attachment.

    Any other part is returned as it is.
    """
    if not isinstance(part, Mapping):
        return part
    kind = part.get("type")
    if kind == "text":
        return part.get("text", "")
    if kind == "image_url":
        image = part["image_url"]
        return _as_image(Attachment.from_url(image if isinstance(image, str) else image["url"]))
    if kind == "file" and "file_data" in (part.get("file") or ()):
        file = part["file"]
        return Attachment.from_url(file["file_data"], name=file.get("filename"))
    if kind in ("image", "file", "audio", "video"):
        media_type = part.get("mime_type")
        name = part.get("filename")
        if payload := part.get("base64") or part.get("data"):
            media_type = media_type or type_of_base64(payload) or _type_of_name(name or "") or _UNKNOWN_TYPE
            url = f"data:{media_type};base64,{payload}"
        elif url := part.get("url", ""):
            media_type = media_type or _type_of_link(url) or _UNKNOWN_TYPE
        else:
            return part
        found = Attachment.from_url(url, media_type, name=name)
        return _as_image(found) if kind == "image" else found
    return part


def _as_image(found: Attachment) -> Attachment:
    return found if found.is_image else Attachment(found.url, "image/*", found.name)


def type_of_base64(payload: str) -> str | None:
    """Return the media type that the first bytes of a base64 text show, or None."""
    try:
        return _type_of_bytes(a2b_base64(payload[:16]))
    except ValueError:
        return None


def _type_of_bytes(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)


def _type_of_name(name: str) -> str | None:
    from mimetypes import guess_type

    if name.lower().endswith(".md"):
        return "text/markdown"
    media_type, compression = guess_type(name.lower())
    return None if compression else media_type


def _type_of_link(url: str) -> str | None:
    from urllib.parse import urlsplit

    return _type_of_name(urlsplit(url).path)
