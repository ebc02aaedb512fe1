"""Reads text as people save it: UTF-8, Windows-1252, UTF-16, or UTF-32 with a BOM."""

from __future__ import annotations

import codecs
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# With more code pages to choose from, short Western texts are taken for others.
_SELF_EVIDENT = ["utf_8", "utf_32", "utf_16"]
"""Bytes that are valid in one of these are in it. The last two need a BOM."""
_GUESSED = ["cp1252"]
_GUESSED_WITH_ZEROS = ["utf_16_le", "utf_16_be"]
_MAX_CHAOS = 0.2
"""charset-normalizer's usual limit for how garbled a text may look."""


def decode(data: bytes, errors: str = "strict") -> str:
    """Return the text of a file, without its BOM.

    A single line of UTF-16 in an Asian script needs its BOM. A code page that is close to Windows-1252, such
    as the Turkish one, may be taken for it.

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
        raise UnicodeDecodeError(encoding, data, zero, zero + 1, "binary data")
    return text.lstrip("\ufeff")


def detect_encoding(data: bytes) -> str:
    """Return the codec of a whole file's bytes. It is "utf-8" if none fits."""
    from charset_normalizer import from_bytes

    encodings = _SELF_EVIDENT + (_GUESSED_WITH_ZEROS if b"\0" in data else _GUESSED)
    matches = from_bytes(data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False)
    fitting = [match for match in matches if _fits(match, len(data))]
    # The library's own ranking puts Windows-1252 above valid UTF-8 that has many symbols, such as code.
    best = min(fitting, key=lambda match: (match.encoding not in _SELF_EVIDENT, match.chaos), default=None)
    return codecs.lookup(best.encoding).name if best else "utf-8"


def _fits(match: CharsetMatch, size: int) -> bool:
    """Whether a reading of `size` bytes is believable as text."""
    text = str(match)
    if "\0" in text:
        return False
    # Almost any bytes read as one line of Chinese in UTF-16, which takes more of them in UTF-8.
    if match.encoding in _GUESSED_WITH_ZEROS and text.count("\n") < 2:
        return len(text.encode("utf-8", "replace")) <= size and match.chaos < _MAX_CHAOS
    return match.encoding in _SELF_EVIDENT or match.chaos < _MAX_CHAOS
