"""The workflows that wait for a Runner's timers and ticks. They only wake a worker, which asks the inbox."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Final

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

INBOX_WORKFLOW: Final = "agentcore-inbox"
ATTEND: Final = "agentcore-attend"
MIRROR: Final = "agentcore-mirror-schedules"
WAKE: Final = "agentcore-wake"

_VERSION: Final = 1
_RETRY_SECONDS = 10.0
_MAX_SLEEP_SECONDS = 365 * 86400.0
_TICK_LAG_SECONDS = 0.5
"""A worker's clock may be behind Temporal's, and the tick must be due by that."""


@dataclass
class Alarm:
    """The argument of an inbox's workflow, and so all that it takes along when it continues as new."""

    graph: str
    thread: str
    max_history: int
    version: int = _VERSION
    wake_at: float | None = None
    schedules: list[str] = field(default_factory=list)
    """The ids of the thread's schedules that Temporal has."""


@dataclass(frozen=True)
class Calendar:
    """When a schedule ticks."""

    id: str
    cron: str
    timezone: str
    until: float | None


@dataclass(frozen=True)
class Findings:
    """What a worker has found in an inbox."""

    delay: float | None
    """The seconds until the next look, or None if the inbox is empty. A time would rest on two clocks."""
    calendars: list[Calendar]


@workflow.defn(name=INBOX_WORKFLOW, sandboxed=False)
class InboxWorkflow:
    """The workflow that sleeps until a thread's inbox needs a worker. It ends when the inbox is empty.

    Pass it to Temporal's `Replayer` to check stored histories against this release.
    """

    @workflow.init
    def __init__(self, alarm: Alarm) -> None:
        self._alarm = alarm

    @workflow.run
    async def run(self, alarm: Alarm) -> None:
        """Have a worker attend to the inbox, each time that it is due."""
        if alarm.version > _VERSION:  # That fails only this workflow task, which a newer worker can take.
            raise RuntimeError("A later release of agentcore-temporal set this alarm. Upgrade this worker.")
        await workflow.wait_condition(lambda: alarm.wake_at is not None)
        while alarm.wake_at is not None:
            info = workflow.info()
            if info.get_current_history_length() > alarm.max_history or info.is_continue_as_new_suggested():
                workflow.continue_as_new(alarm)
            if await self._sleep_until(alarm.wake_at):
                alarm.wake_at = None
                if (delay := await self._attend()) is not None:
                    self.wake(workflow.time() + delay)

    @workflow.signal
    def wake(self, at: float, schedule_id: str | None = None) -> None:
        """Look at the inbox by that time. A tick names its schedule, which is deleted if it has ended."""
        alarm = self._alarm
        alarm.wake_at = at if alarm.wake_at is None else min(alarm.wake_at, at)
        if schedule_id and schedule_id not in alarm.schedules:
            alarm.schedules.append(schedule_id)

    async def _sleep_until(self, at: float) -> bool:
        """Return True at that time, or False as soon as an earlier one is asked for."""
        seconds = min(at - workflow.time(), _MAX_SLEEP_SECONDS)
        if seconds > 0:
            with suppress(asyncio.TimeoutError):
                await workflow.wait_condition(lambda: self._alarm.wake_at != at, timeout=seconds)
                return False
        return True

    async def _attend(self) -> float | None:
        """Have a worker look, and make Temporal's schedules match. Return the seconds to the next look."""
        alarm = self._alarm
        try:
            findings: Findings = await _on_worker(ATTEND, alarm.graph, alarm.thread, result_type=Findings)
            current = [each.id for each in findings.calendars]
            new = [each for each in findings.calendars if each.id not in alarm.schedules]
            ended = [each for each in alarm.schedules if each not in current]
            if new or ended:
                await _on_worker(MIRROR, alarm.graph, alarm.thread, new, ended)
                alarm.schedules = current
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
            return _RETRY_SECONDS
        return findings.delay


@workflow.defn(name="agentcore-tick", sandboxed=False)
class TickWorkflow:
    """What a Temporal Schedule starts at each tick."""

    @workflow.run
    async def run(self, graph: str, thread: str, schedule_id: str) -> None:
        """Wake the workflow of the thread's inbox."""
        await workflow.sleep(_TICK_LAG_SECONDS)
        await _on_worker(WAKE, graph, thread, schedule_id)


async def _on_worker(activity: str, *arguments: object, result_type: type | None = None) -> Any:
    """Run a local activity. Those have slots of their own, so long tasks cannot hold a timer up."""
    return await workflow.execute_local_activity(
        activity,
        args=arguments,
        result_type=result_type,
        start_to_close_timeout=timedelta(minutes=1),
        retry_policy=RetryPolicy(maximum_attempts=3),
    )
