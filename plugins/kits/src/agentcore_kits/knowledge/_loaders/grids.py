"""Writes rows of cells as Markdown tables. A merged cell's text is in each place that it covers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise, zip_longest

from .marks import without_headings

Row = list[str]

_YEAR = re.compile(r"(?:19|20)\d\d")


def table_markdown(rows: Iterable[Sequence[str]]) -> str:
    """Write one table. Lines above its header, such as a title, become paragraphs."""
    return _table(_tidied(rows))


def sheet_markdown(rows: Iterable[Sequence[str]]) -> str:
    """Write a sheet, which may have several tables below each other."""
    return "\n\n".join(map(_table, _tables_of(_tidied(rows))))


def has_figures(row: Sequence[str]) -> bool:
    """Whether a row has numbers, other than a run of years that name its columns."""
    years = [int(cell) for cell in row if _YEAR.fullmatch(cell)]
    is_run = len(years) > 1 and all(abs(one - other) == 1 for one, other in pairwise(years))
    return any(map(str.isdigit, "".join(cell for cell in row if not (is_run and _YEAR.fullmatch(cell)))))


def _tidied(rows: Iterable[Sequence[str]]) -> list[Row]:
    """Put each cell on one line, and drop the empty columns and the empty cells that end a row."""
    grid = [[" ".join(cell.split()) for cell in row] for row in rows]
    used = sorted({column for row in grid for column, cell in enumerate(row) if cell})
    grid = [[row[column] for column in used[: len(row)] if column < len(row)] for row in grid]
    for row in grid:
        while row and not row[-1]:
            row.pop()
    return grid


def _tables_of(rows: list[Row]) -> Iterator[list[Row]]:
    """Split a sheet where an empty row parts rows with numbers from a new header, which has none."""
    table: list[Row] = []
    follows_numbers = False
    for is_filled, group in groupby(rows, key=bool):
        block = list(group)
        if is_filled:
            if follows_numbers and not has_figures(block[0]) and has_figures(block[-1]):
                yield table
                table = []
            follows_numbers = len(block) > 1 and has_figures(block[-1])
        table += block
    yield table


def _table(rows: list[Row]) -> str:
    if not any(rows):
        return ""
    start = _header_position(rows)
    above = [_paragraph(row) for row in rows[:start] if row]
    header, *body = filter(None, rows[start:])
    if _has_second_line(header, body):
        pairs = zip_longest(header, body.pop(0), fillvalue="")
        header = [" ".join(dict.fromkeys(pair)).strip() for pair in pairs]
    width = max(map(len, [header, *body]))
    lines = [_line(row, width) for row in (header, ["---"] * width, *body)]
    return "\n\n".join([*above, "\n".join(lines)])


def _paragraph(row: Row) -> str:
    """Join a row's cells. Words that are repeated are one merged cell, but equal numbers each count."""
    cells = (cell for left, cell in pairwise(["", *row]) if cell != left or not any(map(str.isalpha, cell)))
    return without_headings(" ".join(filter(None, cells)))


def _header_position(rows: list[Row]) -> int:
    """Find the header: the first row that is about as wide as most are."""
    counts = Counter(len(row) for row in rows if row)
    usual = max(counts, key=lambda width: (counts[width] * width, width))
    for position, (row, following) in enumerate(pairwise(rows)):
        is_one_merged_cell = len(row) > 1 and len(set(row)) == 1
        is_wide = len(row) >= usual or (len(row) > usual / 2 and bool(following))
        if is_wide and not is_one_merged_cell:
            return position
    return next(position for position, row in enumerate(rows) if row)


def _has_second_line(header: Row, body: list[Row]) -> bool:
    """Whether the next row belongs to the header: it names the columns of a group, or gives their units."""
    if len(body) < 2:
        return False
    second, first_data = body[:2]
    names = header + [""] * (len(second) - len(header))  # A group may come last.
    has_group = any(left and right in (left, "") for left, right in pairwise(names))
    is_under_corner = second[0] in ("", header[0])
    is_only_words = not has_figures(second) and has_figures(first_data)
    return (has_group and is_under_corner) or (is_only_words and (has_group or is_under_corner))


def _line(row: Row, width: int) -> str:
    cells = [cell.replace("|", r"\|") for cell in row] + [""] * (width - len(row))
    return f"| {' | '.join(cells)} |"
