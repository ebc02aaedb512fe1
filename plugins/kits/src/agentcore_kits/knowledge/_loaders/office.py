"""What the files of Word, Excel and PowerPoint have in common."""

from __future__ import annotations

import io

from .._records import KnowledgeError

HAS_PASSWORD = "It needs a password. Save a copy without one."
HAS_HIDDEN_TEXT = "Hidden text is left out."
HAS_COMMENTS = "Comments are left out."
HAS_OBJECT = "A diagram or an embedded object is left out."

_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")


def package_of(data: bytes) -> io.BytesIO:
    """Return a file's ZIP archive. Raises KnowledgeError if it is encrypted, or of the format before 2007."""
    if not data.startswith(_COMPOUND_FILE):
        return io.BytesIO(data)
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise KnowledgeError(HAS_PASSWORD)
    raise KnowledgeError("It is in Office's old format, whatever its name says. Save it in the current one.")
