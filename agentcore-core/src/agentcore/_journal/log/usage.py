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
from agentcore._journal.log.records import DISPATCHED, Record, ThreadInfo

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

_THREADS_AT_ONCE = 512
_CALLS_AT_ONCE = 128
"""Of one thread. The few that have more are read by themselves."""


def calls_of_user(storage: Storage, user: str, since: int) -> list[ModelCallEntry]:
    """A user's calls since a time, in microseconds."""
    return [call for _, calls in find_calls(storage, user, since) for call in calls]


def find_calls(
    storage: Storage, user: str | None, since: int
) -> Iterator[tuple[ThreadInfo, list[ModelCallEntry]]]:
    """Each thread with its calls since a time, and then each usage log. `user` picks those of one user."""
    holders = chain(_threads(storage, user, since), _usage_logs(storage, user))
    while infos := list(islice(holders, _THREADS_AT_ONCE)):
        pages = storage.scan_together([info.id for info in infos], NAMESPACE, _CALLS_AT_ONCE)
        for info, page in zip(infos, pages, strict=True):
            calls, is_whole = _calls_since(page, info.id, since)
            if len(page) == _CALLS_AT_ONCE and not is_whole:
                calls, _ = _calls_since(storage.scan_records(info.id, NAMESPACE), info.id, since)
            yield info, calls


def _threads(storage: Storage, user: str | None, since: int) -> Iterator[ThreadInfo]:
    """The threads that may have had a call since that time."""
    owner = {} if user is None else {USER_LABEL: user}
    found: Iterable[ThreadInfo] = storage.find_threads(metadata=owner)
    if since:
        # The entry of a run that is under way, or that has crashed, is from before its calls.
        unfinished = [
            storage.find_threads(status=status, metadata=owner) for status in ("running", DISPATCHED)
        ]
        found = chain(*unfinished, takewhile(lambda info: info.microseconds >= since, found))
    seen = set()
    for info in found:
        if not (info.id in seen or thread_of_inbox(info.id) or usage_logs.is_usage_log(info.id)):
            seen.add(info.id)
            yield info


def _usage_logs(storage: Storage, user: str | None) -> Iterable[ThreadInfo]:
    if user is None:
        return storage.find_threads(status=usage_logs.STATUS)
    return [ThreadInfo(usage_logs.usage_log_of(user), usage_logs.STATUS, {}, microseconds=0, sequence=0)]


def _calls_since(records: Iterable[Record], thread: str, since: int) -> tuple[list[ModelCallEntry], bool]:
    """The calls since that time among the latest records, and whether no earlier record can have one.

    Records are in the order of time only to within a day: a usage log sorts by day, and clocks differ.
    """
    calls = []
    for record in records:
        call = call_in(record, thread)
        if call.microseconds >= since:
            calls.append(call)
        elif call.microseconds < since - DAY:
            return calls, True
    return calls, False
