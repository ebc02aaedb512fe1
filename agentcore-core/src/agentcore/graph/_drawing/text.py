"""Names and labels, made fit to show and measured without a font."""

from __future__ import annotations

import textwrap
import unicodedata

_NARROW = frozenset("iljI.,:;'|! ()[]ftr-")
_WIDE = frozenset("mwMW@%&#<>=+")
_CHARACTERS_A_LINE = 36


def visible(text: str) -> str:
    """The text with escapes for control characters, which XML forbids and terminals obey."""
    return "".join(repr(character)[1:-1] if _is_control(character) else character for character in text)


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in "\ufffe\uffff"


def wrapped(text: str) -> list[str]:
    """The lines of a card's text. There is always at least one."""
    return textwrap.wrap(visible(text), _CHARACTERS_A_LINE) or [""]


def width_of(line: str, size: float) -> float:
    """The width of a line at a font size, estimated to be enough for the wider sans-serif fonts."""
    return size * sum(map(_ems, line))


def _ems(character: str) -> float:
    if unicodedata.combining(character):
        return 0
    if character in _WIDE or unicodedata.east_asian_width(character) in "WF":
        return 1
    if character in _NARROW:
        return 0.36
    return 0.72 if character.isupper() else 0.61
