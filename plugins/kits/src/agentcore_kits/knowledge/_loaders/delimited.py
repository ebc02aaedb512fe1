"""Reads CSV and TSV. Every value stays as it is written."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

from .._formats import text_of
from .._records import KnowledgeError
from .grids import sheet_markdown

_DELIMITERS = "\t;,|"  # In a tie the first wins: beside semicolons, a comma is a decimal one.
_EXCELS_HINT = re.compile(r'"?sep=(?P<delimiter>.)"?\n', re.I)
_CODE_FENCE = re.compile(r"```\w*\n(?P<code>.*)```\n", re.S)  # As it is copied from a chat.
_ONE_COLUMN_OF_DECIMALS = re.compile(r"[^,\t|\n]+\n(?:-?[\d.]+(?:,\d+)?[^.,\t|\d\n]{0,4}\n)+")
_SAMPLE_ROWS = 200


def load(data: bytes) -> str:
    text = text_of(data)
    if fenced := _CODE_FENCE.fullmatch(text):
        text = fenced["code"]
    csv.field_size_limit(len(text) + 1)
    if hint := _EXCELS_HINT.match(text):
        text = text[hint.end() :]
        delimiter = hint["delimiter"]
    elif _ONE_COLUMN_OF_DECIMALS.fullmatch(text):
        delimiter = ";"
    else:
        delimiter = max(_DELIMITERS, key=lambda each: _even_rows(text, each))
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return sheet_markdown(rows)
    except csv.Error:
        raise KnowledgeError(
            f"A quotation mark at or before line {rows.line_num} does not end its cell. Mend the quotes."
        ) from None


def _even_rows(text: str, delimiter: str) -> int:
    """Count the first rows that a delimiter splits alike. `csv.Sniffer` is misled by a title or a price."""
    widths: Counter[int] = Counter()
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        widths.update(len(row) for row in islice(rows, _SAMPLE_ROWS) if len(row) > 1)
    return max(widths.values(), default=0)
