"""Finds the model calls of many threads, and of the usage logs, by user and by time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from typing import TYPE_CHECKING

from agentcore._journal.log import usage_logs
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._journal.log.inboxes import thread_of_inbox
from agentcore._journal.log.labels import USER_LABEL
from agentcore._journal.log.model_calls import DAY, NAMESPACE, call_in
from agentcore._journal.log.records import DISPATCHED, Record, ThreadInfo, is_usage_log

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

UNFINISHED = ("running", DISPATCHED)
"""The statuses of a thread whose entry in the index may be from before its latest calls."""

_THREADS_AT_ONCE = 512
_CALLS_AT_ONCE = 128
"""Of one thread. The few that have more are read by themselves."""


def find_holders(storage: Storage, user: str | None, since: int) -> Iterator[ThreadInfo]:
    """The threads that may have had a call since a time, and then the usage logs. `user` picks theirs."""
    owner = {} if user is None else {USER_LABEL: user}
    found: Iterable[ThreadInfo] = storage.find_threads(metadata=owner)
    if since:
        unfinished = [storage.find_threads(status=status, metadata=owner) for status in UNFINISHED]
        found = chain(*unfinished, takewhile(lambda info: info.microseconds >= since, found))
    seen = set()
    for info in found:
        if not (info.id in seen or thread_of_inbox(info.id) or is_usage_log(info.id)):
            seen.add(info.id)
            yield info
    if user is None:
        yield from storage.find_threads(status=usage_logs.STATUS)
    else:
        yield ThreadInfo(usage_logs.usage_log_of(user), usage_logs.STATUS, {}, microseconds=0, sequence=0)


def scan_holders(
    storage: Storage, holders: Iterable[ThreadInfo]
) -> Iterator[tuple[ThreadInfo, Iterable[Record]]]:
    """Each holder with the records of its calls, latest first. Many holders share a query."""
    holders = iter(holders)
    while infos := list(islice(holders, _THREADS_AT_ONCE)):
        pages = storage.scan_together([info.id for info in infos], NAMESPACE, _CALLS_AT_ONCE)
        for info, page in zip(infos, pages, strict=True):
            yield info, page if len(page) < _CALLS_AT_ONCE else _with_earlier(storage, info.id, page)


def calls_since(records: Iterable[Record], holder: str, since: int) -> Iterator[ModelCallEntry]:
    """The calls since a time. It stops reading a day before that, since machines' clocks differ."""
    is_log = is_usage_log(holder)
    for record in records:
        call = call_in(record, holder)
        written = (record.checkpoint + 1) * DAY if is_log else call.microseconds
        if written < since - DAY:
            return
        if call.microseconds >= since:
            yield call


def _with_earlier(storage: Storage, holder: str, page: list[Record]) -> Iterator[Record]:
    yield from page
    end = (page[-1].checkpoint, page[-1].sequence)
    for record in storage.scan_records(holder, NAMESPACE, page[-1].checkpoint):
        if (record.checkpoint, record.sequence) < end:
            yield record
