"""Reads XLSX, with openpyxl."""

from __future__ import annotations

import datetime
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText

from .._records import Part
from . import marks
from .grids import sheet_markdown
from .number_formats import formatted, formatted_date, formatted_duration, formatted_text
from .office import HAS_COMMENTS, package_of

Grid = defaultdict[int, dict[int, str]]
"""The texts of a sheet, by row and then by column."""


def load(data: bytes) -> Iterator[Part]:
    workbook = load_workbook(package_of(data), data_only=True, rich_text=True, keep_links=False)
    formulas = load_workbook(package_of(data), read_only=True, keep_links=False)
    for sheet in workbook.worksheets:
        place = f"Sheet {sheet.title}"
        if sheet.sheet_state != "visible":
            yield Part(place=place, problem="It is hidden.")
        else:
            yield from _parts(sheet, _grid(sheet, formulas[sheet.title]), place)
    with zipfile.ZipFile(package_of(data)) as archive:
        drawings = (archive.read(name) for name in archive.namelist() if name.startswith("xl/drawings/"))
        if any(b"<a:t>" in drawing for drawing in drawings):
            yield Part(problem="Text boxes are left out.")


def _parts(sheet: Any, grid: Grid, place: str) -> Iterator[Part]:
    """Yield what a sheet shows, and then each thing that is left out."""
    hidden_rows = {row for row, settings in sheet.row_dimensions.items() if settings.hidden}
    hidden_columns = {
        column
        for settings in sheet.column_dimensions.values()
        if settings.hidden
        for column in range(settings.min, settings.max + 1)
    }
    rows: list[list[str]] = []
    for row, cells in sorted(grid.items()):
        if row - 1 not in grid and row - 1 not in hidden_rows:
            rows.append([])
        if row not in hidden_rows:
            columns = range(1, max(cells, default=0) + 1)
            rows.append([cells.get(column, "") for column in columns if column not in hidden_columns])
    yield Part(sheet_markdown(rows), place=place)
    if any(cells and (row in hidden_rows or cells.keys() & hidden_columns) for row, cells in grid.items()):
        yield Part(place=place, problem="Hidden or filtered rows or columns are left out.")
    if any(cell.comment for cell in sheet._cells.values()):
        yield Part(place=place, problem=HAS_COMMENTS)


def _grid(sheet: Any, formulas: Any) -> Grid:
    grid: Grid = defaultdict(dict)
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
    return grid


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
        text = formatted_date(value, cell.number_format)
    elif isinstance(value, datetime.timedelta):
        text = formatted_duration(value)
    else:
        text = formatted_text(value, cell.number_format) if isinstance(value, str) else str(value)
    address = getattr(cell.hyperlink, "target", None) or ""
    if address.startswith(("http://", "https://")) and text not in address:
        text = f"[{text}]({address})"
    return _marked(text, cell.font, after="")


def _marked(text: str, font: Any, *, after: str) -> str:
    if font.vertAlign == "superscript":
        text = marks.raised(text)
    elif font.vertAlign == "subscript":
        text = marks.lowered(text, after=after)
    return marks.struck(text) if font.strike else text
