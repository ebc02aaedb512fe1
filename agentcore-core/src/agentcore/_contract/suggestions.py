"""Finds the names that are nearest to a mistyped one."""

from __future__ import annotations

from collections.abc import Iterable

_MAX_TOOLS_LISTED = 10
_NEAREST_TOOLS = 5
_MAX_COMPARED = 200
"""The characters of a mistyped name that count. A model may write pages in place of one."""


def nearest_names(name: str, known: Iterable[str], count: int, *, cutoff: float = 0) -> list[str]:
    """Return up to `count` known names, the most like `name` first, whatever their letter case.

    `cutoff` is the least likeness, from 0 to 1.
    """
    from difflib import get_close_matches

    by_lowercase = {str(each).lower(): each for each in known}
    matches = get_close_matches(name[:_MAX_COMPARED].lower(), by_lowercase, count, cutoff)
    return [by_lowercase[match] for match in matches]


def offer_tools(mistyped: str, tool_names: Iterable[str]) -> str:
    """Return a sentence that lists the tools, or only the nearest ones if there are many."""
    names = list(tool_names)
    if not names:
        return "There are none."
    if len(names) <= _MAX_TOOLS_LISTED:
        return f"The tools are: {', '.join(names)}."
    nearest = nearest_names(mistyped, names, _NEAREST_TOOLS)
    return f"Of the {len(names)} tools, the nearest are: {', '.join(nearest)}."
