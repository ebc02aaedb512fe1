"""The records of a thread's model calls.

They have a namespace of their own, so that summing them reads none of the conversation.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, Final

from agentcore._journal.log import entries
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._journal.log.records import Record, check
from agentcore._journal.log.shapes import well_formed
from agentcore._journal.values.codec import encode, skim

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage
    from agentcore._journal.log.writer import Draft

NAMESPACE: Final = "model::calls"  # No subgraph's namespace has two colons in a row.
DAY: Final = 86_400_000_000
"""In microseconds."""


def call_draft(call: ModelCallEntry, checkpoint: int) -> Draft:
    """The record of a call in the step after the root's `checkpoint`."""
    return NAMESPACE, checkpoint, entries.MODEL_CALL, encode(list(call))


def call_in(record: Record, thread: str) -> ModelCallEntry:
    return ModelCallEntry(*well_formed(skim(check(record, thread).body), record, thread))


def read_calls(storage: Storage, thread: str) -> list[ModelCallEntry]:
    """All of a thread's calls, oldest first."""
    return [call_in(record, thread) for record in storage.scan_records(thread, NAMESPACE)][::-1]


def calls_of_steps(storage: Storage, thread: str, checkpoints: Collection[int]) -> list[ModelCallEntry]:
    """The calls of the steps after these checkpoints of the root, oldest first."""
    oldest = min(checkpoints)
    records = storage.scan_records(thread, NAMESPACE, max(checkpoints))
    recent = takewhile(lambda record: record.checkpoint >= oldest, records)
    return [call_in(record, thread) for record in recent if record.checkpoint in checkpoints][::-1]


def merged(calls: Iterable[ModelCallEntry]) -> Iterator[ModelCallEntry]:
    """One entry for each day's calls that a report could not tell apart, oldest first."""
    groups: dict[object, list[ModelCallEntry]] = {}
    for call in calls:
        kind = (call.status, call.provider, call.model, call.agent, call.cost is None, call.is_estimate)
        groups.setdefault((call.microseconds // DAY, kind), []).append(call)
    return iter(sorted(map(_sum_of, groups.values()), key=lambda call: call.microseconds))


def _sum_of(calls: list[ModelCallEntry]) -> ModelCallEntry:
    first = calls[0]
    return first._replace(
        microseconds=max(call.microseconds for call in calls),
        duration=sum(call.duration for call in calls),
        tokens=[sum(counts) for counts in zip(*(call.tokens for call in calls), strict=True)],
        cost=None if first.cost is None else math.fsum(call.cost or 0 for call in calls),
        invocation="",
        tasks=[],
        digests=[],
        calls=sum(call.calls for call in calls),
    )
