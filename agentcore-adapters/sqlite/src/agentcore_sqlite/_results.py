"""Results as text that stays within its caps, and says so when something was left out."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from agentcore import ToolError

if TYPE_CHECKING:
    from sqlite_utils import Database

    from ._connection import DatabaseFile

_CUT = "…[cut]"
_MAX_HEX_BYTES = 32  # Enough for ids and digests, which a later query may need.


def run_statement(
    database: Database,
    file: DatabaseFile,
    sql: str,
    values: Sequence[object] | Mapping[str, object],
    *,
    write: bool = False,
) -> str:
    """Run a statement, and return as JSON the rows that it gives, or else the number that it changed."""
    with closing(database.conn.execute(sql, values)) as cursor:
        if cursor.description is None:
            if not write:
                raise ToolError("That is no query. Send one SELECT statement.")
            [(changed,)] = database.execute("select changes()")
            return _json({"changed": changed})
        columns = [name for name, *_ in cursor.description]
        advice = "Every change was made." if write else "Narrow the query, page it, or select less."
        result = encode_rows(columns, cursor, file.max_rows, file.max_bytes, advice=advice)
        if write:
            for _ in cursor:  # Some constraints are checked only after the last row.
                pass
        return result


def encode_rows(
    columns: list[str], rows: Iterable[Sequence[object]], max_rows: int, max_bytes: int, *, advice: str
) -> str:
    """Encode rows as JSON with `columns` and `rows`, reading no more of them than the caps allow.

    If some are left out, `truncated` says so, and ends with `advice`.
    """
    too_many = f"Only the first {max_rows} rows are shown. {advice}"
    too_large = f"The result was cut at {max_bytes} bytes. {advice}"
    kept: list[list[object]] = []
    result: dict[str, object] = {"columns": columns, "rows": kept}
    room = max_bytes - _size({**result, "truncated": max(too_many, too_large, key=len)})
    if room < 0:
        raise _too_wide(max_bytes)
    for row in rows:
        if len(kept) == max_rows:
            result["truncated"] = too_many
            break
        cells = _cells(row, max_bytes)
        size = _size(cells) + len(",")
        if size > room:
            result["truncated"] = too_large
            if not kept:
                kept.append(_squeeze(row, room, max_bytes))
            break
        kept.append(cells)
        room -= size
    return _json(result)


def shorten(text: str, max_bytes: int) -> str:
    """`text`, or as much of its start as fits in `max_bytes` with a mark of the cut."""
    start = text[: max_bytes + 1].encode()
    if len(start) <= max_bytes:
        return text
    return start[: max_bytes - len(_CUT.encode())].decode(errors="ignore") + _CUT


def _squeeze(row: Sequence[object], room: int, max_bytes: int) -> list[object]:
    """The row with its longest texts cut, so that the model sees at least their start."""
    longest = room
    while longest > len(_CUT.encode()):
        cells = _cells(row, longest)
        if _size(cells) <= room:
            return cells
        longest = longest * 3 // 4
    raise _too_wide(max_bytes)


def _too_wide(max_bytes: int) -> ToolError:
    return ToolError(f"Not even one row fits in {max_bytes} bytes. Select fewer columns, with short names.")


def _cells(row: Sequence[object], longest: int) -> list[object]:
    return [_cell(value, longest) for value in row]


def _cell(value: object, longest: int) -> object:
    if isinstance(value, str):
        return shorten(value, longest)
    if isinstance(value, bytes):
        return f"x'{value.hex()}'" if len(value) <= _MAX_HEX_BYTES else f"<blob of {len(value)} bytes>"
    if value in (float("inf"), float("-inf")):  # JSON has no such numbers.
        return str(value)
    return value


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _size(value: object) -> int:
    return len(_json(value).encode())
