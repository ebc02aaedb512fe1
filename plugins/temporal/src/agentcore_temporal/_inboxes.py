"""A worker's part in a Runner's timers and schedules: the activities of their workflows, and a sweep."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Mapping

from temporalio import activity
from temporalio.client import Client, Schedule, ScheduleActionStartWorkflow, ScheduleAlreadyRunningError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from agentcore.runs import InboxWorker

from ._calendars import spec_of
from ._inbox_workflows import ATTEND, INBOX_WORKFLOW, MIRROR, WAKE, Calendar, Findings, TickWorkflow
from ._node_loop import NodeLoop
from ._requests import RPC_TIMEOUT, unless_gone
from ._runtime import TemporalRuntime

_SWEEP_SECONDS = 300.0
_log = logging.getLogger("agentcore.temporal")


class Inboxes:
    """Attends to the inboxes of a worker's graphs. Their runs are served on the nodes' event loop."""

    def __init__(
        self,
        inbox_workers: Mapping[str, InboxWorker],
        runtime: TemporalRuntime,
        client: Client,
        loop: NodeLoop,
    ) -> None:
        self._inbox_workers = inbox_workers
        self._runtime = runtime
        self._client = client
        self._loop = loop

    @activity.defn(name=ATTEND)
    async def attend(self, graph: str, thread: str) -> Findings:
        """Begin what is due on the thread, and say what its inbox still waits for."""
        if graph not in self._inbox_workers:
            raise ApplicationError(
                f"A worker has no graph {graph!r}. Give all workers of a task queue the same graphs.",
                non_retryable=True,
            )
        wake_at, schedules = await self._loop.run(self._inbox_workers[graph].attend(thread))
        calendars = [Calendar(each.id, each.cron, each.timezone, each.until) for each in schedules]
        return Findings(None if wake_at is None else wake_at - time.time(), calendars)

    @activity.defn(name=MIRROR)
    async def mirror(self, graph: str, thread: str, new: list[Calendar], ended: list[str]) -> None:
        """Create a Temporal Schedule for each new schedule, and delete those of the ended ones."""
        for calendar in new:
            await self._create_schedule(graph, thread, calendar)
        for schedule_id in ended:
            handle = self._client.get_schedule_handle(self._runtime.schedule_id(graph, schedule_id))
            await unless_gone(handle.delete(rpc_timeout=RPC_TIMEOUT))

    @activity.defn(name=WAKE)
    async def wake(self, graph: str, thread: str, schedule_id: str) -> None:
        """Tell the inbox's workflow of a tick."""
        await self._runtime._wake(self._client, graph, thread, 0, schedule_id)

    async def keep_sweeping(self) -> None:
        """Match Temporal's alarms with the inboxes, now and every few minutes."""
        while True:
            try:
                await self._sweep()
            except Exception as error:  # Temporal or the database may come back.
                _log.warning("The alarms cannot be checked now: %s", error)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def aclose(self) -> None:
        """Leave the runs that are served here to another process."""
        await asyncio.gather(*(self._loop.run(each.aclose()) for each in self._inbox_workers.values()))

    async def _sweep(self) -> None:
        """Wake the inboxes whose alarm Temporal has lost, and the alarms whose thread has been deleted."""
        runtime = self._runtime
        query = f"WorkflowType = '{INBOX_WORKFLOW}' AND ExecutionStatus = 'Running'"
        listed = self._client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)
        unneeded = {each.id async for each in listed if each.task_queue == runtime.task_queue}
        for graph, inbox_worker in self._inbox_workers.items():
            for thread in await self._loop.run(inbox_worker.open_threads()):
                if (id := runtime.inbox_workflow_id(graph, thread)) in unneeded:
                    unneeded.remove(id)
                else:
                    await runtime._wake(self._client, graph, thread, 0)
        for id in unneeded:
            await unless_gone(self._client.get_workflow_handle(id).signal("wake", 0, rpc_timeout=RPC_TIMEOUT))

    async def _create_schedule(self, graph: str, thread: str, calendar: Calendar) -> None:
        id = self._runtime.schedule_id(graph, calendar.id)
        action = ScheduleActionStartWorkflow(
            TickWorkflow.run, args=[graph, thread, calendar.id], id=id, task_queue=self._runtime.task_queue
        )
        try:
            await self._client.create_schedule(
                id, Schedule(action, spec_of(calendar)), rpc_timeout=RPC_TIMEOUT
            )
        except ScheduleAlreadyRunningError:
            pass  # An earlier try has made it.
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            _log.warning("Temporal refuses the schedule %s, so timers fire its ticks: %s", id, error)
