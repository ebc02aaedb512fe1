"""Cuts a document's sections into the passages that are searched."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..knowledge import Section, Span

MAX_LENGTH = 800  # About what a small embedding model reads.
_BREAKS = ("\n\n", "\n", ". ", "。", " ")  # From the best to the worst.
_VISIBLE = re.compile(r"\S")


def passages_of(text: str, section: Section) -> Iterator[Span]:
    start, limit = section.span.start, section.span.end
    while visible := _VISIBLE.search(text, start, limit):
        start, end = visible.start(), limit
        if end - start > MAX_LENGTH:
            earliest, latest = start + MAX_LENGTH // 3, start + MAX_LENGTH
            cuts = ((text.rfind(mark, earliest, latest), len(mark)) for mark in _BREAKS)
            end = next((at + length for at, length in cuts if at >= 0), latest)
        yield Span(start, start + len(text[start:end].rstrip()))
        start = end
