"""The caller's side of a job: it opens the run as ever, and then follows what the workers do.

It holds the thread's lock until the job stops. If it dies, the job goes on, and the thread's status keeps
other writers off.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._concurrency.os_threads import in_thread
from agentcore._concurrency.serial import SerialCalls
from agentcore._journal.dispatch import end_dispatch, reclaim
from agentcore._journal.log.records import DISPATCHED
from agentcore._journal.values.codec import encode
from agentcore._runtime.drivers.driver import Driver
from agentcore._runtime.drivers.storing import wait_briefly
from agentcore._runtime.recording.choosing import durability_named
from agentcore._runtime.recording.restoring import recall, restore
from agentcore._runtime.run import Run
from agentcore._runtime.settings import Config, without_address
from agentcore._runtime.terms import DEFAULT_TERMS, Terms
from agentcore._workers.handover import HandoverJournal
from agentcore._workers.jobs import Job, shared_saver_of
from agentcore._workers.relay import CHUNKS, DEPENDENCIES, ENDING, JobOptions, Relay, unpack_error
from agentcore._workers.runtime import GraphRuntime
from agentcore._workers.worker import advance_to_step, questions_of
from agentcore.errors import (
    GraphInterrupt,
    JobCancelledError,
    JournalError,
    UnstorableValueError,
    WorkerError,
)

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.place import Place
    from agentcore._runtime.streams.stream import Stream

_MIN_POLL_SECONDS = 0.005
_MAX_POLL_SECONDS = 0.2
_LIVENESS_SECONDS = 2.0
_OUTAGE_SECONDS = 120.0
"""How long a caller waits for a database that is away. Giving up stops the job, and so cuts effects off."""
_LINGER_SECONDS = 5.0
"""How long a pause is held back for its job to end, so that the consumer can resume the thread at once."""
_STOPS = {"finished": _kernel.DONE, "paused": _kernel.PAUSED}


class RemoteDriver:
    """Owns a run whose tasks workers do. It waits by polling the database.

    Under asyncio, all that may wait is done on an OS thread, one call after another.
    """

    _relay: Relay
    _job: Job | None = None
    """While the workers have the thread."""
    _stop = _kernel.FAILED
    _ending: BaseException | None = None
    """What the caller is to see of a job that did not finish."""
    _away_since: float | None = None

    def __init__(
        self,
        graph: Executable,
        place: Place,
        runtime: GraphRuntime,
        durability: str | None = None,
        stream: Stream | None = None,
        terms: Terms = DEFAULT_TERMS,
    ) -> None:
        self._saver = shared_saver_of(graph)
        # Workers meet only in the journal, so each step must be there.
        is_strict = durability is not None and durability_named(durability) == "sync"
        self._journal = HandoverJournal(self._saver, "sync" if is_strict else "async")
        self.run = Run(graph, place, self._journal, stream, terms)
        self._runtime = runtime
        self._thread = place.thread_id
        self._name = (graph.name, place.thread_id)
        self.stream = stream
        self._calls = SerialCalls()
        self._is_submitted = False
        self._news_at = self._checked_at = time.monotonic()
        self._buffered_until = 0.0

    def open(self, input: Any) -> Driver:
        run = self.run
        self._runtime.connect()
        settings = self._travelling_settings()
        thread = self._thread
        if (info := self._saver.get_thread(thread)) and info.status == DISPATCHED:
            reclaim(self._saver, thread, unless=lambda: self._runtime.is_running(*self._name))
        run.open(input)
        try:
            if (stop := advance_to_step(run.machine)) == _kernel.YIELDED:
                self._hand_over(settings)
            else:
                self._stop = stop  # Nothing is left to run, so there is no job.
        except BaseException as error:
            self._abort(error)
            raise
        return self

    async def aopen(self, input: Any) -> Driver:
        await in_thread(self._runtime.connect)  # By itself, so that a caller who gives up stores nothing.
        try:
            return await self._calls.start(self.open, input)
        except BaseException as error:
            await self._abort_off_loop(error)
            raise

    def _travelling_settings(self) -> Config:
        """The settings for the workers. Raises UnstorableValueError for one that cannot be sent."""
        settings = without_address(self.run.place.settings)
        configurable = settings["configurable"]
        for name, value in (*configurable.items(), *settings.items(), ("context", self.run.place.context)):
            try:
                encode(value)
            except UnstorableValueError as error:
                raise UnstorableValueError(
                    f"The call's {name!r} cannot be sent to a worker: {error} Or make it on the worker."
                ) from None
        return settings

    def _hand_over(self, settings: Config) -> None:
        """Leave an order for the workers, and mark the thread as theirs."""
        self._journal.write_opening()
        early_answers = self.run.ledger.take_early_answers()
        checkpoint, _, _ = self.run.machine.position()
        limit = self.run.place.settings.get("max_concurrency") or 0
        job = Job(*self._name, checkpoint, os.urandom(32).hex(), limit)
        self._relay = Relay(self._saver, self._thread, job.key)
        last = self._saver.last_record(self._thread)
        self._relay.open(
            JobOptions(
                settings=settings,
                context=self.run.place.context,
                durability=self._journal.durability,
                breakpoints=(self.run.terms.stop_before, self.run.terms.stop_after),
                stream=self.stream.keywords() if self.stream else None,
                first_step=self._journal.first_step,
                first_checkpoint=checkpoint,
                last_sequence=last.sequence if last else 0,
                early_answers=early_answers,
            )
        )
        if dependencies := self.run.dependencies:
            self._relay.put(DEPENDENCIES, encode([0, dependencies.pack()]))
        self._job = job
        self._journal.hand_over()

    def complete(self) -> None:
        for _ in self.follow():
            pass

    async def acomplete(self) -> None:
        async for _ in self.afollow():
            pass

    def follow(self) -> Iterator[Any]:
        try:
            while self._job and (pause := self._poll()):
                yield from self._chunks()
                time.sleep(pause)
            yield from self._chunks_before_breakpoint()
        except BaseException as error:
            self._abort(error)
            raise
        try:
            self._conclude()
        except Exception:
            yield from self._chunks()
            raise
        yield from self._chunks()

    async def afollow(self) -> AsyncGenerator[Any, None]:
        try:
            while self._job and (pause := await self._calls.start(self._poll)):
                for chunk in self._chunks():
                    yield chunk
                await asyncio.sleep(pause)
            for chunk in self._chunks_before_breakpoint():
                yield chunk
        except BaseException as error:
            await self._abort_off_loop(error)
            raise
        concluding = self._calls.start(self._conclude)
        try:
            await concluding
        except asyncio.CancelledError as cancellation:
            await wait_briefly(concluding, cancellation)
            raise
        except Exception:
            for chunk in self._chunks():
                yield chunk
            raise
        finally:
            del concluding  # Its error's traceback holds this frame.
        for chunk in self._chunks():
            yield chunk

    def leave(self) -> None:
        """Submit the job, and let it go on without a caller."""
        if self._job is None:
            self._conclude()
            return
        try:
            self._runtime.submit(self._job)
            self._job = None
            if not self._relay.is_current():  # It has ended already, and took this for its caller.
                self._relay.close()
        finally:
            self._abort()

    async def _abort_off_loop(self, error: BaseException) -> None:
        """`_abort` after the call under way, which may yet lock the thread or submit the job."""
        await wait_briefly(self._calls.start(self._abort, error), error)

    def _abort(self, error: BaseException | None = None) -> None:
        """Stop the job if the workers still have it, and end the run."""
        if not self.run.is_open:
            return
        job = self._job
        self._job = None
        try:
            if job and self._relay.is_current():
                end_dispatch(self._saver, self._thread, "stopped", fences=True)
                with suppress(Exception):  # The workers can record nothing more, and will find that out.
                    self._runtime.cancel(*self._name)
            if job:
                self._relay.close()
        finally:
            self.run.abort(error)

    def _poll(self) -> float:
        """Take in what the workers have done. Returns the time until the next look, or 0 at the end."""
        assert self._job
        if not self._is_submitted:
            self._is_submitted = True
            self._runtime.submit(self._job)
        stream = self.stream
        is_given_up = self._is_given_up()
        now = time.monotonic()
        try:
            is_current = self._relay.is_current()
            chunks = self._relay.fetch(CHUNKS) if stream else ()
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
            self._restore_final_state()
            return 0
        if is_given_up:
            reason = self._runtime.explain(*self._name) or "Do its workers use this same database?"
            raise WorkerError(
                f"The runtime gave up on thread {self._thread!r}. {reason} What has finished is "
                "kept: continue the thread with None."
            )
        return min(_MIN_POLL_SECONDS + (now - self._news_at) / 20, _MAX_POLL_SECONDS)

    def _is_given_up(self) -> bool:
        if time.monotonic() < self._checked_at + _LIVENESS_SECONDS:
            return False
        self._checked_at = time.monotonic()
        with suppress(WorkerError):  # A runtime that is out of reach goes on when it is back.
            return not self._runtime.is_running(*self._name)
        return False

    def _restore_final_state(self) -> None:
        """Bring a new machine to where the job has stopped."""
        run = self.run
        blueprint = run.graph._blueprint
        head = self._journal.read_head(run)
        status, failure = (self._relay.take(ENDING) or [("", None)])[-1]
        if dependencies := run.dependencies:
            for _, packed in self._relay.take(DEPENDENCIES)[1:]:  # The first is its own.
                dependencies.unpack(packed)
        self._relay.close()
        self._journal.stop_recording(head)
        self._job = None
        run.replace_machine()
        values = head.image().values()
        restore(run.machine, head, values, head.ordinal)
        run.prepare()
        recall(run.machine, head, blueprint)
        if not values.keys().isdisjoint(run.machine.read(blueprint.output_view, False)):
            run.mark_resumed()
        self._stop = _STOPS.get(status, _kernel.FAILED)
        if status == "paused":
            self._ending = GraphInterrupt(questions_of(run, head))
        elif failure:
            self._ending = unpack_error(failure)
        elif not status:
            self._ending = WorkerError(
                f"This call has lost track of its run on thread {self._thread!r}. get_state shows "
                "where the thread stands. If it has work left, continue it with None."
            )
        else:
            self._ending = JobCancelledError(
                f"The run of thread {self._thread!r} was cancelled. To go on, continue it with None."
            )

    def _chunks(self) -> Iterator[Any]:
        if self.stream and time.monotonic() >= self._buffered_until:
            yield from self.stream.drain()

    def _chunks_before_breakpoint(self) -> Iterator[Any]:
        """The chunks of a run that needed no job. A consumer that leaves now has not heard of the stop."""
        if not self._is_submitted and self.run.is_at_saved_breakpoint(self._stop):
            yield from self._chunks()

    def _conclude(self) -> None:
        """End the run. Its last chunks go out afterwards, so that their consumer can resume the thread."""
        self._buffered_until = 0.0
        try:
            self.run.conclude(self._stop, self._ending)
        finally:
            self._ending = None  # Its traceback holds this driver.
