"""Splits a unified diff into lines that a page can colour."""

from __future__ import annotations

from typing import NamedTuple

_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


class DiffLine(NamedTuple):
    """A line of a diff, whose kind is "file", "hunk", "added", "removed" or "same"."""

    kind: str
    text: str


def diff_lines(text: str) -> list[DiffLine]:
    """Return every line of a unified diff, or none if the text is not one."""
    if not (text.startswith(("diff ", "--- ", "@@ ")) and "\n@@ " in f"\n{text}"):
        return []
    lines = []
    is_in_hunk = False
    for line in text.removesuffix("\n").split("\n"):
        is_in_hunk = line.startswith("@@ ") or (is_in_hunk and not line.startswith("diff "))
        lines.append(DiffLine(_KINDS.get(line[:1], "same") if is_in_hunk else "file", line))
    return lines
