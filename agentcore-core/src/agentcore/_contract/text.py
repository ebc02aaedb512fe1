"""Reads text as people save it: UTF-8, Windows-1252, or UTF-16 or UTF-32 with a BOM."""

from __future__ import annotations

import codecs
import math

# In order of preference. With more code pages to choose from, short Western texts are taken for others.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_MAX_CHAOS = 0.2
"""charset-normalizer's usual limit for how garbled a text may look."""


def decode(data: bytes, errors: str = "strict") -> str:
    """Return the text of a file, without its BOM.

    Args:
        data: The file's bytes.
        errors: What to do with bad bytes, as for `bytes.decode`. With anything but "strict", bytes that
            are not Unicode count as bad, and are not read as Windows-1252.

    Raises:
        UnicodeDecodeError: The bytes are binary or in another encoding, and `errors` is "strict".
    """
    encoding = detect_encoding(data)
    if errors != "strict" and encoding == "cp1252":
        encoding = "utf-8"
    text = data.decode(encoding, errors)
    if errors == "strict" and "\0" in text:
        zero = data.index(0)
        raise UnicodeDecodeError(encoding, data, zero, zero + 1, "binary data, or UTF-16 without a BOM")
    return text.lstrip("\ufeff")


def detect_encoding(data: bytes) -> str:
    """Return the codec of a whole file's bytes. It is "utf-8" if none fits."""
    from charset_normalizer import from_bytes

    # The library's own ranking puts Windows-1252 above valid UTF-8 that has many symbols, such as code.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _MAX_CHAOS):
        return "utf-8"
    return codecs.lookup(match.encoding).name
