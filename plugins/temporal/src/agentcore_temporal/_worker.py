"""A worker: the activities, which are the core's `plan`, `perform` and `stop` for the graphs that it has."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from agentcore import AgentCoreError, ChatAgent, SettingError, workers
from agentcore.graph import CompiledStateGraph
from agentcore.runs import InboxWorker, Runner
from agentcore.types import Command
from agentcore.workers import Job, Step

from ._inbox_workflows import InboxWorkflow, TickWorkflow
from ._inboxes import Inboxes
from ._node_loop import NodeLoop
from ._runtime import TemporalRuntime
from ._workflow import PERFORM, PLAN, REOPEN, STOP, ThreadWorkflow

_Graph = CompiledStateGraph[Any, Any, Any, Any]

_HEARTBEAT = timedelta(seconds=0.5)
"""The time between heartbeats. It is short, because a cancellation arrives as the answer to one."""


@asynccontextmanager
async def serve(
    *targets: Any, runtime: TemporalRuntime | None = None, concurrency: int = 16, grace: float = 30
) -> AsyncIterator[TemporalRuntime]:
    """Be a worker for these graphs, agents or swarms, inside `async with`, which gives the runtime.

    Args:
        *targets: Compiled graphs, objects that have one as their `graph`, or Runners of those.
        runtime: The server and the queue to serve. By default, those of the first target that has any.
        concurrency: The most tasks that run at once.
        grace: The seconds that running tasks get to finish on leaving. Another worker then takes them.

    Raises:
        SettingError: There is no target, one is no graph, two share a name, or `concurrency` is below 1.
        WorkerError: The server or its namespace is not there.

    Example:
        async with serve(graph, runtime=TemporalRuntime("localhost:7233")):
            await asyncio.Event().wait()
    """
    graphs = _graphs_by_name(targets)
    if concurrency < 1:
        raise SettingError("A worker's concurrency is at least 1.")
    runtime = runtime or own_runtime(targets) or TemporalRuntime()
    client = await runtime._new_client()
    inbox_workers = {name: InboxWorker(target, runtime) for name, target in _served_by_name(targets).items()}
    loop = NodeLoop()
    activities = _Activities({name: graph.with_runtime(runtime) for name, graph in graphs.items()}, loop)
    inboxes = Inboxes(inbox_workers, runtime, client, loop)
    sweeping = asyncio.ensure_future(inboxes.keep_sweeping())
    try:
        async with Worker(
            client,
            task_queue=runtime.task_queue,
            workflows=[ThreadWorkflow, InboxWorkflow, TickWorkflow],
            activities=[
                activities.plan,
                activities.perform,
                activities.stop,
                activities.reopen,
                inboxes.attend,
                inboxes.mirror,
                inboxes.wake,
            ],
            max_concurrent_activities=concurrency,
            # Eager execution would keep a step's tasks on the worker that planned it.
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=_HEARTBEAT,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=grace),
        ):
            yield runtime
    finally:
        sweeping.cancel()
        try:
            await inboxes.aclose()
        finally:
            loop.close()


def own_runtime(targets: Iterable[Any]) -> TemporalRuntime | None:
    """Return the first Temporal runtime that one of the targets is bound to, if any."""
    runtimes = (graph.runtime for graph in _graphs_by_name(targets).values())
    return next((runtime for runtime in runtimes if isinstance(runtime, TemporalRuntime)), None)


def _graphs_by_name(targets: Iterable[Any]) -> dict[str, _Graph]:
    """Return the targets' graphs by name, which is how a job finds its own."""
    graphs: dict[str, _Graph] = {}
    for graph in map(_graph_in, targets):
        if graphs.setdefault(graph.name, graph) is not graph:
            raise SettingError(f"Two graphs are called {graph.name!r}. Give each its own name=.")
    if not graphs:
        raise SettingError("A worker needs at least one graph.")
    return graphs


def _served_by_name(targets: Sequence[Any]) -> dict[str, Runner | ChatAgent[Any, Any] | _Graph]:
    """Return what does the runs of each graph's inboxes: its Runner, or else its agent, or else itself."""
    served: dict[str, Runner | ChatAgent[Any, Any] | _Graph] = {**_graphs_by_name(targets)}
    for kind in (ChatAgent, Runner):
        served.update({_graph_in(each).name: each for each in targets if isinstance(each, kind)})
    return served


def _graph_in(target: Any) -> _Graph:
    owner = target.target if isinstance(target, Runner) else target
    graph = owner if isinstance(owner, CompiledStateGraph) else getattr(owner, "graph", None)
    if not isinstance(graph, CompiledStateGraph):
        raise SettingError(
            "A worker runs compiled graphs, agents, swarms and Runners, "
            f"and was given a {type(target).__name__}."
        )
    return graph


class _Activities:
    """The activities that the workflow calls. Nodes run on `loop`, and not on the worker's own."""

    def __init__(self, graphs: dict[str, _Graph], loop: NodeLoop) -> None:
        self._graphs = graphs
        self._loop = loop

    @activity.defn(name=PLAN)
    async def plan(self, job: Job) -> Step:
        """Work out the job's next step."""
        return await self._loop.run(workers.plan(self._graph_of(job), job))

    @activity.defn(name=PERFORM)
    async def perform(self, job: Job, task: str) -> None:
        """Run one task of a step, and send heartbeats until it ends."""
        performing = self._loop.run(workers.perform(self._graph_of(job), job, task))
        try:
            while True:
                done, _ = await asyncio.wait([performing], timeout=_HEARTBEAT.total_seconds() / 2)
                if done:
                    break
                activity.heartbeat()
            performing.result()
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            if not (details and details.not_found):  # Its workflow has moved on, which is no failure to log.
                raise
        finally:
            performing.cancel()

    @activity.defn(name=STOP)
    async def stop(self, job: Job, status: str, reason: str) -> Step:
        """Record in the journal that the job has ended with this status."""
        return await asyncio.to_thread(workers.stop, self._graph_of(job), job, status, reason)

    @activity.defn(name=REOPEN)
    async def reopen(self, job: Job, answer: Any) -> None:
        """Submit a job that continues a paused thread, with the answer to its question if there is one."""
        graph = self._graph_of(job)
        config = {"configurable": {"thread_id": job.thread}}
        assert graph.runtime
        try:
            input: Command[Any] | None = None if answer is None else Command(resume=answer)
            await asyncio.to_thread(graph.runtime.start, graph, input, config)
        except AgentCoreError as refusal:
            raise ApplicationError(str(refusal), type=type(refusal).__name__, non_retryable=True) from None

    def _graph_of(self, job: Job) -> _Graph:
        if job.graph not in self._graphs:
            raise ApplicationError(
                f"A worker has no graph {job.graph!r}, only {', '.join(map(repr, self._graphs))}. "
                "Give all workers of a task queue the same graphs.",
                non_retryable=True,
            )
        return self._graphs[job.graph]
