"""Turns a file's bytes into text, or says why they are not text."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress

from agentcore.text import detect_encoding

_HEAD = 4096
_COMMENT = re.compile(rb"<!--.*?-->", re.S)
_DECLARATION = re.compile(rb"""<(?:meta\s[^>]*?charset|\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w-]+)""", re.I)
# Pages use these names for the wider Windows encodings, and browsers read them so.
_WIDER = {"iso8859-1": "cp1252", "iso8859-9": "cp1254", "gb2312": "gb18030", "shift_jis": "cp932"}
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ufeff]")
_FOREIGN_WORD = re.compile(rb"[\xa1-\xff]{4}")
_WAY_OUT = "Save it as UTF-8."


def decode(data: bytes, *, is_html: bool) -> str:
    """Decode a file, without its control characters. Raises ValueError with a reason that is fit to show."""
    encoding = detect_encoding(data)
    if encoding in ("utf-8", "cp1252"):
        declared = _declared(data) if is_html else None
        encoding = declared or _guessed(data)
    try:
        text = data.decode(encoding).rstrip("\0")
    except UnicodeError:
        raise ValueError(f"It is not valid {encoding}. {_WAY_OUT}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"It is binary or damaged: line {line} has a NUL character.")
    kept, controls = _CONTROL.subn("", _COLOUR.sub("", text))  # They would act on a terminal.
    if controls > 2 + len(text) // 20:
        raise ValueError("It holds binary data, not text.")
    return kept


def _declared(data: bytes) -> str | None:
    """Return the encoding that an HTML page declares, or None if it declares none that can be right."""
    found = _DECLARATION.search(_COMMENT.sub(b"", data[:_HEAD]))
    if not found:
        return None
    label = found[1].decode()
    try:
        name = codecs.lookup(label).name
        b"<".decode(name, "ignore")  # Some codecs are not for text.
    except (LookupError, UnicodeError):
        raise ValueError(f"It declares the unknown charset {label!r}. {_WAY_OUT}") from None
    # An editor that saves a page in another encoding leaves the declaration as it was.
    is_outdated = name.startswith(("utf", "ascii")) or (not data.isascii() and _is_utf8(data))
    return None if is_outdated else _WIDER.get(name, name)


def _is_utf8(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        data.decode()
        return True
    return False


def _guessed(data: bytes) -> str:
    """Choose between UTF-8 and Windows-1252. Raises ValueError if the bytes look like neither."""
    if _is_utf8(data):
        return "utf-8"
    # Nearly any bytes are valid Windows-1252, so rule out those that it would garble.
    as_utf8 = data.decode(errors="replace")
    broken = as_utf8.count("\ufffd")
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) >= 2 * broken:
        line = as_utf8.count("\n", 0, as_utf8.index("\ufffd")) + 1
        raise ValueError(f"It looks like UTF-8, but line {line} is not. {_WAY_OUT}")
    if broken > len(data) // 4 and _FOREIGN_WORD.search(data):
        raise ValueError(f"It is not in UTF-8, UTF-16 or Windows-1252. {_WAY_OUT}")
    return "cp1252"
