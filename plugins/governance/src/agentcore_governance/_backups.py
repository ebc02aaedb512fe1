"""Backups: JSON Lines of a header, each row of the table, and a seal. Either database reads the other's.

The header has `format` and `version`, a row is a list, and the `seal` is the SHA-256 of the rows' lines.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, TextIO

from ._errors import GovernanceError
from ._procedures.requests import move
from ._records import PENDING, Workload
from ._storage.database import COLUMNS, FORMAT, Sql, require_format
from ._storage.store import Store

_NAME = "agentcore-governance"


def write_backup(sql: Sql, file: TextIO) -> None:
    """Write the records of all tenants to the file."""
    print(json.dumps({"format": _NAME, "version": FORMAT}), file=file)
    # A single statement, so that all of the rows are from one moment.
    rows = sql(f"SELECT {COLUMNS} FROM governance_records ORDER BY tenant, kind, position")
    lines = [json.dumps(row) for row in rows]
    print(*lines, json.dumps({"seal": _seal(lines)}), sep="\n", file=file)


def restore_backup(sql: Sql, text: str) -> None:
    """Fill an empty database from a backup, and mark each unfinished workload as unknown."""
    rows = _rows_of(text)
    if sql("SELECT 1 FROM governance_records LIMIT 1").fetchone():
        raise GovernanceError(
            "The database has records, whose tombstones a restore would lose. Restore into a new one.",
            "CONFLICT",
        )
    for row in rows:
        sql(f"INSERT INTO governance_records ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)
    for tenant in sorted({tenant for tenant, *_ in rows}):
        store = Store(sql, tenant)
        store.audit("tenant.restored", tenant)
        for workload in store.newest(Workload, PENDING, limit=len(rows), offset=0):
            move(
                store, workload, status="unknown", code="RESTORED", reason="It may have run since the backup."
            )


def _rows_of(text: str) -> list[Any]:
    """Return a backup's rows, after checking its header and its seal."""
    try:
        first, *lines, last = filter(None, map(str.strip, text.splitlines()))
        header = json.loads(first)
        if header["format"] == _NAME:
            require_format(header["version"], "The backup")
            if json.loads(last)["seal"] == _seal(lines):
                return [json.loads(line) for line in lines]
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise GovernanceError("That is no governance backup, or it is cut or changed. Nothing was restored.")


def _seal(lines: Iterable[str]) -> str:
    return sha256("\n".join(lines).encode()).hexdigest()
