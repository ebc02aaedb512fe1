"""Follows a job through the database, for whoever holds the lock of its thread."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore._journal.dispatch import end_dispatch
from agentcore._journal.values.codec import encode
from agentcore._workers.halting import HALTED, Halt, JobHaltedError
from agentcore._workers.relay import CHUNKS, ENDING, HALTS, Relay, unpack_error
from agentcore.errors import JobCancelledError, JournalError, WorkerError

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Storage
    from agentcore._runtime.streams.stream import Stream
    from agentcore._workers.jobs import Job
    from agentcore._workers.runtime import GraphRuntime

_MIN_POLL_SECONDS = 0.005
_MAX_POLL_SECONDS = 0.2
_LIVENESS_SECONDS = 2.0
_OUTAGE_SECONDS = 120.0
"""How long a caller waits for a database that is away. Giving up stops the job, and so cuts effects off."""
_LINGER_SECONDS = 5.0
"""How long a pause is held back for its job to end, so that the consumer can resume the thread at once."""


class JobWatch:
    """A caller's view of a job. All but `chunks` wait for the storage."""

    def __init__(self, storage: Storage, runtime: GraphRuntime, job: Job, stream: Stream | None) -> None:
        self.job = job
        self.relay = Relay(storage, job.thread, job.key)
        self.wanted_halt: Callable[[], Halt | None] = lambda: None
        """Says whether the caller wants the job to end early. Each poll asks."""
        self._storage = storage
        self._runtime = runtime
        self._stream = stream
        self._sent_halt: Halt | None = None
        self._away_since: float | None = None
        self._news_at = self._checked_at = time.monotonic()
        self._buffered_until = 0.0

    def poll(self) -> float:
        """Take in what the workers have done. Returns the time until the next look, or 0 at the end."""
        job = self.job
        stream = self._stream
        is_given_up = self._is_given_up()
        now = time.monotonic()
        try:
            self.send_halt()
            is_current = self.relay.is_current()
            chunks = self.relay.fetch(CHUNKS) if stream else ()
        except JournalError:
            self._away_since = self._away_since or now
            if now > self._away_since + _OUTAGE_SECONDS:
                raise
            return _MAX_POLL_SECONDS
        self._away_since = None
        for arguments in chunks:
            self._news_at = now
            if arguments is None:
                self._buffered_until = now + _LINGER_SECONDS
            elif stream:
                stream.put_relayed(*arguments)
        if not is_current:
            return 0
        if is_given_up:
            reason = self._runtime.explain(job.graph, job.thread)
            raise WorkerError(
                f"The runtime gave up on thread {job.thread!r}. "
                f"{reason or 'Do its workers use this same database?'} "
                "What has finished is kept: continue the thread with None."
            )
        return min(_MIN_POLL_SECONDS + (now - self._news_at) / 20, _MAX_POLL_SECONDS)

    def chunks(self) -> Iterator[Any]:
        """The chunks that may go out while the job lasts."""
        if self._stream and time.monotonic() >= self._buffered_until:
            yield from self._stream.drain()

    def send_halt(self) -> None:
        """Tell the workers of the halt that the caller wants, unless they have been told."""
        halt = self.wanted_halt()
        if halt != self._sent_halt:
            self.relay.put(HALTS, encode(halt))
            self._sent_halt = halt

    def ending(self) -> tuple[str, Exception | None]:
        """The status that the job has ended with, and what to raise unless it has finished or paused."""
        thread = self.job.thread
        status, failure = (self.relay.take(ENDING) or [("", None)])[-1]
        if status in ("finished", "paused"):
            return status, None
        if failure:
            return status, unpack_error(failure)
        if not status:
            return status, WorkerError(
                f"This call has lost track of its run on thread {thread!r}. get_state shows "
                "where the thread stands. If it has work left, continue it with None."
            )
        kind = JobHaltedError if status == HALTED else JobCancelledError
        return status, kind(f"The run of thread {thread!r} was cancelled. To go on, continue it with None.")

    def cut_off(self) -> None:
        """Stop the job at once, if the workers still have it, and delete its relay."""
        if self.relay.is_current():
            end_dispatch(self._storage, self.job.thread, "stopped", fences=True)
            with suppress(Exception):  # The workers can record nothing more, and will find that out.
                self._runtime.cancel(self.job.graph, self.job.thread)
        self.relay.close()

    def leave(self) -> None:
        """Let the job go on without this caller."""
        if not self.relay.is_current():  # It has ended already, and took this for its caller.
            self.relay.close()

    def _is_given_up(self) -> bool:
        if time.monotonic() < self._checked_at + _LIVENESS_SECONDS:
            return False
        self._checked_at = time.monotonic()
        with suppress(WorkerError):  # A runtime that is out of reach goes on when it is back.
            return not self._runtime.is_running(self.job.graph, self.job.thread)
        return False
