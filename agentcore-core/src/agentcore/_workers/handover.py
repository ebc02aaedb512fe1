"""The caller's side of a job: it opens the run as ever, and then follows what the workers do.

It holds the thread's lock until the job stops. If it dies, the job goes on, and the thread's status keeps
other writers off.
"""

from __future__ import annotations

import os
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._controls import Command
from agentcore._journal.codec import encode
from agentcore._journal.dispatch import end_dispatch, reclaim
from agentcore._journal.history import Saved, Trail
from agentcore._journal.records import DISPATCHED
from agentcore._kernel import Machine
from agentcore._runtime.recording.choosing import durability_named
from agentcore._runtime.recording.live import LiveJournal
from agentcore._runtime.recording.opening import recall, restore
from agentcore._runtime.run import Breakpoints, Run
from agentcore._runtime.settings import COMPANION_KEY, Config, without_address
from agentcore._threads import in_thread
from agentcore._workers.jobs import GraphRuntime, Job, shared_saver_of
from agentcore._workers.legs import announce, questions_of
from agentcore._workers.relay import BAGGAGE, CHUNKS, ENDING, Order, Relay, unpack_error
from agentcore.errors import (
    GraphInterrupt,
    JobCancelledError,
    JournalError,
    ResumeError,
    UnstorableValueError,
    WorkerError,
)

if TYPE_CHECKING:
    from agentcore._contract.observing import Observer
    from agentcore._runtime.blueprint import Executable
    from agentcore._runtime.place import Place
    from agentcore._runtime.recording.recorder import Recorder
    from agentcore._runtime.streams import Stream

_POLL_SECONDS = 0.005, 0.2
"""The least and the most time between two looks at the database."""
_LIVENESS_SECONDS = 2.0
_OUTAGE_SECONDS = 120.0
"""How long a caller waits for a database that is away. Giving up stops the job, and so cuts effects off."""
_LINGER_SECONDS = 5.0
"""How long a pause is held back for its job to end, so that the consumer can resume the thread at once."""
_STOPS = {"finished": _kernel.DONE, "paused": _kernel.PAUSED}


class _CallersJournal(LiveJournal):
    """Records the opening of the run. It then keeps the thread's lock, and leaves the writing to workers."""

    first_step = 0
    """From which the recursion limit counts."""
    _is_answer = False

    def open(self, run: Run, input: Any) -> None:
        self._is_answer = isinstance(input, Command) and input.resume is not None
        super().open(run, input)

    def take_up(
        self, run: Run, trail: Trail, saved: Saved | None, *, forks: bool = False, is_new_call: bool = False
    ) -> Recorder:
        recorder = super().take_up(run, trail, saved, forks=forks, is_new_call=is_new_call)
        ordinal, self.first_step, _ = run.machine.position()
        if run.ledger.addressed or (self._is_answer and ordinal != self.read_head(run).ordinal):
            raise ResumeError(
                "Workers neither run from a subgraph's checkpoint nor answer at an older one. "
                "Do that in this process, through graph.with_runtime(None)."
            )
        return recorder

    def check_resumable(self, run: Run) -> None:
        due = sum(task.status != _kernel.TASK_DONE for task in run.machine.tasks())
        if run.ledger.early_answers and due > 1:
            raise ResumeError(
                "Several tasks are about to run, and none has asked yet. Continue with None, then answer."
            )

    def write_opening(self) -> None:
        """Write all that the workers must find in the thread."""
        assert self.recorder
        self.recorder.catch_up()

    def hand_over(self) -> None:
        """Mark the thread as the workers'."""
        assert self.log
        self.log.hand_over()

    def stop_recording(self, head: Saved) -> None:
        """The workers have recorded the run up to `head`, and nothing is left to add."""
        assert self.recorder
        self.recorder.prover.continue_from(head.header.proof)
        self.recorder = None

    def read_head(self, run: Run) -> Saved:
        head = Trail(self.saver, run.place.thread_id, "").newest()
        if head is None:
            raise ResumeError(f"Thread {run.place.thread_id!r} has been deleted.")
        return head


class Handover(Run):
    journal: _CallersJournal
    _job: Job | None = None
    """While the workers have the thread."""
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
        breakpoints: Breakpoints = (None, None),
        observers: Sequence[Observer] = (),
    ) -> None:
        self._saver = shared_saver_of(graph)
        # Workers meet only in the journal, so each step must be there.
        is_strict = durability is not None and durability_named(durability) == "sync"
        journal = _CallersJournal(self._saver, "sync" if is_strict else "async")
        super().__init__(graph, place, journal, stream, breakpoints, observers)
        self._runtime = runtime
        self._name = (graph.name, place.thread_id)
        self._stream = stream
        self._is_submitted = False
        self._news_at = self._checked_at = time.monotonic()
        self._held_until = 0.0

    def open(self, input: Any) -> None:
        self._runtime.connect()
        self._travelling = self._travelling_settings()
        if (info := self._saver.get_thread(self.place.thread_id)) and info.status == DISPATCHED:
            reclaim(self._saver, self.place.thread_id, unless=lambda: self._runtime.is_running(*self._name))
        super().open(input)
        try:
            # Where nothing is left to run, the usual driver finds the same stop again.
            if announce(self.machine) == _kernel.YIELDED:
                self._hand_over(self._stream)
        except BaseException as error:
            self.abort(error)
            raise

    def _travelling_settings(self) -> Config:
        settings = without_address(self.place.settings)
        configurable = dict(settings["configurable"])
        self.companion = configurable.pop(COMPANION_KEY, None)
        settings = {**settings, "configurable": configurable}
        for name, value in (*configurable.items(), *settings.items(), ("context", self.place.context)):
            try:
                encode(value)
            except UnstorableValueError as error:
                raise UnstorableValueError(
                    f"The call's {name!r} cannot be sent to a worker: {error} Or make it on the worker."
                ) from None
        return settings

    def _hand_over(self, stream: Stream | None) -> None:
        self.journal.write_opening()
        early_answers = self.ledger.take_early_answers()
        checkpoint, limit = self.machine.position()[0], self.place.settings.get("max_concurrency") or 0
        job = Job(*self._name, checkpoint, os.urandom(32).hex(), limit)
        self._relay = Relay(self._saver, self.place.thread_id, job.key)
        last = self._saver.last_record(self.place.thread_id)
        self._relay.open(
            Order(
                self._travelling,
                self.place.context,
                self.journal.durability,
                self.breakpoints,
                stream.wishes() if stream else None,
                self.journal.first_step,
                checkpoint,
                last.sequence if last else 0,
                early_answers,
            )
        )
        if self.companion:
            self._relay.put(BAGGAGE, encode(self.companion.pack()))
        self._job, self.handover = job, self
        self.journal.hand_over()

    def complete(self) -> None:
        for _ in self.follow():
            pass

    async def acomplete(self) -> None:
        async for _ in self.afollow():
            pass

    def follow(self) -> Iterator[Any]:
        try:
            while pause := self._look():
                yield from self._chunks()
                time.sleep(pause)
        except BaseException as error:
            self.abort(error)
            raise
        yield from self._last_chunks()

    async def afollow(self) -> AsyncGenerator[Any, None]:
        import asyncio

        looking = None
        try:
            while pause := await asyncio.shield(looking := asyncio.ensure_future(in_thread(self._look))):
                for chunk in self._chunks():
                    yield chunk
                await asyncio.sleep(pause)
        except BaseException as error:
            try:
                if looking:  # It may be submitting the job, and must not do so after the cancellation.
                    await asyncio.wait([looking])
            finally:
                self.abort(error)
            raise
        for chunk in self._last_chunks():
            yield chunk

    def leave(self) -> None:
        """Submit the job, and let it go on without a caller."""
        if self._job is None:
            return self.conclude(self.machine.advance())
        try:
            self._runtime.submit(self._job)
            self._job = None
            if not self._relay.is_current():  # It has ended already, and took this for its caller.
                self._relay.close()
        finally:
            self.abort()

    def give_way(self) -> None:
        """Unlike a local run, it is never between tasks."""

    def abort(self, error: BaseException | None = None) -> None:
        job, self._job, self.handover = self._job, None, None
        try:
            if job and self._relay.is_current():
                end_dispatch(self._saver, self.place.thread_id, "stopped", fences=True)
                with suppress(Exception):  # The workers can record nothing more, and will find that out.
                    self._runtime.cancel(*self._name)
            if job:
                self._relay.close()
        finally:
            super().abort(error)

    def _look(self) -> float:
        """Take in what the workers have done. Returns the time until the next look, or 0 at the end."""
        assert self._job
        if not self._is_submitted:
            self._is_submitted = True
            self._runtime.submit(self._job)
        is_given_up = self._is_given_up()
        now = time.monotonic()
        try:
            is_current, chunks = self._relay.is_current(), self._relay.fetch(CHUNKS) if self.streams else ()
        except JournalError:
            self._away_since = self._away_since or now
            if now > self._away_since + _OUTAGE_SECONDS:
                raise
            return _POLL_SECONDS[1]
        self._away_since = None
        for arguments in chunks:
            self._news_at = now
            if arguments is None:
                self._held_until = now + _LINGER_SECONDS
            else:
                self.streams[0].put_relayed(*arguments)
        if not is_current:
            self._catch_up()
            return 0
        if is_given_up:
            reason = self._runtime.explain(*self._name) or "Do its workers use this same database?"
            raise WorkerError(
                f"The runtime gave up on thread {self.place.thread_id!r}. {reason} What has finished is "
                "kept: continue the thread with None."
            )
        return min(_POLL_SECONDS[0] + (now - self._news_at) / 20, _POLL_SECONDS[1])

    def _is_given_up(self) -> bool:
        if time.monotonic() < self._checked_at + _LIVENESS_SECONDS:
            return False
        self._checked_at = time.monotonic()
        with suppress(WorkerError):  # A runtime that is out of reach goes on when it is back.
            return not self._runtime.is_running(*self._name)
        return False

    def _catch_up(self) -> None:
        """Bring a new machine to where the job has stopped."""
        head, blueprint = self.journal.read_head(self), self.graph._blueprint
        status, failure = (self._relay.take(ENDING) or [("", None)])[-1]
        if self.companion:
            for packed in self._relay.take(BAGGAGE)[1:]:  # The first is its own.
                self.companion.unpack(packed)
        self._relay.close()
        self.journal.stop_recording(head)
        self._job = None
        self.machine.close()
        self.machine, self.reporters = Machine(self.graph._program, self, self.place.origin, None, 0), ()
        values = head.image().values()
        restore(self.machine, head, values, head.ordinal)
        self.prepare()
        recall(self.machine, head, blueprint)
        shown = self.machine.read(blueprint.output_view, False)
        self.has_resumed |= not values.keys().isdisjoint(shown)  # So `output` knows that there is one.
        self.stop = _STOPS.get(status, _kernel.FAILED)
        if status == "paused":
            self._ending = GraphInterrupt(questions_of(self, head))
        elif failure:
            self._ending = unpack_error(failure)
        elif not status:
            self._ending = WorkerError(
                f"This call has lost track of its run on thread {self.place.thread_id!r}. get_state shows "
                "where the thread stands. If it has work left, continue it with None."
            )
        else:
            self._ending = JobCancelledError(
                f"The run of thread {self.place.thread_id!r} was cancelled. To go on, continue it with None."
            )

    def _chunks(self) -> Iterator[Any]:
        if self.streams and time.monotonic() >= self._held_until:
            yield from self.streams[0].drain()

    def _last_chunks(self) -> Iterator[Any]:
        """The thread is let go first, so that the consumer can resume it from inside the loop."""
        self.handover, self._held_until = None, 0.0
        try:
            self.conclude(self.stop)
        except Exception:
            yield from self._chunks()
            raise
        yield from self._chunks()

    def _signal_for(self, stop: int) -> BaseException:
        ending, self._ending = self._ending, None
        return ending or super()._signal_for(stop)
