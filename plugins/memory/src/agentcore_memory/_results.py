"""Tools that read and search a result which was too long to show. The thread's journal has it whole."""

from __future__ import annotations

import re
from itertools import islice
from typing import Any

from agentcore import SettingError, ToolContext, ToolError, Toolset, tool

_MAX_QUERY_LENGTH = 200
_AROUND = 100
"""How many characters a match is shown with, on each side."""
_LABEL_LENGTH = 25
_NOTE_LENGTH = 200


def result_tools(*, page: int = 10_000) -> Toolset:
    """Make the tools with which an agent reads the rest of a long result. The spec is `results:`.

    An agent that has them keeps each result whole that it cuts at `max_tool_output`. Without a thread,
    the result is kept only until `chat` returns. One of over 50 million characters is only cut.

    Args:
        page: The most characters of a result that one call gives.

    Raises:
        SettingError: `page` is below 500.
    """
    if not isinstance(page, int) or page < 500:
        raise SettingError(f"page= is a number of characters, at least 500, not {page!r}.")
    reader = tool(safe_to_repeat=True, reads_results=True, max_output=page + _NOTE_LENGTH)

    @reader
    def read_result(id: str, call: ToolContext[Any], start: int = 0, length: int = page) -> str:
        """Read a part of a tool's result that was too long to show.

        Args:
            id: The id in that result's first line. Wait for the result, and never guess it.
            start: How many characters to pass over. Below 0, it counts from the end.
            length: How many characters to read.
        """
        text = _whole(call, id)
        if start >= len(text) or length < 1:
            raise ToolError(f"The result has {len(text)} characters. Give a start below that, and a length.")
        start = max(len(text) + start, 0) if start < 0 else start
        end = min(start + min(length, page), len(text))
        rest = f"For more, pass start={end}." if end < len(text) else "That is the end."
        return f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}. {rest}]"

    @reader
    def search_result(id: str, text: str, call: ToolContext[Any], start: int = 0) -> str:
        """Find a text in a tool's result that was too long to show. Each match comes with its position.

        Args:
            id: The id in that result's first line. Wait for the result, and never guess it.
            text: What to find, in any letter case. It is plain text, and not a pattern.
            start: How many characters to pass over.
        """
        if not 0 < len(text) <= _MAX_QUERY_LENGTH:
            raise ToolError(f"Give a text of 1 to {_MAX_QUERY_LENGTH} characters to find.")
        whole = _whole(call, id)
        matches = re.compile(re.escape(text), re.IGNORECASE).finditer(whole, min(max(start, 0), len(whole)))
        shown = islice(matches, page // (len(text) + 2 * _AROUND + _LABEL_LENGTH))
        lines = [f"At {match.start()}: {_with_surroundings(match)}" for match in shown]
        if following := next(matches, None):
            lines.append(f"[For more matches, pass start={following.start()}.]")
        return "\n".join(lines) or "It was not found."

    return Toolset([read_result, search_result])


def _whole(call: ToolContext[Any], id: str) -> str:
    text = call.whole_result(id)
    if text is None:
        raise ToolError(
            "This conversation has no result with that id. "
            'Call this tool again, with the id in the line that begins "[This is cut."'
        )
    return text


def _with_surroundings(match: re.Match[str]) -> str:
    """A match with what is near it, on one line."""
    return " ".join(match.string[max(match.start() - _AROUND, 0) : match.end() + _AROUND].split())
