"""Reads text as people save it: UTF-8 or UTF-16, with or without a BOM, or UTF-32 with one."""

from __future__ import annotations

import json

_SAMPLE_BYTES = 4096


def decode(data: bytes, errors: str = "strict") -> str:
    """Return the text of a file, without its BOM.

    Args:
        data: The file's bytes.
        errors: What to do with bad bytes, as for `bytes.decode`.

    Raises:
        UnicodeError: The bytes are not valid in their encoding, and `errors` is "strict".
    """
    return data.decode(detect_encoding(data), errors).lstrip("\ufeff")


def detect_encoding(start: bytes) -> str:
    """Return the codec, for `open`, of a text that starts with these bytes. The default is "utf-8"."""
    # json's detection knows the BOMs, and the zeros around a first letter that is Latin.
    if (by_start := json.detect_encoding(start[:4])) not in ("utf-8", "utf-16-be", "utf-16-le"):
        return by_start
    # UTF-16 has a zero beside each Latin letter, space and line end, always on the same side. Binary data
    # has them on both.
    sample = start[:_SAMPLE_BYTES].rstrip(b"\0")
    even_zeros = sample[0::2].count(0)
    odd_zeros = sample[1::2].count(0)
    fewer, more = sorted([even_zeros, odd_zeros])
    if more < 4 * fewer:
        return "utf-8"
    if by_start == "utf-8" and more > max(len(sample) // 20, 1):
        return "utf-16-be" if even_zeros > odd_zeros else "utf-16-le"
    return by_start
