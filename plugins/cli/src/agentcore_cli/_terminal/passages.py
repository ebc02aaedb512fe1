"""Draws the passages of an approval in colour, and folds their long lines."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len
from rich.syntax import Syntax
from rich.text import Text

from agentcore_cli._approvals import Passage

_FOLD_MARK = "\N{RIGHTWARDS ARROW WITH HOOK}   "
"""What the rest of a folded line starts with. The terminal's own folding would let it pass for a new line."""


def rows_of(passage: Passage, width: int) -> Iterator[Text]:
    """Yield the rows that show the whole passage, none of them wider than `width`."""
    text = Text(passage.text, "" if passage.margin else "bold")
    if passage.language:  # Only its colours are taken, as a lexer may change the text.
        for span in Syntax("", passage.language, theme="ansi_dark").highlight(passage.text).spans:
            text.stylize(span.style, span.start, span.end)
    for line in text.split(allow_blank=True):
        first, *rest = line.divide(_folds(line.plain, width - len(passage.margin), width - len(_FOLD_MARK)))
        yield Text.assemble((passage.margin, "dim"), first)
        for row in rest:
            yield Text.assemble((_FOLD_MARK, "dim"), row)


def _folds(line: str, first_width: int, width: int) -> Iterator[int]:
    """Yield the offsets at which a line's rows after the first begin."""
    room = first_width
    for offset, char in enumerate(line):
        size = cell_len(char)
        if size > room:
            yield offset
            room = width
        room -= size
