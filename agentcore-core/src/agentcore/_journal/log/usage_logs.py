"""Keeps the model calls that no thread holds: those made without one, and those of threads that are gone.

Each user has one such log, named by a digest. So neither deleting a thread nor going without one resets a
user's budget, and the log names its user only in records that were given a name.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Final, NamedTuple
from weakref import WeakKeyDictionary

from agentcore._concurrency.batching import Batcher
from agentcore._concurrency.promises import Promise, settle
from agentcore._journal.log.entries import ModelCallEntry
from agentcore._journal.log.labels import LABEL_PREFIX, USER_LABEL
from agentcore._journal.log.model_calls import DAY, call_draft
from agentcore._journal.log.records import GENESIS, Scalar, ThreadInfo, link

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

STATUS: Final = "usage"
"""The status of a usage log in the index."""

_PREFIX = "\x1fusage/"


class UsageWrite(NamedTuple):
    """Calls that wait to be added to a usage log."""

    storage: Storage
    user: str | None
    calls: Sequence[ModelCallEntry]
    promise: Promise[None]


_queues: WeakKeyDictionary[Storage, Batcher[UsageWrite]] = WeakKeyDictionary()


def usage_log_of(user: str | None) -> str:
    """The name of a user's log, or of the log for calls without a user."""
    return _PREFIX if user is None else _PREFIX + sha256(user.encode(errors="surrogatepass")).hexdigest()


def is_usage_log(name: str) -> bool:
    return name.startswith(_PREFIX)


def labels_for(user: str | None, metadata: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """What a call keeps of its owner and the program's own metadata, where no thread has those."""
    labels = {key: value for key, value in metadata.items() if not key.startswith(LABEL_PREFIX)}
    return labels if user is None else {**labels, USER_LABEL: user}


def start_keeping(storage: Storage, user: str | None, calls: Sequence[ModelCallEntry]) -> Promise[None]:
    """Start to add calls to a user's log, together with those that others add meanwhile."""
    write = UsageWrite(storage, user, calls, Promise())
    queue = _queues.get(storage) or _queues.setdefault(storage, Batcher(_write_together, max_items=256))
    queue.add(write)
    return write.promise


def _write_together(writes: list[UsageWrite]) -> None:
    """Make a batch of writes to one storage, with one append for each user."""
    by_user: dict[str | None, list[UsageWrite]] = {}
    for write in writes:
        by_user.setdefault(write.user, []).append(write)
    for user, group in by_user.items():
        failure = None
        try:
            keep(group[0].storage, user, [call for write in group for call in write.calls])
        except Exception as error:
            failure = error
        settle([(write.promise, failure) for write in group])


def keep(storage: Storage, user: str | None, calls: Sequence[ModelCallEntry]) -> None:
    """Add calls to a user's log. It has no lock: a writer that another has overtaken tries again."""
    name = usage_log_of(user)
    # A scan goes by falling checkpoint, and a deleted thread's calls may be older than the log's last.
    drafts = [call_draft(call, call.microseconds // DAY) for call in calls]
    while True:
        last = storage.last_record(name)
        if last is None:
            storage.put_thread(ThreadInfo(name, STATUS, {}, time.time_ns() // 1000, sequence=0))
        records = link(last.sequence, last.digest, drafts) if last else link(0, GENESIS, drafts)
        if storage.append_records(name, records, durable=False):
            return
