"""Reads text as people save it: UTF-8, Windows-1252, UTF-16, or UTF-32 with a BOM."""

from __future__ import annotations

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1258)), "cp932", "cp949", "gb18030"]
"""Only Windows-1252 is read. The others are here so that they are not taken for it."""
_TIE = 0.95
"""A guess that has this much of the best one's confidence is as good."""


def decode(data: bytes, errors: str = "strict") -> str:
    """Return the text of a file, without its BOM.

    Windows-1252 is read unless another code page fits as well and gives another text. That can be so for a
    file with only a few accents.

    Args:
        data: The file's bytes.
        errors: What to do with bad bytes, as for `bytes.decode`. With anything but "strict", bytes that
            are not Unicode count as bad, and are not read as Windows-1252.

    Raises:
        UnicodeDecodeError: The bytes are binary, or their encoding is another or is ambiguous, and `errors`
            is "strict".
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
    """Return the codec of a whole file's bytes. It is "utf-8" if no other is certain."""
    if b"\0" not in data and data.decode(errors="ignore").encode() == data:
        return "utf-8"  # chardet takes a quarter of a second to load its models.
    from chardet import detect_all

    guesses = detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data),
        compat_names=False,
        include_encodings=_UNICODE + _CODE_PAGES,
        no_match_encoding=None,
    )
    best = guesses[0]
    if best["encoding"] not in _CODE_PAGES:
        return best["encoding"] if best["encoding"] in _UNICODE else "utf-8"
    tied = (guess["encoding"] for guess in guesses if guess["confidence"] >= _TIE * best["confidence"])
    readings = {data.decode(str(encoding), "replace") for encoding in tied}
    return "cp1252" if readings == {data.decode("cp1252", "replace")} else "utf-8"
