"""One try at a run whose tasks a runtime's workers do."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._agent.modes import AWAITING
from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.log.queues import off_loop
from agentcore._journal.log.records import DISPATCHED
from agentcore._runs.events.feed import NumberedStep
from agentcore._runs.targets.execution import Execution, Listener, Result, Steered
from agentcore._runtime.settings import Config, without_address
from agentcore._runtime.streams.stream import STEPS
from agentcore._workers.halting import Halt, JobHaltedError
from agentcore._workers.rejoining import RejoinedJob
from agentcore._workers.remote import RemoteDriver
from agentcore.errors import RunCancelled, ThreadBusyError, WorkerError
from agentcore.graph._starting import GraphCall, result_of

if TYPE_CHECKING:
    from agentcore._journal.log.storage import Head, Storage
    from agentcore._runs.events.feed import Feed
    from agentcore._runs.events.types import Step
    from agentcore._runs.inbox.entries import OpenRun
    from agentcore._runtime.executable import Executable
    from agentcore.graph._starting import RunOptions

logger = logging.getLogger("agentcore.runs")


class WorkerExecution(Execution):
    """Follows the run's job. A stop or a steer is passed on to the workers, and a drain leaves the job."""

    def __init__(self, graph: Executable, saver: Storage, open_run: OpenRun, head: Head, feed: Feed) -> None:
        super().__init__(graph, saver, open_run, head, feed)
        self.switch.release()  # Workers store the input before they obey a halt.
        self._read_ahead: deque[NumberedStep] = deque()
        self._last_step: Step | None = None
        self._listener_error: Exception | None = None

    @property
    def has_job(self) -> bool:
        return self.has_begun and self._status == DISPATCHED

    async def rejoin(self, listen: Listener) -> None:
        if self.has_job:
            await self._follow_left_job(listen)
            self.head = await AWAITING.read_head(self._saver, self.run.thread)
            if self.open_run.halt and self._status not in ("finished", "paused"):
                raise RunCancelled
        if self.has_begun and self._status == "failed" and not self.is_retry:
            raise await off_loop(self._saver, self._recorded_failure)

    async def drive(
        self,
        input: Any,
        config: Config,
        options: RunOptions,
        listen: Listener,
        can_be_steered: Callable[[Any], bool],
    ) -> Result:
        first = await self._step_to_follow_from()
        config = self._labelled(config)
        options = self._followed(options, STEPS)
        driver = await self._submit(input, config, options)
        self.feed.begin(first)
        while not await self._follow(driver.afollow(), listen):
            if self.open_run.halt:
                raise RunCancelled
            step = self._last_step
            if self.is_steered and step and step.updates and can_be_steered(step.values):
                raise Steered
            # Only this process can judge the state, so the workers stop after each step until it fits.
            if access := options.get("_access"):
                options["_access"] = access._replace(last_sequence=None)
            driver = await self._submit(None, without_address(config), options)
        run = driver.run
        return Result(result_of(run, {}), run.interrupts, is_paused=run.stop != _kernel.DONE)

    @property
    def _status(self) -> str | None:
        return self.head.info.status if self.head.info else None

    def _wanted_halt(self) -> Halt | None:
        if self.open_run.halt or self._listener_error:
            return "now"
        return "after step" if self.is_steered else None

    def _cancel(self) -> None:
        """Leave the job, for a drain. A run that is to stop is followed until its workers have obeyed."""
        if not self.open_run.halt:
            super()._cancel()

    async def _submit(self, input: Any, config: Config, options: RunOptions) -> RemoteDriver:
        with self._waiting_for_runtime():
            driver = await GraphCall(self._graph, input, config, options, is_invoke=False).aopen()
            assert isinstance(driver, RemoteDriver)
            await driver.supervise(self._wanted_halt)
        return driver

    async def _follow_left_job(self, listen: Listener) -> None:
        assert self._graph.runtime is not None
        job = RejoinedJob(self._graph, self._graph.runtime, self.run.thread, self._wanted_halt)
        with self._waiting_for_runtime():
            await job.open()
        async with aclosing(job):
            if job.first_checkpoint is not None:
                self.feed.begin(await off_loop(self._saver, self._last_step_upto, job.first_checkpoint))
                await self._follow(job.follow(), listen)

    @contextmanager
    def _waiting_for_runtime(self) -> Iterator[None]:
        """Have the run tried again if the runtime is out of reach. What was accepted must not fail so."""
        try:
            yield
        except WorkerError as error:
            if not self.is_retry:
                logger.warning("Run %s waits for its runtime: %s", self.run.id, error)
            raise ThreadBusyError from error

    async def _follow(self, chunks: AsyncGenerator[Any, None], listen: Listener) -> bool:
        """Give the feed a job's chunks and steps. Returns False if the job was halted."""
        try:
            async with aclosing(chunks):
                async for *namespaces, mode, data in chunks:
                    namespace = namespaces[0] if namespaces else ()
                    if mode == STEPS and isinstance(data, str):
                        self._begin_reply(data)
                    elif mode == STEPS:
                        await self._take_steps(data["ordinal"])
                    elif namespace or mode != "updates":
                        await self._tell(listen, namespace, mode, data)
        except JobHaltedError:
            is_whole = False
        else:
            is_whole = True
        newest = await off_loop(self._saver, CheckpointReader(self._saver, self.run.thread, "").newest)
        await self._take_steps(newest.ordinal if newest else 0)
        if self._listener_error:
            raise self._listener_error
        return is_whole

    async def _tell(self, listen: Listener, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        """Pass a chunk on. If an agent's sink raises, the run fails, once its workers have halted."""
        try:
            if not self._listener_error and (waiting := listen(namespace, mode, data)):
                await waiting
        except Exception as error:
            self._listener_error = error

    def _begin_reply(self, message_id: str) -> None:
        if message_id == self.message_id:  # Its worker was lost, so the pieces that have come are void.
            self.feed.begin(self.feed.last_ordinal)
        self.message_id = message_id
        self.text = []

    async def _take_steps(self, upto: int) -> None:
        """Give the feed the steps up to that checkpoint.

        They come from the journal, since a lost worker's chunks may come twice, or not at all.
        """
        if upto <= self.ordinal:
            return
        self.ordinal = upto
        steps = self._read_ahead
        if not (steps and steps[-1].ordinal >= upto):
            after = steps[-1].ordinal if steps else self.feed.last_ordinal
            steps += await off_loop(self._saver, lambda: list(self.stored.steps(after)))
        while steps and steps[0].ordinal <= upto:
            self._last_step = steps[0].step
            self.message_id = None
            self.text = []
            self.feed.add(steps.popleft())

    def _last_step_upto(self, checkpoint: int) -> int:
        earlier = takewhile(lambda saved: saved.ordinal <= checkpoint, self.stored.checkpoints())
        return max((saved.ordinal for saved in earlier if saved.header.source != "input"), default=0)

    def _recorded_failure(self) -> WorkerError:
        """The error of a job that has failed without a caller. The journal has only its text."""
        head = CheckpointReader(self._saver, self.run.thread, "").newest()
        tasks = head.notes.tasks.values() if head else ()
        details = [f"Node {task.node!r} raised {task.detail}." for task in tasks if task.status == "failed"]
        return WorkerError(" ".join(["The run has failed on its workers.", *details]))
