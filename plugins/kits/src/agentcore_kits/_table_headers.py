"""Finds the header that belongs to a row of a Markdown table."""

from __future__ import annotations

import re
from bisect import bisect_right

_MAX_LENGTH = 2000  # Each passage of its table repeats it.
_HEADER = re.compile(r"^(?P<header>.+)\n(?=[^|\n]*\|)(?=[^-\n]*-)[ \t|:-]+$", re.M)
_END = re.compile(r"\n[^|\n]*$", re.M)


class TableHeaders:
    """The tables of a text."""

    def __init__(self, text: str) -> None:
        self._starts: list[int] = []
        self._tables: list[tuple[str, int]] = []
        position = 0
        while found := _HEADER.search(text, position):
            ending = _END.search(text, found.end())
            position = ending.start() if ending else len(text)
            self._starts.append(found.start() + 1)
            self._tables.append((found["header"].strip()[:_MAX_LENGTH], position))

    def above(self, position: int) -> str:
        """Return the header row of the table that a position is in, if that starts before it. Else ""."""
        if number := bisect_right(self._starts, position):
            header, end = self._tables[number - 1]
            if position < end:
                return header
        return ""
