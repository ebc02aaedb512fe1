"""Reads PDF, with pdfplumber. Text comes in the order in which it was written, which keeps columns apart."""

from __future__ import annotations

import io
import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError
from pdfplumber.page import Page
from pdfplumber.table import Table
from pdfplumber.utils.exceptions import PdfminerException

from .._records import KnowledgeError, Part
from .grids import has_figures, table_markdown
from .office import HAS_PASSWORD
from .pdf_lines import Letter, text_of_letters

_SCAN = "It is a scan or a picture, with no text. Run it through OCR."
_UNMAPPED = "A font does not say which letters it draws, so some are left out. Run it through OCR."
_UNMAPPED_LETTER = re.compile(r"\(cid:\d+\)|\0")
_LONGEST_STAMP = 60  # A scanner may add a date or a page number as text.
_THICKEST_STRIKE = 3


def load(data: bytes) -> Iterator[Part]:
    try:
        document = pdfplumber.open(io.BytesIO(data))
    except PdfminerException as error:
        if isinstance(error.args[0], PDFEncryptionError):
            raise KnowledgeError(HAS_PASSWORD) from None
        raise
    last_table = None
    for page in document.pages:
        tables = [
            _Table(found) for found in page.find_tables() if min(len(found.rows), len(found.columns)) > 1
        ]
        text = _page_text(page, tables, last_table)
        yield Part(text, place=f"Page {page.page_number}", problem=_problem(page, text))
        last_table = tables[-1] if tables else None
        page.close()


class _Table:
    """A table that is drawn with lines, and the letters in each of its cells."""

    def __init__(self, found: Table) -> None:
        self._xs = sorted({x for left, _, right, _ in found.cells for x in (left, right)})
        self._ys = sorted({y for _, top, _, bottom in found.cells for y in (top, bottom)})
        self._cell_at = {
            (row, column): cell
            for cell, (left, top, right, bottom) in enumerate(found.cells)
            for row in range(bisect_left(self._ys, top), bisect_left(self._ys, bottom))
            for column in range(bisect_left(self._xs, left), bisect_left(self._xs, right))
        }
        self._letters: defaultdict[int, list[Letter]] = defaultdict(list)
        self._header: list[str] = []

    def take(self, letter: Letter) -> bool:
        """Keep a letter if it is in one of the cells, and return whether it is."""
        row = bisect_right(self._ys, (letter["top"] + letter["bottom"]) / 2) - 1
        column = bisect_right(self._xs, (letter["x0"] + letter["x1"]) / 2) - 1
        if (row, column) not in self._cell_at:
            return False
        self._letters[self._cell_at[row, column]].append(letter)
        return True

    def markdown(self, before: _Table | None) -> str:
        """Write the table. If it goes on with the one `before` the page break, it gets that one's header."""
        texts = {cell: text_of_letters(letters) for cell, letters in self._letters.items()}
        rows = [
            [texts.get(self._cell_at.get((row, column), -1), "") for column in range(len(self._xs) - 1)]
            for row in range(len(self._ys) - 1)
        ]
        has_same_columns = before and list(map(round, before._xs)) == list(map(round, self._xs))
        if before and has_same_columns and has_figures(rows[0]) and not has_figures(before._header):
            rows.insert(0, before._header)
        self._header = rows[0]
        return table_markdown(rows)


def _page_text(page: Page, tables: list[_Table], last_table: _Table | None) -> str:
    """Write a page, with each table where its first letter comes."""
    everything = _letters(page)
    letters = [letter for letter in everything if not _is_slanted(letter)]
    owners = [next((table for table in tables if table.take(letter)), None) for letter in letters]
    blocks = []
    written = set()
    for table, run in groupby(zip(owners, letters, strict=True), key=lambda pair: pair[0]):
        if table is None:
            blocks.append(text_of_letters([letter for _, letter in run]))
        elif table not in written:
            written.add(table)
            blocks.append(table.markdown(last_table if table is tables[0] else None))
    blocks.append(_slanted_text(list(filter(_is_slanted, everything))))
    return "\n\n".join(filter(None, blocks))


def _is_slanted(letter: Letter) -> bool:
    """Whether a letter's line runs at an angle, as a watermark's does. It is in no cell that it crosses."""
    across, up = map(abs, letter["matrix"][:2])
    return bool(min(across, up) > 0.2 * max(across, up))


def _slanted_text(letters: list[Letter]) -> str:
    text = ""
    for before, letter in zip([None, *letters], letters, strict=False):
        if before and math.dist(before["matrix"][4:], letter["matrix"][4:]) > before["size"]:
            text += " "
        text += letter["text"]
    return " ".join(text.split())


def _letters(page: Page) -> list[Letter]:
    """List a page's letters, each with whether a line runs through it."""
    thin = (each for each in (*page.lines, *page.rects) if each["height"] < _THICKEST_STRIKE)
    strokes = sorted(thin, key=_middle)
    heights = list(map(_middle, strokes))
    letters = {}
    for letter in page.chars:
        if _UNMAPPED_LETTER.fullmatch(letter["text"]):
            letter = letter | {"text": "\ufffd"}
        # How far a letter's box reaches below its baseline differs from one program's fonts to another's.
        baseline = letter["bottom"] - (letter["matrix"][5] - letter["y0"])
        highest = bisect_left(heights, baseline - 0.55 * letter["height"])
        lowest = bisect_right(heights, baseline - 0.12 * letter["height"])
        centre = (letter["x0"] + letter["x1"]) / 2
        is_struck = any(stroke["x0"] <= centre <= stroke["x1"] for stroke in strokes[highest:lowest])
        # Some programs make a letter bold by printing it twice.
        letters[letter["text"], round(letter["x0"]), round(letter["top"])] = letter | {"is_struck": is_struck}
    return list(letters.values())


def _middle(stroke: dict[str, Any]) -> float:
    return float(stroke["top"] + stroke["bottom"]) / 2


def _problem(page: Page, text: str) -> str:
    """Say why a page, or some of it, is not in its text. A blank page has no problem."""
    if "\ufffd" in text:
        return _UNMAPPED
    pictured = sum(image["width"] * image["height"] for image in page.images)
    if len(text) < _LONGEST_STAMP and pictured > page.width * page.height / 2:
        return _SCAN
    return _SCAN if not text and (page.images or page.curves) else ""
