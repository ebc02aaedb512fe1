"""Keeps a storage's waits off the event loop. Requests queue up, and OS threads make them in bulk."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from agentcore._concurrency.batching import Batcher
from agentcore._concurrency.promises import Promise, settle

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Commit, Head, Storage

T = TypeVar("T")

_MAX_BATCH = 256
_MAX_COMMIT_BYTES = 16 << 20
"""Of the records in one transaction, unless a single thread has more."""
_MAX_OS_THREADS = 32
"""For the calls that cannot be made in bulk."""
_MAX_PAGE = 256

Outcomes = list[tuple[Promise[Any], Any]]
"""Promises to settle, each with its value or its error."""


class Writer(Protocol):
    """A thread's log, as the queue of commits sees it. After `take_commit`, one of the other two follows."""

    storage: Storage

    def take_commit(self) -> Commit | None:
        """What it has to write, or None if that cannot go with others."""

    def finish_commit(self, error: BaseException | None) -> Outcomes:
        """Hear how the shared transaction has ended."""

    def commit_alone(self) -> Outcomes:
        """Make the writes by itself, on the calling OS thread."""


class _HeadRequest(NamedTuple):
    """A queued request for a thread's head."""

    storage: Storage
    thread: str
    promise: Promise[Any]


class Queues:
    """One storage's queues. They do not refer to it, so it is freed as soon as its users drop it."""

    def __init__(self) -> None:
        self.reads = Batcher(partial(_fetch_heads, "read_heads"), max_items=_MAX_BATCH)
        self.locks = Batcher(partial(_fetch_heads, "lock_heads"), max_items=_MAX_BATCH)
        self.commits = Batcher(_commit, max_items=_MAX_BATCH)
        self.calls = Batcher(_run, max_items=1, max_os_threads=_MAX_OS_THREADS)
        # A call may wait for a commit, so the two must not wait for the same OS threads.
        self.lone_commits = Batcher(_run, max_items=1, max_os_threads=_MAX_OS_THREADS)


def read_head(storage: Storage, thread: str) -> Promise[Head]:
    """Start `read_heads` for one thread, together with those that others ask for meanwhile."""
    request = _HeadRequest(storage, thread, Promise())
    storage._queues.reads.add(request)
    return request.promise


def lock_head(storage: Storage, thread: str) -> Promise[Head | None]:
    """Start `lock_heads` for one thread, together with those that others ask for meanwhile."""
    request = _HeadRequest(storage, thread, Promise())
    storage._queues.locks.add(request)
    return request.promise


def start_call(storage: Storage, function: Callable[[], T]) -> Promise[T]:
    """Start a function that waits for the storage, on an OS thread and in a copy of the caller's context."""
    promise: Promise[T] = Promise()
    in_context = partial(copy_context().run, function)
    storage._queues.calls.add(lambda: [(promise, _outcome_of(in_context))])
    return promise


async def off_loop(storage: Storage, function: Callable[..., T], *arguments: Any) -> T:
    """Await a function that waits for the storage. Cancelling returns at once, and the call runs on."""
    if storage._is_in_memory:
        return function(*arguments)
    return await start_call(storage, partial(function, *arguments))


async def iterate_off_loop(storage: Storage, produce: Callable[[], Iterable[T]]) -> AsyncIterator[T]:
    """Yield the items of an iterable that waits for the storage. It is read in growing pages."""
    items = iter(await off_loop(storage, produce))
    size = 1
    while page := await off_loop(storage, _take, items, size):
        for item in page:
            yield item
        size = min(4 * size, _MAX_PAGE)


def _take(items: Iterator[T], count: int) -> list[T]:
    return list(islice(items, count))


def _outcome_of(function: Callable[[], object]) -> object:
    try:
        return function()
    except BaseException as error:
        return error


def _run(jobs: list[Callable[[], Outcomes]]) -> None:
    for job in jobs:
        settle(job())


def _fetch_heads(method: str, requests: list[_HeadRequest]) -> None:
    """Ask for all of the heads at once. If that fails, each is asked for again, to get its own error."""
    storage = requests[0].storage
    fetch = getattr(storage, method)
    if len(requests) > 1 and storage._has_bulk_methods:
        heads = _outcome_of(partial(fetch, [request.thread for request in requests]))
        if isinstance(heads, list):
            settle(zip((request.promise for request in requests), heads, strict=True))
            return

    def fetch_alone(request: _HeadRequest) -> Outcomes:
        return [(request.promise, _outcome_of(lambda: fetch([request.thread])[0]))]

    if len(requests) == 1 and storage._has_bulk_methods:
        settle(fetch_alone(requests[0]))
        return
    for request in requests:
        storage._queues.calls.add(partial(fetch_alone, request))


def _commit(writers: list[Writer]) -> None:
    """Commit what the writers have, in as few transactions as their size allows."""
    group: dict[Writer, Commit] = {}
    size = 0
    for writer in writers:
        commit = writer.take_commit()
        if commit is None:
            writer.storage._queues.lone_commits.add(writer.commit_alone)
            continue
        own_size = sum(len(record.body) for record in commit.records)
        if group and size + own_size > _MAX_COMMIT_BYTES:
            _commit_group(list(group), list(group.values()))
            group.clear()
            size = 0
        group[writer] = commit
        size += own_size
    if group:
        _commit_group(list(group), list(group.values()))


def _commit_group(writers: Sequence[Writer], commits: Sequence[Commit]) -> None:
    storage = writers[0].storage
    outcome = _outcome_of(partial(storage.commit_together, commits))
    if outcome is False:
        for writer in writers:
            storage._queues.lone_commits.add(writer.commit_alone)
        return
    error = outcome if isinstance(outcome, BaseException) else None
    settle([each for writer in writers for each in writer.finish_commit(error)])
