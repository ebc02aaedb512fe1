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
from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.log.labels import LABEL_PREFIX, USER_LABEL
from agentcore._journal.log.model_calls import DAY, call_draft, merged, read_calls
from agentcore._journal.log.records import GENESIS, USAGE_PREFIX, Scalar, ThreadInfo, link

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage

STATUS: Final = "usage"
"""The status of a usage log in the index."""


class UsageWrite(NamedTuple):
    """Calls that wait to be added to a usage log."""

    storage: Storage
    user: str | None
    calls: Sequence[ModelCallEntry]
    promise: Promise[None]


_queues: WeakKeyDictionary[Storage, Batcher[UsageWrite]] = WeakKeyDictionary()


def usage_log_of(user: str | None) -> str:
    """The name of a user's log, or of the log for calls without a user."""
    return USAGE_PREFIX + ("" if user is None else sha256(user.encode(errors="surrogatepass")).hexdigest())


def labels_for(user: str | None, metadata: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """What a call keeps of its owner and the program's own metadata, where no thread has those."""
    labels = {key: value for key, value in metadata.items() if not key.startswith(LABEL_PREFIX)}
    return labels if user is None else {**labels, USER_LABEL: user}


def read_totals(storage: Storage, info: ThreadInfo, *, keeps_labels: bool) -> list[ModelCallEntry]:
    """The sums of a thread's calls, as its user's log is to keep them once the thread is gone."""
    calls = read_calls(storage, info.id)
    if not calls:
        return []
    origin = _origin_of(storage, info.id)
    labels = labels_for(info.user, info.metadata) if keeps_labels else None
    return [total._replace(invocation=origin, labels=labels) for total in merged(calls)]


def take_back(storage: Storage, info: ThreadInfo) -> None:
    """Cancel the sums that an imported thread left when it was deleted here, since it has its calls again."""
    if kept := read_calls(storage, usage_log_of(info.user)):
        origin = _origin_of(storage, info.id)
        totals = merged(call for call in kept if call.invocation == origin)
        if reversals := [_reversal_of(total, origin) for total in totals if total.calls]:
            keep(storage, info.user, reversals)


def _reversal_of(total: ModelCallEntry, origin: str) -> ModelCallEntry:
    cost = None if total.cost is None else -total.cost
    tokens = [-count for count in total.tokens]
    return total._replace(duration=0, tokens=tokens, cost=cost, invocation=origin, calls=-total.calls)


def _origin_of(storage: Storage, thread: str) -> str:
    """A digest that tells a thread from any other of the same id, and does not give that id away."""
    head = CheckpointReader(storage, thread, "").newest()
    salt = head.header.salt if head else b""
    return sha256(salt + thread.encode(errors="surrogatepass")).hexdigest()[:32]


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
    while True:
        last = storage.last_record(name)
        if last is None:
            storage.put_thread(ThreadInfo(name, STATUS, {}, time.time_ns() // 1000, sequence=0))
        # In place of a checkpoint, a record has the day on which it was written. That never falls.
        day = max(time.time_ns() // 1000 // DAY, last.checkpoint if last else 0)
        drafts = [call_draft(call, day) for call in calls]
        records = link(last.sequence, last.digest, drafts) if last else link(0, GENESIS, drafts)
        if storage.append_records(name, records, durable=False):
            return
