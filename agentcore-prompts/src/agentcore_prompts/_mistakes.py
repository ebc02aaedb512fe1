"""Finds several mistakes in a file whose reader stops at the first, by reading it again without each one."""

import re
from collections.abc import Callable

from ._errors import PromptError

_MAX_MISTAKES = 20
_KEY = re.compile(r" *[\w.$-]+ *:")
_NEEDED_BY_OTHER_LINES = re.compile(r"\{\{~?[#/^]|\{%|```|^\s*-")
_UNCLEAR_EXTENT = re.compile("not valid YAML|never closed")


def find_mistakes(read: Callable[[list[str]], object], lines: list[str], source: str) -> list[PromptError]:
    """List what `read` raises for these lines, up to a mistake that may only follow from an earlier one."""
    lines = list(lines)
    mistakes: list[PromptError] = []
    affected: set[int] = set()
    """The indexes of the lines that may seem wrong because another has been taken out."""
    while len(mistakes) < _MAX_MISTAKES:
        try:
            read(lines)
            break
        except PromptError as error:
            index = (error.line or 1) - 1
            if error.source == source and index in affected:
                break
            mistakes.append(error)
            if error.source != source or index >= len(lines) or not _can_go(lines[index], error):
                break
        affected |= _take_out(lines, index)
    return sorted(mistakes, key=lambda error: (error.source != source, error.line or 0))


def _can_go(line: str, error: PromptError) -> bool:
    return not _NEEDED_BY_OTHER_LINES.search(line) and not _UNCLEAR_EXTENT.search(error.args[0])


def _take_out(lines: list[str], index: int) -> set[int]:
    """Blank a line of text, or a key with its value. Return the indexes of the lines that this may affect."""
    line = lines[index]
    lines[index] = ""
    if not _KEY.match(line):
        return set(range(index + 1))  # A key above may name a variable that only this line had.
    for below in range(index + 1, len(lines)):
        if lines[below].strip() and _indent(lines[below]) <= _indent(line):
            break
        lines[below] = ""
    outer = (above for above in range(index) if lines[above] and _indent(lines[above]) < _indent(line))
    return {0, index, *outer}


def _indent(line: str) -> float:
    """A line's depth. A list's item may stand directly below its key, and is still inside it."""
    return len(line) - len(line.lstrip()) + (0.5 if line.lstrip().startswith("- ") else 0)
