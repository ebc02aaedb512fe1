"""Keeps a checkpoint's delta from storing again what its step has stored already.

A large value reaches the state from an input, a task or an effect, whose record holds it. In the delta,
`{"parts": [...]}` then stands for the bytes. A part is bytes, or a quote: a record's digest, how far before
the end of that record's body the quote starts, and its length. The record is the parent checkpoint or one of
the parent's step. An empty digest stands for the checkpoint's own record.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentcore._journal.log.entries import CheckpointEntry
from agentcore._journal.log.records import Record
from agentcore._journal.values.codec import MAX_SNAPSHOT_BYTES, encode_snapshot, list_header
from agentcore._journal.values.deltas import LARGE
from agentcore.errors import JournalError

_DELTA = CheckpointEntry._fields.index("delta")
_OWN = b""
_PROBE_BYTES = 256
_MAX_QUOTES = 32
"""Of one value, since each takes a search."""

_Part = bytes | list[Any]


def with_quotes(body: bytes, fields: list[Any], namespace: str, step: Iterable[Record]) -> bytes:
    """A checkpoint's body, whose `fields` are given too, less what it can quote from itself or the `step`."""
    entry = CheckpointEntry(*fields)
    later = fields[_DELTA + 1 :]
    # These end the body, so their distance from its end does not depend on the delta.
    sources = {_OWN: encode_snapshot(later)[len(list_header(len(later))) :]}
    if not entry.is_snapshot:  # A snapshot stands alone.
        place = (namespace, entry.parent)
        sources |= {each.digest: each.body for each in step if (each.namespace, each.checkpoint) == place}

    def quote(data: Any) -> Any:
        if type(data) is not bytes or len(data) < LARGE:
            return data
        parts = _parts_of(data, 0, len(data), sources)
        return {"parts": parts} if list in map(type, parts) else data

    delta = _map_bytes(entry.delta, quote)
    return body if delta == entry.delta else encode_snapshot(list(entry._replace(delta=delta)))


def without_quotes(delta: Mapping[str, Any], own: Record, step: Callable[[], list[Record]]) -> dict[str, Any]:
    """A stored delta with its bytes whole again. `step` gives the parent's record and those of its step."""

    def read(part: Any) -> bytes | memoryview:
        match part:
            case bytes():
                return part
            case [bytes(digest), int(distance), int(length)]:
                for record in [own] if digest == _OWN else step():
                    if digest in (_OWN, record.digest) and 0 < length <= distance <= len(record.body):
                        return memoryview(record.body)[-distance:][:length]
        raise _broken(own)

    def join(data: Any) -> Any:
        if type(data) is not dict:
            return data
        if type(data.get("parts")) is not list:
            raise _broken(own)
        parts = list(map(read, data["parts"]))
        if sum(map(len, parts)) > MAX_SNAPSHOT_BYTES:
            raise _broken(own)
        return b"".join(parts)

    return _map_bytes(delta, join)


def _broken(record: Record) -> JournalError:
    return JournalError(
        f"Record {record.sequence} quotes bytes that its thread lacks. Restore the journal from a backup."
    )


def _map_bytes(delta: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """The delta, with each whole encoding and each field of a splice converted."""
    return {
        key: list(map(convert, change)) if type(change) is list else convert(change)
        for key, change in delta.items()
    }


def _parts_of(data: bytes, start: int, end: int, sources: Mapping[bytes, bytes]) -> list[_Part]:
    """A span of the data as parts. It quotes the run that has the span's middle, and goes on at each side."""
    shortest = max(LARGE // 2, len(data) // _MAX_QUOTES)
    middle = (start + end) // 2
    if end - start >= shortest:
        probe = data[middle : middle + _PROBE_BYTES]
        for digest, source in sources.items():
            if (found := source.find(probe)) < 0:
                continue
            before, after = _match_around(memoryview(data)[start:end], middle - start, source, found)
            if before + after >= shortest:
                return [
                    *_parts_of(data, start, middle - before, sources),
                    [digest, len(source) - found + before, before + after],
                    *_parts_of(data, middle + after, end, sources),
                ]
    return [data[start:end]] if start < end else []


def _match_around(span: memoryview, at: int, source: bytes, found: int) -> tuple[int, int]:
    """For how many bytes before and after `at` the span equals the source around `found`."""
    before = _longest(
        min(at, found), lambda known, size: source.startswith(span[at - size : at - known], found - size)
    )
    after = _longest(
        len(span) - at, lambda known, size: source.startswith(span[at + known : at + size], found + known)
    )
    return before, after


def _longest(limit: int, extends: Callable[[int, int], bool]) -> int:
    """The size of a match, by bisection. `extends(known, size)` says whether a known one goes on that far."""
    known = 0
    while known < limit:
        size = (known + limit + 1) // 2
        if extends(known, size):
            known = size
        else:
            limit = size - 1
    return known
