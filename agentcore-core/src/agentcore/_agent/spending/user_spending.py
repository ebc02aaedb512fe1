"""Reads what a user has spent on each day of this month.

A budget asks before each model call. So what was read is remembered, and only new records are read again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from agentcore._journal.log import usage_logs
from agentcore._journal.log.model_calls import DAY
from agentcore._journal.log.records import Record, ThreadInfo
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.usage import UNFINISHED, calls_since, find_holders, scan_holders

_REMEMBERED_USERS = 1024


class DayTotal(NamedTuple):
    """The tokens of a day's calls, and the cost of those that had a price."""

    tokens: int = 0
    cost: float = 0.0


class _Reading(NamedTuple):
    """What a thread or a usage log had when it was last read."""

    info: ThreadInfo
    newest: bytes | None
    """The digest of the latest call's record."""
    days: Mapping[int, DayTotal]


class _UserReadings:
    """One user's readings, by thread. OS threads share it, so the dict is replaced and never changed."""

    by_holder: Mapping[str, _Reading] = {}


class _Memory:
    """The readings of one storage, for its latest users."""

    def __init__(self) -> None:
        self.readings_of = lru_cache(_REMEMBERED_USERS)(lambda user, since: _UserReadings())


_memories: WeakKeyDictionary[Storage, _Memory] = WeakKeyDictionary()


def read_days(storage: Storage, user: str, since: int) -> list[tuple[int, DayTotal]]:
    """The user's totals since a midnight, each with its day's start in microseconds. Days may recur."""
    remembered = (_memories.get(storage) or _memories.setdefault(storage, _Memory())).readings_of(user, since)
    earlier = remembered.by_holder
    readings = {}
    changed = []
    for info in find_holders(storage, user, since):
        known = earlier.get(info.id)
        if known and known.info == info and info.status not in (*UNFINISHED, usage_logs.STATUS):
            readings[info.id] = known
        else:
            changed.append(info)
    for info, records in scan_holders(storage, changed):
        readings[info.id] = _read_on(info, records, earlier.get(info.id), since)
    remembered.by_holder = readings
    return [day for reading in readings.values() for day in reading.days.items()]


def _read_on(info: ThreadInfo, records: Iterable[Record], known: _Reading | None, since: int) -> _Reading:
    """Read back to the known reading's newest record. If that is gone, as after pruning, read them all."""
    digests: list[bytes] = []

    def unread() -> Iterator[Record]:
        for record in records:
            digests.append(record.digest)
            if known and record.digest == known.newest:
                return
            yield record

    calls = list(calls_since(unread(), info.id, since))
    days = dict(known.days) if known and digests[-1:] == [known.newest] else {}
    for call in calls:
        day = call.microseconds // DAY * DAY
        tokens, cost = days.get(day, DayTotal())
        input_tokens, output_tokens, *_ = call.tokens
        days[day] = DayTotal(tokens + input_tokens + output_tokens, cost + (call.cost or 0))
    return _Reading(info, digests[0] if digests else None, days)
