"""Keeps a storage's waits off the event loop. Requests queue up, and OS threads make them in bulk."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from agentcore._concurrency.batching import Batcher
from agentcore._concurrency.promises import Promise, settle
from agentcore.errors import DatabaseLockedError, JournalError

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
    """A thread's log, as the queue of commits sees it. The methods are called in this order."""

    storage: Storage
    thread: str

    def take_commit(self) -> Commit:
        """What it has to write, which may be nothing."""

    def commit_alone(self) -> None:
        """Make those writes by itself, if they could not go with others."""

    def finish_commit(self, error: BaseException | None, outcomes: Outcomes) -> bool:
        """Hear how they ended, and add the promises to settle. Returns whether it now lets its thread go."""

    @property
    def has_lock(self) -> bool:
        """Whether the storage has a lock to give up for it."""

    def finish_release(self, outcomes: Outcomes) -> None:
        """Hear that the lock is gone, and add the promises to settle."""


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
        self.commits = Batcher(_commit, max_items=sys.maxsize)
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
    """Commit what the writers have, in as few transactions as their number and size allow."""
    failure: JournalError | None = None
    for group in _groups(writers):
        # After a wait for a lock has run out, the later groups have waited as long as a write may.
        if not isinstance(failure, DatabaseLockedError):
            failure = _commit_group(group)
        if failure:
            family = DatabaseLockedError if isinstance(failure, DatabaseLockedError) else JournalError
            # Each run raises an error of its own, with its own traceback.
            settle(_finish({writer: family(*failure.args) for writer in group}))


def _groups(writers: list[Writer]) -> Iterator[dict[Writer, Commit]]:
    """Take the writers' commits, a transaction's worth at a time. Those with nothing to write are done."""
    idle = []
    group: dict[Writer, Commit] = {}
    size = 0
    for writer in writers:
        commit = writer.take_commit()
        if not (commit.records or commit.info):
            idle.append(writer)
            continue
        own_size = sum(len(record.body) for record in commit.records)
        if group and (len(group) == _MAX_BATCH or size + own_size > _MAX_COMMIT_BYTES):
            yield group
            group = {}
            size = 0
        group[writer] = commit
        size += own_size
    if idle:
        settle(_finish(dict.fromkeys(idle)))
    if group:
        yield group


def _commit_group(group: Mapping[Writer, Commit]) -> JournalError | None:
    """Commit together, or else one by one. Returns the error if the storage as a whole has failed."""
    storage = next(iter(group)).storage
    outcome = _outcome_of(partial(storage.commit_together, list(group.values())))
    if isinstance(outcome, JournalError):
        return outcome
    if outcome is True:
        settle(_finish(dict.fromkeys(group)))
    else:  # It may be one thread's fault.
        for writer in group:
            storage._queues.lone_commits.add(partial(_commit_alone, writer))
    return None


def _commit_alone(writer: Writer) -> Outcomes:
    error = _outcome_of(writer.commit_alone)
    return _finish({writer: error if isinstance(error, BaseException) else None})


def _finish(errors: Mapping[Writer, BaseException | None]) -> Outcomes:
    """Tell the writers how their commits have ended, and unlock the threads of those that are done."""
    outcomes: Outcomes = []
    done = [writer for writer, error in errors.items() if writer.finish_commit(error, outcomes)]
    if locked := [writer.thread for writer in done if writer.has_lock]:
        # If this fails the writes stand, and the locks go with the connection or the process.
        _outcome_of(partial(done[0].storage.unlock_all, locked))
    for writer in done:
        writer.finish_release(outcomes)
    return outcomes
