"""Passes a run's pieces and chunks to followers in other processes, through a log that ends with the run.

It is written only once such a follower has asked, and never waited for. What it misses of a model's text,
the stored step makes good.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from typing import Any, Final

from agentcore._journal.log.inboxes import feed_of
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.records import GENESIS, check, link
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Draft
from agentcore._journal.values.codec import decode, encode
from agentcore._runs.events.feed import Feed, NumberedStep, Piece
from agentcore._runs.events.types import Chunk
from agentcore._runs.records import Run
from agentcore.errors import JournalError, UnstorableValueError

RELAY_SECONDS: Final = 0.1


async def relay(storage: Storage, run: Run, feed: Feed) -> None:
    """Copy the feed's items from its latest step on, while it is live. Then erase them."""
    await feed.begun()
    ordinal = feed.last_ordinal
    number = None
    with suppress(JournalError):
        while feed.is_live:
            if number is None or number < feed.first:
                ordinal = feed.last_ordinal
                start = feed.start_after(ordinal)
                number = start if start is not None and start >= feed.first else None
            if number is not None:
                drafts = []
                for is_step, group in groupby(feed.since(number), lambda item: type(item) is NumberedStep):
                    items = list(group)
                    if is_step:
                        ordinal = items[-1].ordinal
                    else:
                        drafts.append((run.id, ordinal, 0, encode(list(_packed(items)))))
                number = feed.count
                if drafts:
                    await off_loop(storage, _append, storage, feed_of(run.thread), drafts)
            await asyncio.sleep(RELAY_SECONDS)
    with suppress(JournalError):
        await off_loop(storage, _erase, storage, feed_of(run.thread), run.id)


class RelayReader:
    """Reads what another process relays of a run."""

    def __init__(self, storage: Storage, run: Run) -> None:
        self._storage = storage
        self._name = feed_of(run.thread)
        self._run_id = run.id
        self._ordinal: int | None = None
        self._sequence = 0

    def is_within(self, ordinal: int) -> bool:
        """Whether its last read was of the step after that checkpoint, and the next goes on from there."""
        return self._ordinal == ordinal

    def read(self, ordinal: int) -> list[Any]:
        """The items after that checkpoint that it has not given yet. This blocks."""
        seen = self._sequence if self.is_within(ordinal) else 0
        scanned = self._storage.scan_records(self._name, self._run_id, ordinal)
        new = list(takewhile(lambda each: each.checkpoint == ordinal and each.sequence > seen, scanned))
        self._ordinal = ordinal
        self._sequence = new[0].sequence if new else seen
        packed = (item for record in reversed(new) for item in decode(check(record, self._name).body))
        return [_unpacked(*decode(item, lenient=True)) for item in packed]


def _packed(items: Sequence[Any]) -> Iterator[bytes]:
    for item in items:
        with suppress(UnstorableValueError):
            if isinstance(item, Piece):
                yield encode(["piece", *item])
            elif isinstance(item, Chunk):
                yield encode(["chunk", item.mode, item.data, item.namespace])
            else:
                yield encode(["event", item])


def _unpacked(kind: str, *fields: Any) -> Any:
    if kind == "event":
        return fields[0]
    return Piece(*fields) if kind == "piece" else Chunk(*fields)


def _append(storage: Storage, name: str, drafts: list[Draft]) -> None:
    last = storage.last_record(name)
    records = link(last.sequence, last.digest, drafts) if last else link(0, GENESIS, drafts)
    storage.append_records(name, records, durable=False)


def _erase(storage: Storage, name: str, run_id: str) -> None:
    """Erase the log, unless the thread's next run has begun to use it. That one will, when it ends."""
    if (last := storage.last_record(name)) and last.namespace == run_id:
        storage.replace_records(name, ())
