"""The caller's side of a job: it opens the run as ever, and then follows what the workers do.

It holds the thread's lock until the job stops. If it dies, the job goes on, and the thread's status keeps
other writers off. A run with a stop switch is a Runner's, whose job also goes on if it is cancelled.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._concurrency.os_threads import in_thread
from agentcore._concurrency.serial import SerialCalls
from agentcore._journal.dispatch import reclaim
from agentcore._journal.log.records import DISPATCHED
from agentcore._journal.values.codec import encode
from agentcore._runtime.chain_retries import note_unseen_effects
from agentcore._runtime.drivers.driver import Driver
from agentcore._runtime.drivers.storing import wait_briefly
from agentcore._runtime.recording.choosing import durability_named
from agentcore._runtime.recording.restoring import recall, restore
from agentcore._runtime.run import Run
from agentcore._runtime.settings import Config, without_address
from agentcore._runtime.terms import DEFAULT_TERMS, Terms
from agentcore._workers.halting import Halt
from agentcore._workers.handover import HandoverJournal
from agentcore._workers.jobs import Job, shared_saver_of
from agentcore._workers.relay import DEPENDENCIES, JobOptions
from agentcore._workers.runtime import GraphRuntime
from agentcore._workers.watching import JobWatch
from agentcore._workers.worker import advance_to_step, questions_of
from agentcore.errors import GraphInterrupt, JournalError, UnstorableValueError

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.place import Place
    from agentcore._runtime.streams.stream import Stream

_STOPS = {"finished": _kernel.DONE, "paused": _kernel.PAUSED}


class RemoteDriver:
    """Owns a run whose tasks workers do. It waits by polling the database.

    Under asyncio, all that may wait is done on an OS thread, one call after another.
    """

    _watch: JobWatch | None = None
    """While the workers have the thread."""
    _stop = _kernel.FAILED
    _ending: BaseException | None = None
    """What the caller is to see of a job that did not finish."""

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
                note_unseen_effects()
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
        watch = JobWatch(self._saver, self._runtime, job, self.stream)
        last = self._saver.last_record(self._thread)
        watch.relay.open(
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
                is_supervised=self.run.terms.stop_switch is not None,
            )
        )
        if dependencies := self.run.dependencies:
            watch.relay.put(DEPENDENCIES, encode([0, dependencies.pack()]))
        self._watch = watch
        self._journal.hand_over()

    async def supervise(self, wanted_halt: Callable[[], Halt | None]) -> None:
        """Submit the job of a run that has a stop switch, and from now on pass that halt to its workers."""
        if self._watch is None:
            return
        self._watch.wanted_halt = wanted_halt
        try:
            await self._calls.start(self._submit)
        except BaseException as error:
            await self._abort_off_loop(error)
            raise

    def complete(self) -> None:
        for _ in self.follow():
            pass

    async def acomplete(self) -> None:
        async for _ in self.afollow():
            pass

    def follow(self) -> Iterator[Any]:
        try:
            while self._watch and (pause := self._poll()):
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
            while self._watch and (pause := await self._calls.start(self._poll)):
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
        watch = self._watch
        if watch is None:
            self._conclude()
            return
        try:
            self._submit()
            self._watch = None
            watch.leave()
        finally:
            self._abort()

    async def _abort_off_loop(self, error: BaseException) -> None:
        """`_abort` after the call under way, which may yet lock the thread or submit the job."""
        await wait_briefly(self._calls.start(self._abort, error), error)

    def _abort(self, error: BaseException | None = None) -> None:
        """Stop or leave the job if the workers still have it, and end the run."""
        if not self.run.is_open:
            return
        watch = self._watch
        self._watch = None
        try:
            if watch and self._outlives(error):
                watch.leave()
            elif watch:
                watch.cut_off()
        finally:
            self.run.abort(error)

    def _outlives(self, error: BaseException | None) -> bool:
        """Whether the job is left for the next Runner. One whose submission has failed may be running too."""
        is_passing = isinstance(error, (asyncio.CancelledError, GeneratorExit, JournalError))
        return self.run.terms.stop_switch is not None and (is_passing or not self._is_submitted)

    def _submit(self) -> None:
        if self._watch and not self._is_submitted:
            self._watch.send_halt()
            self._runtime.submit(self._watch.job)
            self._is_submitted = True

    def _poll(self) -> float:
        """Take in what the workers have done. Returns the time until the next look, or 0 at the end."""
        assert self._watch
        self._submit()
        if not (pause := self._watch.poll()):
            self._restore_final_state(self._watch)
        return pause

    def _restore_final_state(self, watch: JobWatch) -> None:
        """Bring a new machine to where the job has stopped."""
        run = self.run
        blueprint = run.graph._blueprint
        head = self._journal.read_head(run)
        status, error = watch.ending()
        if dependencies := run.dependencies:
            for _, packed in watch.relay.take(DEPENDENCIES)[1:]:  # The first is its own.
                dependencies.unpack(packed)
        watch.relay.close()
        self._journal.stop_recording(head)
        self._watch = None
        run.replace_machine()
        values = head.image().values()
        restore(run.machine, blueprint, head, values, head.ordinal)
        run.prepare()
        recall(run.machine, head, blueprint)
        if not values.keys().isdisjoint(run.machine.read(blueprint.output_view, False)):
            run.mark_resumed()
        self._stop = _STOPS.get(status, _kernel.FAILED)
        self._ending = GraphInterrupt(questions_of(run, head)) if status == "paused" else error

    def _chunks(self) -> Iterator[Any]:
        if self._watch:
            yield from self._watch.chunks()
        elif self.stream:
            yield from self.stream.drain()

    def _chunks_before_breakpoint(self) -> Iterator[Any]:
        """The chunks of a run that needed no job. A consumer that leaves now has not heard of the stop."""
        if not self._is_submitted and self.run.is_at_saved_breakpoint(self._stop):
            yield from self._chunks()

    def _conclude(self) -> None:
        """End the run. Its last chunks go out afterwards, so that their consumer can resume the thread."""
        try:
            self.run.conclude(self._stop, self._ending)
        finally:
            self._ending = None  # Its traceback holds this driver.
