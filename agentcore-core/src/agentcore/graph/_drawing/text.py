"""Names and labels, made fit to show and measured without a font."""

from __future__ import annotations

import textwrap
import unicodedata

_NARROW, _WIDE = frozenset("iljI.,:;'|! ()[]ftr-"), frozenset("mwMW@%&#<>=+")


def visible(text: str) -> str:
    """With escapes for control characters, which XML forbids and terminals obey."""
    return "".join(
        repr(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in "\ufffe\uffff"
        else character
        for character in text
    )


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(visible(text), 36) or [""]


def width_of(line: str, size: float) -> float:
    """An estimate that is enough for the wider sans-serif fonts."""
    return size * sum(map(_ems, line))


def _ems(character: str) -> float:
    if unicodedata.combining(character):
        return 0
    if character in _WIDE or unicodedata.east_asian_width(character) in "WF":
        return 1
    return 0.36 if character in _NARROW else 0.72 if character.isupper() else 0.61
