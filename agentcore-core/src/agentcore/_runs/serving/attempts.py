"""Sees one try at a run through, and says what its inbox is to record of that."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Final, Literal

from agentcore._agent.modes import AWAITING
from agentcore._concurrency.os_threads import in_thread
from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.log.queues import off_loop
from agentcore._runs.events.stored import RUN_LABEL
from agentcore._runs.inbox.entries import Request, decode_request
from agentcore._runs.inbox.store import Inboxes
from agentcore._runs.records import RunStatus
from agentcore._runs.serving.origins import RunOrigin
from agentcore._runs.targets.execution import Execution, HeldBack, Result, Secrets, Steered, has_records_of
from agentcore._runs.targets.target import Expiry, Target
from agentcore.checkpoint._overview import is_being_written
from agentcore.errors import (
    AgentCoreError,
    JournalError,
    ResumeError,
    RunCancelled,
    ThreadBusyError,
    UnstorableValueError,
)
from agentcore.network import describe_for_log

MAX_CRASHES: Final = 5
"""How often a run is continued. Past that, the run itself may be what brings its servers down."""

logger = logging.getLogger("agentcore.runs")


@dataclass(frozen=True, slots=True)
class Ended:
    """The run is over."""

    status: RunStatus
    last_checkpoint: int
    result: Result | None = None
    error: Exception | None = None
    expiries: Sequence[Expiry] | None = None
    """The timers that the thread needs now, if the run has found that out."""


@dataclass(frozen=True, slots=True)
class Unfinished:
    """The run is to be tried again, here or elsewhere."""

    cause: Literal["held", "busy", "storage", "shutdown"]


class Attempt:
    """One try at a run that this process has taken."""

    def __init__(
        self,
        target: Target,
        inboxes: Inboxes,
        execution: Execution,
        encoded_request: bytes | None,
        secrets: Secrets | None,
        origin: RunOrigin | None,
    ) -> None:
        """The request is read from the inbox, unless it is at hand."""
        self.execution = execution
        self._target = target
        self._inboxes = inboxes
        self.encoded_request = encoded_request
        self._secrets = secrets
        self._origin = origin
        self._request: Request | None = None

    async def outcome(self) -> Ended | Unfinished:
        execution = self.execution
        try:
            outcome = await self._outcome()
        except HeldBack:
            return Ended("stopped", 0) if execution.open_run.halt else Unfinished("held")
        except Exception as error:
            if isinstance(error, ThreadBusyError) and not execution.has_opened:  # Or a node has raised it.
                return Unfinished("busy")
            is_storage_away = isinstance(error, JournalError) and not isinstance(error, UnstorableValueError)
            if is_storage_away and execution.open_run.crashes < MAX_CRASHES:
                logger.warning("Run %s will be tried again: %s", execution.run.id, error)
                return Unfinished("storage")
            outcome = self._failed(error)
        if isinstance(outcome, Ended) and (outcome.result or outcome.last_checkpoint):
            result = outcome.result if execution.has_opened else None  # A repeated one may be of an old turn.
            with suppress(JournalError):  # The next run will set them.
                return replace(
                    outcome, expiries=await self._target.expiries(execution.run, result, self._request)
                )
        return outcome

    async def _outcome(self) -> Ended | Unfinished:
        execution = self.execution
        open_run = execution.open_run
        if execution.has_begun or open_run.crashes:
            await self._check_earlier_tries()
        if open_run.crashes > MAX_CRASHES:
            raise AgentCoreError(
                f"The run was cut short {open_run.crashes} times, so it is not continued again."
            )
        if open_run.halt and (execution.has_begun or execution.is_retry) and not execution.has_job:
            return await self._stopped()
        try:
            result = await execution.supervise(self._execute)
        except Steered:
            return Ended("steered", execution.ordinal)
        except (asyncio.CancelledError, RunCancelled):
            if not execution.switch.has_stopped:
                raise
            return await self._stopped() if open_run.halt else Unfinished("shutdown")
        if execution.has_begun and not execution.ordinal:
            await self._catch_up()
        return Ended("paused" if result.is_paused else "finished", execution.ordinal, result)

    async def _check_earlier_tries(self) -> None:
        """Read what they have stored. Raises if a call from outside the inbox has begun other work since."""
        execution = self.execution
        stored = await off_loop(self._target.saver, execution.stored.checkpoints)
        # A caller's own `run_id` may have replaced the thread's label.
        execution.has_begun |= bool(stored)
        inputs = (saved.header for saved in stored if saved.header.source == "input")
        if any(RUN_LABEL not in (header.metadata or {}) for header in inputs):
            raise ResumeError("The run was cut short, and its thread has moved on since. Send it anew.")

    async def _execute(self, execution: Execution) -> Result:
        run = execution.run
        self.encoded_request = self.encoded_request or await self._inboxes.request(run.thread, run.id)
        self._request = request = decode_request(self.encoded_request)
        await execution.rejoin(self._target.listener(execution, request))
        info = execution.head.info
        has_result = execution.has_begun and info and info.status in ("finished", "paused")
        if execution.open_run.home and self._secrets is None and not has_result:
            self._secrets = await self._restored_secrets(request)
        return await self._target.execute(execution, request, self._secrets or Secrets())

    async def _restored_secrets(self, request: Request) -> Secrets:
        """What stands in for what the run's caller gave it, which died with another process. Or raise."""
        target = self._target
        run = self.execution.run
        has_config = target.is_agent or "config" in request.options
        context = await in_thread(self._origin.lost_context_of, run) if self._origin else None
        if has_config and (context is not None or (target.context_for and run.user is not None)):
            return Secrets(context)
        if await off_loop(target.saver, is_being_written, target.saver, run.thread):
            raise ThreadBusyError
        lost = "context" if has_config else "config"
        way_out = "Give `context_for=`, and runs a `user=`." if has_config else "Pass keep_config=True."
        raise ResumeError(
            f"The run's {lost} is never stored, and the process that had it has ended, so no other can do "
            f"the run. {way_out}"
        )

    async def _stopped(self) -> Ended:
        """Leave the thread in order after a stop, and give the feed the steps that this takes."""
        execution = self.execution
        target = self._target
        execution.has_opened = False
        execution.head = await AWAITING.read_head(target.saver, execution.run.thread)
        if not has_records_of(execution.run.id, execution.head):
            return Ended("stopped", 0)
        if await off_loop(target.saver, is_being_written, target.saver, execution.run.thread):
            raise ThreadBusyError
        is_rolled_back = execution.open_run.halt == "rollback" and await in_thread(
            target.roll_back, execution
        )
        if not is_rolled_back:
            await in_thread(target.settle, execution)
        await self._catch_up()
        return Ended("stopped", execution.ordinal)

    async def _catch_up(self) -> None:
        """Take in the steps that are stored, and that the run's stream has not told of."""
        execution = self.execution
        feed = execution.feed
        saver = self._target.saver
        if not execution.ordinal:
            feed.begin(0)
        after = feed.last_ordinal
        for step in await off_loop(saver, lambda: list(execution.stored.steps(after))):
            feed.add(step)
        newest = await off_loop(saver, lambda: CheckpointReader(saver, execution.run.thread, "").newest())
        execution.ordinal = newest.ordinal if newest else 0

    def _failed(self, error: Exception) -> Ended:
        execution = self.execution
        if execution.open_run.is_expiry and isinstance(error, ResumeError):
            return Ended("stopped", 0)  # Someone has decided in time, without going through the inbox.
        # Nobody may be following it, so it is logged.
        logger.warning(
            "Run %s on thread %r failed. %s", execution.run.id, execution.run.thread, describe_for_log(error)
        )
        return Ended("failed", execution.ordinal, error=error)
