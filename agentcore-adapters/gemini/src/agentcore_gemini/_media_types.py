"""Which attachments a Gemini model reads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from agentcore import Attachment, ModelError

_MEDIA = ("image/", "audio/", "video/", "application/pdf")
_ALWAYS_READ = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")
# The Gemini API's words, and then Vertex AI's.
_REFUSAL = re.compile(r"(?:Unsupported MIME type:|mimeType parameter with value) ([\w-]+/[\w.+-]*\w)")


class MediaTypes:
    """The types that one model takes. Its formats of image, audio and video are learned from its refusals."""

    def __init__(self) -> None:
        self._refused: frozenset[str] = frozenset()

    def why_unreadable(self, attachment: Attachment) -> str | None:
        """Say what to do about an attachment that Gemini would refuse, or return None if it takes it."""
        try:
            is_link = attachment.data is None
        except ValueError:
            return "It is not valid base64. Attach it again."
        media_type = attachment.media_type
        may_be_read = is_link or media_type.startswith(_MEDIA)  # A link may lead to text.
        if may_be_read and media_type not in self._refused:
            return None
        return "Convert it to text, or to a common format such as PDF, PNG, MP3 or MP4."

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Make a request in this. If it is refused for a media type, the next try does without that."""
        known = self._refused
        try:
            yield
        except ModelError as error:
            match = _REFUSAL.search(str(error))
            if match and match[1] not in known and match[1] not in _ALWAYS_READ:
                self._refused |= {match[1]}
                error.retryable = True
                error.retry_after = 0
            raise
