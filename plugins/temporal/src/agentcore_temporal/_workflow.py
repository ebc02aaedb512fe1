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
"""Activities are retried for a lost worker or database. A node's own errors are the graph's to retry."""
_LOCAL_ACTIVITY_TIMEOUT = timedelta(minutes=5)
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
    """The control that is yet to be obeyed: "pause" or "cancel". Histories store this name."""


@dataclass(frozen=True)
class WorkflowStatus:
    """What the query "status" answers. The values are in the journal: `graph.get_state` reads them."""

    status: str
    """"running", "paused", "finished", "failed", "stopped", or "gone" if the workers lack the thread."""
    checkpoint: int
    """How many checkpoints the thread has had."""
    nodes: list[str]
    """The nodes of the tasks that are running, or waiting for a worker."""


@workflow.defn(name="agentcore-thread", sandboxed=False)
class ThreadWorkflow:
    """The workflow that runs a thread's jobs, and waits through its pauses.

    Pass it to Temporal's `Replayer` to check stored histories against this release.
    """

    @workflow.init
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._status = "running"
        self._job: Job | None = None
        self._tasks: dict[str, str] = {}  # The node of each unfinished task, by the task's id.

    @workflow.run
    async def run(self, progress: Progress) -> str:
        """Run jobs until none comes, and return the last one's status."""
        if progress.version > _VERSION:  # That fails only this workflow task, which a newer worker can take.
            raise RuntimeError("A later release of agentcore-temporal started this run. Upgrade this worker.")
        while job := await self._next_job():
            self._job = job
            self._status = "running"
            try:
                self._status = await self._drive()
            except (ActivityError, asyncio.CancelledError) as error:
                if is_cancelled_exception(error):
                    await self._stop("stopped")
                    raise
                reason = _failure_reason(error)
                with suppress(ActivityError):
                    self._status = await self._stop("failed", reason)
                if not progress.next_job:
                    raise ApplicationError(reason, non_retryable=True) from None
        return self._status

    @workflow.signal
    def submit(self, job: Job) -> None:
        """Take a job in place of any earlier one, which must have ended in the journal by now."""
        self._progress.next_job = job
        self._progress.wish = ""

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
            start_to_close_timeout=_LOCAL_ACTIVITY_TIMEOUT,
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
        """Return where the latest job stands."""
        job = self._progress.next_job or self._job
        status = "running" if self._progress.next_job else self._status
        return WorkflowStatus(status, job.checkpoint if job else 0, list(self._tasks.values()))

    async def _next_job(self) -> Job | None:
        """Return the next job, or None to end the workflow. A new or paused workflow waits for one."""
        progress = self._progress
        if self._status in ("running", "paused"):
            await self._idle()
        await workflow.wait_condition(workflow.all_handlers_finished)
        if progress.next_job is None and progress.wish == "cancel" and self._job:
            await self._stop("stopped")  # It may have been paused since the cancellation was sent.
        job = progress.next_job
        progress.next_job = None
        return job

    async def _idle(self) -> None:
        """Wait for a job or a cancellation, for at most the pause's timeout."""
        if not self._has_new_job_or_cancel():
            workflow.upsert_memo({IDLE: True})
            with suppress(asyncio.TimeoutError):
                await workflow.wait_condition(
                    self._has_new_job_or_cancel, timeout=self._progress.pause_timeout
                )
            workflow.upsert_memo({IDLE: False})

    async def _drive(self) -> str:
        """Plan and perform the job's steps until it ends, and return its last status."""
        assert self._job
        progress = self._progress
        while not progress.next_job:
            if progress.wish == "cancel":
                return await self._stop("stopped")
            if self._is_history_long() and workflow.all_handlers_finished():
                workflow.continue_as_new(replace(progress, next_job=self._job))
            step: Step = await workflow.execute_local_activity(
                PLAN,
                self._job,
                result_type=Step,
                start_to_close_timeout=_LOCAL_ACTIVITY_TIMEOUT,
                retry_policy=_RETRIES,
            )
            self._job = replace(self._job, checkpoint=step.checkpoint)
            if not step.tasks:
                return step.status
            if progress.wish == "pause":
                return await self._stop("paused")
            await self._perform_all(step)
        return "stopped"

    async def _perform_all(self, step: Step) -> None:
        """Run a step's tasks together. A failure, a new job or a cancellation cuts off the rest."""
        assert self._job
        slots = asyncio.Semaphore(self._job.max_concurrency or len(step.tasks))
        self._tasks = dict(step.tasks)
        tasks = [asyncio.ensure_future(self._perform(task, slots)) for task in step.tasks]
        together = asyncio.gather(*tasks)
        try:
            await workflow.wait_condition(lambda: together.done() or self._has_new_job_or_cancel())
            if together.done():
                together.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(together, *tasks, return_exceptions=True)
            self._tasks = {}

    async def _perform(self, task: str, slots: asyncio.Semaphore) -> None:
        async with slots:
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
        """Have a worker record that the job has ended, and return the status that it recorded."""
        step: Step = await workflow.execute_local_activity(
            STOP,
            args=[self._job, status, reason],
            result_type=Step,
            start_to_close_timeout=_LOCAL_ACTIVITY_TIMEOUT,
            retry_policy=_RETRIES,
        )
        return step.status

    def _has_new_job_or_cancel(self) -> bool:
        return self._progress.next_job is not None or self._progress.wish == "cancel"

    def _is_history_long(self) -> bool:
        info = workflow.info()
        is_over_limit = info.get_current_history_length() > self._progress.max_history
        return is_over_limit or info.is_continue_as_new_suggested()


def _failure_reason(error: BaseException) -> str:
    """Say why an activity failed for good."""
    cause = error.__cause__
    if isinstance(cause, ApplicationError):
        return cause.message
    return f"A task's worker was lost {_RETRIES.maximum_attempts} times ({cause})."
