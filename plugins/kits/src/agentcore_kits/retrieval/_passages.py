"""Cuts a document's sections into the passages that are searched."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..knowledge import Section, Span

MAX_LENGTH = 800  # About what a small embedding model reads.
_BREAKS = ("\n\n", "\n", ". ", "。", " ")  # From the best to the worst.
_VISIBLE = re.compile(r"\S")


def passages_of(text: str, section: Section) -> Iterator[Span]:
    """Cut a section into spans of at most MAX_LENGTH characters, without space at either end."""
    end = section.span.start
    while visible := _VISIBLE.search(text, end, section.span.end):
        start = visible.start()
        end = section.span.end
        if end - start > MAX_LENGTH:
            end = _best_break(text, start + MAX_LENGTH // 3, start + MAX_LENGTH)
        yield Span(start, start + len(text[start:end].rstrip()))


def _best_break(text: str, earliest: int, latest: int) -> int:
    """Find where to end a passage: after the last break of the best kind in this range, or at its end."""
    for separator in _BREAKS:
        at = text.rfind(separator, earliest, latest)
        if at >= 0:
            return at + len(separator)
    return latest
