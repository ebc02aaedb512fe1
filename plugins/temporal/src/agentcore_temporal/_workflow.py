"""The workflow of a thread. It holds ids alone, and has activities plan each step and perform its tasks."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Final

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from agentcore.workers import Job, Step

PLAN: Final = "agentcore-plan"
PERFORM: Final = "agentcore-perform"
STOP: Final = "agentcore-stop"
REOPEN: Final = "agentcore-reopen"
IDLE: Final = "agentcore-idle"
"""The key of a memo that is true while the workflow only waits for a job. Reading it takes no worker."""

_VERSION: Final = 1
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=10)
"""Only for a lost worker or database. A node's own errors are for the graph's policies."""
_BRIEF = timedelta(minutes=5)
_UNBOUNDED = timedelta(days=3650)


@dataclass
class Progress:
    """The workflow's argument, and so all that it takes along when it continues as new."""

    heartbeat_timeout: float
    pause_timeout: float
    max_history: int
    version: int = _VERSION
    next_job: Job | None = None
    wish: str = ""
    """"pause" or "cancel", until it is granted."""


@dataclass(frozen=True)
class WorkflowStatus:
    """What the query "status" answers. The values are in the journal: `graph.get_state` reads them."""

    status: str
    """"running", "paused", "finished", "failed", "stopped", or "gone" if the workers lack the thread."""
    checkpoint: int
    """How many the thread has had."""
    nodes: list[str]
    """Of the tasks that are running or waiting for a worker."""


@workflow.defn(name="agentcore-thread", sandboxed=False)
class ThreadWorkflow:
    """Runs a thread's jobs, and waits through its pauses. Temporal's Replayer takes it."""

    @workflow.init
    def __init__(self, progress: Progress) -> None:
        self._progress, self._status = progress, "running"
        self._job: Job | None = None
        self._tasks: dict[str, str] = {}

    @workflow.run
    async def run(self, progress: Progress) -> str:
        """Returns the last job's status."""
        if progress.version > _VERSION:  # That fails only this workflow task, which a newer worker can take.
            raise RuntimeError("A later release of agentcore-temporal started this run. Upgrade this worker.")
        while job := await self._next_job():
            self._job, self._status = job, "running"
            try:
                self._status = await self._drive()
            except (ActivityError, asyncio.CancelledError) as error:
                if is_cancelled_exception(error):
                    await self._stop("stopped")
                    raise
                reason = _reason(error)
                with suppress(ActivityError):
                    self._status = await self._stop("failed", reason)
                if not progress.next_job:
                    raise ApplicationError(reason, non_retryable=True) from None
        return self._status

    @workflow.signal
    def submit(self, job: Job) -> None:
        """The thread's earlier job has ended in the journal, or this one could not have been made."""
        self._progress.next_job, self._progress.wish = job, ""

    @workflow.signal
    def pause(self) -> None:
        """Pause once the running tasks have ended."""
        self._progress.wish = self._progress.wish or "pause"

    @workflow.signal
    def cancel(self) -> None:
        """Cancel the running tasks, and end the workflow."""
        self._progress.wish = "cancel"

    @workflow.update
    async def resume(self, answer: Any = None) -> None:
        """Go on, with the answer to the open question if there is one. An answer that does not fit fails."""
        await workflow.execute_local_activity(
            REOPEN,
            args=[self._job, answer],
            start_to_close_timeout=_BRIEF,
            retry_policy=RetryPolicy(maximum_attempts=1),
        )

    @resume.validator
    def _check_paused(self, answer: Any = None) -> None:
        if self.status().status != "paused":
            raise ApplicationError(
                f"The run is {self.status().status}, and only a paused one can be resumed."
            )

    @workflow.query
    def status(self) -> WorkflowStatus:
        """Where the latest job stands."""
        job = self._progress.next_job or self._job
        status = "running" if self._progress.next_job else self._status
        return WorkflowStatus(status, job.checkpoint if job else 0, [*self._tasks.values()])

    async def _next_job(self) -> Job | None:
        progress = self._progress
        if self._status in ("running", "paused"):
            await self._idle()
        await workflow.wait_condition(workflow.all_handlers_finished)
        if progress.next_job is None and progress.wish == "cancel" and self._job:
            await self._stop("stopped")  # It may have been paused since the cancellation was sent.
        job, progress.next_job = progress.next_job, None
        return job

    async def _idle(self) -> None:
        if not self._is_interrupted():
            workflow.upsert_memo({IDLE: True})
            with suppress(asyncio.TimeoutError):
                await workflow.wait_condition(self._is_interrupted, timeout=self._progress.pause_timeout)
            workflow.upsert_memo({IDLE: False})

    async def _drive(self) -> str:
        """Returns the job's last status."""
        assert self._job
        progress = self._progress
        while not progress.next_job:
            if progress.wish == "cancel":
                return await self._stop("stopped")
            if self._is_history_long() and workflow.all_handlers_finished():
                workflow.continue_as_new(replace(progress, next_job=self._job))
            step: Step = await workflow.execute_local_activity(
                PLAN, self._job, result_type=Step, start_to_close_timeout=_BRIEF, retry_policy=_RETRIES
            )
            self._job = replace(self._job, checkpoint=step.checkpoint)
            if not step.tasks:
                return step.status
            if progress.wish == "pause":
                return await self._stop("paused")
            await self._perform_all(step)
        return "stopped"

    async def _perform_all(self, step: Step) -> None:
        assert self._job
        turns = asyncio.Semaphore(self._job.max_concurrency or len(step.tasks))
        self._tasks = dict(step.tasks)
        tasks = [asyncio.ensure_future(self._perform(task, turns)) for task in step.tasks]
        together = asyncio.gather(*tasks)
        try:
            await workflow.wait_condition(lambda: together.done() or self._is_interrupted())
            if together.done():
                together.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(together, *tasks, return_exceptions=True)
            self._tasks = {}

    async def _perform(self, task: str, turns: asyncio.Semaphore) -> None:
        async with turns:
            await workflow.execute_activity(
                PERFORM,
                args=[self._job, task],
                summary=self._tasks[task],
                start_to_close_timeout=_UNBOUNDED,
                heartbeat_timeout=timedelta(seconds=self._progress.heartbeat_timeout),
                retry_policy=_RETRIES,
            )
        del self._tasks[task]

    async def _stop(self, status: str, reason: str = "") -> str:
        step: Step = await workflow.execute_local_activity(
            STOP,
            args=[self._job, status, reason],
            result_type=Step,
            start_to_close_timeout=_BRIEF,
            retry_policy=_RETRIES,
        )
        return step.status

    def _is_interrupted(self) -> bool:
        return self._progress.next_job is not None or self._progress.wish == "cancel"

    def _is_history_long(self) -> bool:
        info = workflow.info()
        is_over_limit = info.get_current_history_length() > self._progress.max_history
        return is_over_limit or info.is_continue_as_new_suggested()


def _reason(error: BaseException) -> str:
    cause = error.__cause__
    if isinstance(cause, ApplicationError):
        return cause.message
    return f"A task's worker was lost {_RETRIES.maximum_attempts} times ({cause})."
