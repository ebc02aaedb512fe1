"""Joins a PDF's letters into lines. A PDF says only where each letter is, and how large."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

from pdfplumber.utils.text import extract_words

from . import marks

Letter = dict[str, Any]
Word = dict[str, Any]

# Distances, as shares of the font's size.
_SPACE = 0.15
_COLUMN_GAP = 0.9
_OFF_THE_LINE = 0.18
_NEXT_LINE = 0.8
_NEXT_PARAGRAPH = 1.8
_LETTER_WIDTH = 0.4

_RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_NUMBER_OR_LETTER = re.compile(r"[\dA-Za-z]+(?:[.,:/-][\dA-Za-z]+)*|.")


def text_of_letters(letters: list[Letter]) -> str:
    """Write letters as lines, with an empty one between paragraphs."""
    words = extract_words(
        [letter for letter in letters if letter["size"] > 0],
        use_text_flow=True,
        x_tolerance_ratio=_SPACE,
        y_tolerance=1,
        extra_attrs=["size", "is_struck"],
    )
    margin = min((word["x0"] for word in words), default=0)
    lines = []
    above = None
    for line in _lines(words):
        main = max(line, key=lambda word: (round(word["size"]), word["width"]))
        if above and not 0 < main["bottom"] - above["bottom"] < _NEXT_PARAGRAPH * main["size"]:
            lines.append("")
        lines.append(_line_text(_in_reading_order(line), main, margin))
        above = main
    return "\n".join(lines)


def _lines(words: list[Word]) -> Iterator[list[Word]]:
    line: list[Word] = []
    for word in words:
        if line and abs(word["bottom"] - line[-1]["bottom"]) > _NEXT_LINE * max(
            word["size"], line[-1]["size"]
        ):
            yield line
            line = []
        line.append(word)
    if line:
        yield line


def _in_reading_order(line: list[Word]) -> list[Word]:
    """Turn Hebrew and Arabic round, since a PDF has their letters from left to right."""
    backward = sum(len(word["text"]) for word in line if _is_backward(word))
    if not backward:
        return line
    is_backward_line = backward > sum(len(word["text"]) for word in line) / 2
    words = sorted(line, key=lambda word: word["x0"], reverse=is_backward_line)
    ordered: list[Word] = []
    for is_backward, group in groupby(words, key=_is_backward):
        run = list(group)
        ordered += run if is_backward == is_backward_line else run[::-1]
    return [word | {"text": _turned(word["text"])} if _is_backward(word) else word for word in ordered]


def _is_backward(word: Word) -> bool:
    return _RIGHT_TO_LEFT.search(word["text"]) is not None


def _turned(text: str) -> str:
    """Reverse a word, but no number in it, and give each Arabic letter its plain form."""
    return unicodedata.normalize("NFKC", "".join(reversed(_NUMBER_OR_LETTER.findall(text))))


def _gap(one: Word, other: Word) -> float:
    return float(max(one["x0"], other["x0"]) - min(one["x1"], other["x1"]))


def _line_text(line: list[Word], main: Word, margin: float) -> str:
    """Write a line. Words beside a wide gap keep their place, so a table without lines keeps its columns."""
    gaps = [_gap(*neighbours) / main["size"] for neighbours in pairwise(line)]
    is_row = any(gap > _COLUMN_GAP for gap in gaps)
    text = ""
    for word, gap in zip(line, [math.inf, *gaps], strict=True):
        is_joined = abs(gap) <= _SPACE
        if text and not is_joined:
            text += " "
        if is_row and gap > _COLUMN_GAP:
            text = text.ljust(round((word["x0"] - margin) / main["size"] / _LETTER_WIDTH))
        shown = word["text"]
        is_small = word["size"] < main["size"]
        is_raised = main["bottom"] - word["bottom"] > _OFF_THE_LINE * main["size"]
        if is_raised and (is_small or is_joined):
            shown = marks.raised(shown)
        elif is_small and is_joined:
            shown = marks.lowered(shown, after=text)
        text += marks.struck(shown) if word["is_struck"] else shown
    return marks.without_headings(text).replace("~~ ~~", " ").replace("~~~~", "")
