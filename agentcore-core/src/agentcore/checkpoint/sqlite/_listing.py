"""Lists the threads of a SQLite file, and notices an index that would hide one or show a wrong one."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any

from agentcore._journal.log.records import Scalar, ThreadInfo
from agentcore._journal.sqlite.database import Database

_PAGE = 256
_IS_COMMON = "SELECT 1 FROM agentcore_labels WHERE key = ? AND value = ? LIMIT 1 OFFSET 512"
_FROM_ALL = "FROM agentcore_threads t WHERE 1"
_FROM_IDS = "FROM agentcore_threads t NOT INDEXED WHERE id IN ({})"
_FROM_LABEL = (
    "FROM agentcore_labels CROSS JOIN agentcore_threads t ON id = thread WHERE key = ? AND value = ?"
)
_AND_LABELLED = " AND (SELECT value FROM agentcore_labels WHERE thread = id AND key = ?) = ?"
_LATEST_FIRST = "ORDER BY microseconds DESC, id DESC"
_LABELS_BY_THREAD = """SELECT id, metadata, key, value
    FROM agentcore_threads LEFT JOIN agentcore_labels ON thread = id ORDER BY id"""
_INDEX = "the index of its threads"


def find_threads(
    database: Database, status: str | None, metadata: Mapping[str, Scalar]
) -> Iterator[ThreadInfo]:
    """The threads with that status and metadata, latest change first."""
    labels = as_labels(metadata)
    for row in _rows(database, status, labels):
        info = as_info(database, row)
        if status not in (None, info.status) or not set(labels) <= set(as_labels(info.metadata)):
            raise database.damage(_INDEX)
        yield info
    # The check reads every entry, so only a listing that has done so too pays for it.
    if status is None and not labels:
        _check_indexes(database)


def as_info(database: Database, row: Sequence[Any]) -> ThreadInfo:
    *fields, stored_checksum = row
    thread, status, metadata, microseconds, sequence = fields
    if checksum(fields) != stored_checksum:
        raise database.damage(f"the entry of thread {thread!r}")
    return ThreadInfo(thread, status, json.loads(metadata), microseconds, sequence)


def checksum(fields: Sequence[object]) -> int:
    return zlib.crc32("\0".join(map(str, fields)).encode())


def as_labels(metadata: Mapping[str, Scalar]) -> list[tuple[str, str]]:
    return [(key, json.dumps(value)) for key, value in metadata.items()]


def _rows(database: Database, status: str | None, labels: list[tuple[str, str]]) -> Iterator[Sequence[Any]]:
    """The rows of the threads that have the status and all of the labels."""
    conditions = _AND_LABELLED * len(labels) + ("" if status is None else " AND status = ?")
    wanted = [*chain.from_iterable(labels), *([] if status is None else [status])]
    # SQLite cannot know which index to start from. From a common label, it would sort all of it for a page.
    rare = next((label for label in labels if not database.fetch(_IS_COMMON, *label)), ())
    matching = f"{_FROM_LABEL if rare else _FROM_ALL}{conditions} {_LATEST_FIRST}"
    first = database.fetch(f"SELECT t.* {matching} LIMIT {_PAGE}", *rare, *wanted)
    yield from first
    if len(first) < _PAGE:
        return
    # The rest are listed at once. Paging by time would miss a thread that changes meanwhile.
    seen = {thread for thread, *_ in first}
    rest = [
        thread for (thread,) in database.fetch(f"SELECT id {matching}", *rare, *wanted) if thread not in seen
    ]
    for start in range(0, len(rest), _PAGE):
        ids = rest[start : start + _PAGE]
        query = f"SELECT * {_FROM_IDS.format(', '.join('?' * len(ids)))}{conditions}"
        rows = {row[0]: row for row in database.fetch(query, *ids, *wanted)}
        yield from (rows[thread] for thread in ids if thread in rows)


def _check_indexes(database: Database) -> None:
    for table in ("agentcore_threads", "agentcore_labels"):
        if database.fetch(f"PRAGMA integrity_check({table})")[0][0] != "ok":
            raise database.damage(_INDEX)
    for (_, metadata), rows in groupby(database.fetch(_LABELS_BY_THREAD), key=lambda row: row[:2]):
        labels = {(key, value) for _, _, key, value in rows if key is not None}
        if labels != set(as_labels(json.loads(metadata))):
            raise database.damage(_INDEX)
