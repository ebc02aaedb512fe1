"""Reads text as people save it: UTF-8 or UTF-16, with or without a BOM, or UTF-32 with one."""

from __future__ import annotations

import json

__all__ = ["decode", "detect_encoding"]

_SAMPLE_BYTES = 4096


def decode(data: bytes, errors: str = "strict") -> str:
    """The text of a file, without its BOM. As with `bytes.decode`, bad bytes are a UnicodeError."""
    return data.decode(detect_encoding(data), errors).lstrip("\ufeff")


def detect_encoding(start: bytes) -> str:
    """The codec of a text that starts with these bytes, for `open`. It is "utf-8" if they show no other."""
    # It knows the marks, and the zeros around a first letter that is Latin.
    if (by_start := json.detect_encoding(start[:4])) not in ("utf-8", "utf-16-be", "utf-16-le"):
        return by_start
    # UTF-16 has a zero beside each Latin letter, space and line end, always on the same side. Binary data
    # has them on both.
    sample = start[:_SAMPLE_BYTES].rstrip(b"\0")
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) < 4 * min(even, odd):
        return "utf-8"
    if by_start == "utf-8" and max(even, odd) > max(len(sample) // 20, 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    return by_start
