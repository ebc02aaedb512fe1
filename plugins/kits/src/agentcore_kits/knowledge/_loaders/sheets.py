"""Reads XLSX, with openpyxl."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText

from .._records import Part
from . import marks
from .grids import sheet_markdown
from .number_formats import formatted
from .office import package_of


def load(data: bytes) -> Iterator[Part]:
    workbook = load_workbook(package_of(data), data_only=True, rich_text=True, keep_links=False)
    formulas = load_workbook(package_of(data), read_only=True, keep_links=False)
    for sheet in workbook.worksheets:
        place = f"Sheet {sheet.title}"
        if sheet.sheet_state != "visible":
            yield Part(place=place, problem="It is hidden.")
        else:
            yield Part(sheet_markdown(_rows(sheet, formulas[sheet.title])), place=place)


def _rows(sheet: Any, formulas: Any) -> Iterator[list[str]]:
    """Yield a sheet's rows, with one empty row for each gap."""
    grid: defaultdict[int, dict[int, str]] = defaultdict(dict)
    valueless = set()
    # `iter_rows` would make a cell for every empty place, up to the last one that has a style.
    for (row, column), cell in sheet._cells.items():
        if cell.value is not None:
            grid[row][column] = _text(cell)
        elif cell.data_type == "n":
            valueless.add((row, column))
    if valueless:  # A file that a program wrote has formulas whose values were never worked out.
        formulas.reset_dimensions()
        for cell in (cell for cells in formulas.iter_rows() for cell in cells if cell.data_type == "f"):
            if (cell.row, cell.column) in valueless:
                grid[cell.row][cell.column] = str(getattr(cell.value, "text", cell.value))
    for merged in sheet.merged_cells.ranges:
        if text := grid[merged.min_row].get(merged.min_col):
            for row, column in merged.cells:
                grid[row][column] = text
    for row, cells in sorted(grid.items()):
        if row - 1 not in grid:
            yield []
        yield [cells.get(column, "") for column in range(1, max(cells, default=0) + 1)]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, CellRichText):
        text = ""
        for run in value:
            text += _marked(str(run), getattr(run, "font", cell.font), after=text)
        return text
    if isinstance(value, bool):
        text = str(value).upper()
    elif isinstance(value, int | float):
        text = formatted(value, cell.number_format)
    elif isinstance(value, datetime.datetime):
        text = value.isoformat(" ").removesuffix(" 00:00:00")
    else:
        text = str(value)
    return _marked(text, cell.font, after="")


def _marked(text: str, font: Any, *, after: str) -> str:
    if font.vertAlign == "superscript":
        text = marks.raised(text)
    elif font.vertAlign == "subscript":
        text = marks.lowered(text, after=after)
    return marks.struck(text) if font.strike else text
