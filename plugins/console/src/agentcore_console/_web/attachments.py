"""A message's images and files, as a page may show them."""

from __future__ import annotations

import hashlib
import mimetypes
from dataclasses import dataclass

from agentcore import Attachment, Message

# SVG is not among them, since it can hold a script.
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class ShownAttachment:
    """An attachment that the journal holds, or a link to one."""

    stored: Attachment

    @property
    def is_link(self) -> bool:
        return self.stored.url[:5].lower() != "data:"

    @property
    def is_picture(self) -> bool:
        return not self.is_link and self.stored.media_type in _PICTURE_TYPES

    @property
    def name(self) -> str:
        return self.stored.name or f"attachment{mimetypes.guess_extension(self.stored.media_type) or ''}"

    @property
    def digest(self) -> str | None:
        """Names its data among the attachments of its step. A link has none."""
        if self.is_link:
            return None
        return hashlib.sha256(f"{self.name}\n{self.stored.url}".encode(errors="replace")).hexdigest()[:32]


def attachments_of(message: Message) -> list[ShownAttachment]:
    try:
        parts = message.parts
    except (ValueError, KeyError, TypeError):  # A graph may have stored a part that no provider would take.
        return []
    return [ShownAttachment(part) for part in parts if isinstance(part, Attachment)]
