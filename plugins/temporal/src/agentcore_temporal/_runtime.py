"""The caller's side: hands jobs to the workflow, and sends it the controls."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from hashlib import sha256
from typing import Any, TypeVar

from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from agentcore import SettingError, run_blocking
from agentcore.errors import WorkerError
from agentcore.workers import GraphRuntime, Job

from ._connections import connections
from ._inbox_workflows import Alarm, InboxWorkflow
from ._requests import RPC_TIMEOUT, read_failure, read_latest_job, unless_gone
from ._workflow import IDLE, Progress, ThreadWorkflow, WorkflowStatus

T = TypeVar("T")
_Handle = WorkflowHandle[Any, Any]

_PATIENCE_SECONDS = 5.0
"""How long a workflow may wait for a worker before the caller is told."""
_MAX_ID_BYTES = 255
_log = logging.getLogger("agentcore.temporal")


class TemporalRuntime(GraphRuntime):
    """Runs graphs on the workers of one Temporal task queue. It connects when first needed.

    Example:
        graph = builder.compile("sqlite:runs.db").with_runtime(TemporalRuntime("localhost:7233"))
    """

    def __init__(
        self,
        address: str = "",
        *,
        namespace: str | None = None,
        task_queue: str | None = None,
        heartbeat_timeout: float = 10,
        pause_timeout: float = 24 * 3600,
        max_history: int = 4000,
        client_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Choose the server and the queue. Temporal's own variables and profile fill in the rest.

        Args:
            address: The server's HOST:PORT. By default TEMPORAL_ADDRESS, or else localhost:7233.
            namespace: By default TEMPORAL_NAMESPACE, or else "default".
            task_queue: By default AGENTCORE_TASK_QUEUE, or else "agentcore".
            heartbeat_timeout: The seconds of silence after which a worker counts as lost.
            pause_timeout: The seconds after which a paused thread's workflow ends.
            max_history: The number of events past which a workflow continues as new.
            client_options: Keywords for temporalio's `Client.connect`.

        Raises:
            SettingError: A number is too small, or the address is not HOST:PORT.
        """
        for name, value, least in (
            ("heartbeat_timeout", heartbeat_timeout, 1),
            ("pause_timeout", pause_timeout, 1),
            ("max_history", max_history, 20),
        ):
            if not value >= least:
                raise SettingError(f"{name} is at least {least}, not {value!r}.")
        options = {**ClientConfig.load_client_connect_config(), **(client_options or {})}
        configured_address = options.pop("target_host", "")
        configured_namespace = options.pop("namespace", "")
        self.address: str = address or configured_address or "localhost:7233"
        self.namespace: str = namespace or configured_namespace or "default"
        self.task_queue = task_queue or os.environ.get("AGENTCORE_TASK_QUEUE") or "agentcore"
        if "@" in self.address or "/" in self.address:
            raise SettingError("Temporal's address is HOST:PORT. A key goes in TEMPORAL_API_KEY.")
        self._options: dict[str, Any] = options
        self._progress = Progress(heartbeat_timeout, pause_timeout, max_history)
        self._next_warning_at = 0.0

    def __repr__(self) -> str:
        return f"<TemporalRuntime {self.address} {self.namespace} {self.task_queue}>"

    def workflow_id(self, graph_name: str, thread: str) -> str:
        """Return the id of a thread's workflow, as Temporal's own tools take it."""
        if not isinstance(graph_name, str):
            raise TypeError("Give the graph's name, as in graph.name, and not the graph.")
        id = f"{self.task_queue}/{graph_name}/{thread}"
        if "/" in self.task_queue + graph_name:  # Another graph's thread could then spell the same id.
            return sha256(json.dumps([self.task_queue, graph_name, thread]).encode()).hexdigest()
        if id.isprintable() and len(id.encode()) <= _MAX_ID_BYTES:
            return id
        return sha256(id.encode(errors="surrogatepass")).hexdigest()

    def inbox_workflow_id(self, graph_name: str, thread: str) -> str:
        """Return the id of the workflow that waits for a thread's runs and ticks."""
        return self.workflow_id(f"{graph_name}#inbox", thread)

    def schedule_id(self, graph_name: str, schedule_id: str) -> str:
        """Return the id of the Temporal Schedule for a Runner's schedule."""
        return self.workflow_id(f"{graph_name}#schedule", schedule_id)

    def connect(self) -> None:
        """Connect now, and not at the first request.

        Raises:
            WorkerError: The server or its namespace is not there.
        """
        if self not in connections.clients:
            self._request(lambda client: asyncio.sleep(0))  # Any request connects first.

    def submit(self, job: Job) -> None:
        """Send a job to its thread's workflow, and start that if it is not running."""
        self._request(
            lambda client: client.start_workflow(
                ThreadWorkflow.run,
                self._progress,
                id=self.workflow_id(job.graph, job.thread),
                task_queue=self.task_queue,
                start_signal="submit",
                start_signal_args=[job],
                rpc_timeout=RPC_TIMEOUT,
            )
        )

    def is_running(self, graph_name: str, thread: str) -> bool:
        """Return whether the thread's workflow has a job. Finding out takes no worker."""
        return bool(self._request_workflow(graph_name, thread, self._has_job))

    def explain(self, graph_name: str, thread: str) -> str:
        """Say why the thread's workflow has ended or is gone. The text is empty if it has not failed."""
        reason = self._request_workflow(graph_name, thread, read_failure)
        if reason is None:
            return "Temporal has lost its workflow, as a restarted `start-dev` does."
        return reason

    def latest_job(self, graph_name: str, thread: str) -> Job | None:
        """Return the thread's latest job, from its workflow's history. That takes no worker."""
        id = self.workflow_id(graph_name, thread)
        return self._request(lambda client: unless_gone(read_latest_job(client, id)))

    def wake(self, graph_name: str, thread: str, at: float) -> None:
        """Send the time to the workflow of the thread's inbox, and start that if it is not running."""
        self._request(lambda client: self._wake(client, graph_name, thread, at))

    def status(self, graph_name: str, thread: str) -> WorkflowStatus | None:
        """Ask a worker where the thread's workflow stands. Return None if Temporal knows of none."""
        return self._request_workflow(
            graph_name, thread, lambda handle: handle.query(ThreadWorkflow.status, rpc_timeout=RPC_TIMEOUT)
        )

    def pause(self, graph_name: str, thread: str) -> None:
        """Have the thread pause once its running tasks have ended. Continuing it with None lifts that."""
        self._request_workflow(
            graph_name, thread, lambda handle: handle.signal("pause", rpc_timeout=RPC_TIMEOUT)
        )

    def cancel(self, graph_name: str, thread: str) -> None:
        """Cancel the thread's running tasks, and end its workflow."""
        self._request_workflow(
            graph_name, thread, lambda handle: handle.signal("cancel", rpc_timeout=RPC_TIMEOUT)
        )

    def _with_location(
        self, address: str | None, namespace: str | None, task_queue: str | None
    ) -> TemporalRuntime:
        """Return a runtime with the same settings, but for those of these three that are given."""
        return TemporalRuntime(
            address or self.address,
            namespace=namespace or self.namespace,
            task_queue=task_queue or self.task_queue,
            heartbeat_timeout=self._progress.heartbeat_timeout,
            pause_timeout=self._progress.pause_timeout,
            max_history=self._progress.max_history,
            client_options=self._options,
        )

    async def _connected(self) -> Client:
        """Return the client for requests. The first call connects, as does the first after a fork."""
        if self not in connections.clients:
            connections.clients[self] = await self._new_client(runtime=connections.sdk_runtime())
        return connections.clients[self]

    async def _new_client(self, **defaults: Any) -> Client:
        """Connect, and check that the namespace exists. `client_options` win over the `defaults`."""
        try:
            client = await Client.connect(self.address, namespace=self.namespace, **defaults | self._options)
        except (RuntimeError, ValueError) as error:
            raise self._no_server() from error
        try:
            request = DescribeNamespaceRequest(namespace=self.namespace)
            await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.PERMISSION_DENIED:  # A key may be allowed workflows alone.
                raise self._worker_error(error) from error
        return client

    async def _wake(
        self, client: Client, graph_name: str, thread: str, at: float, schedule_id: str | None = None
    ) -> None:
        await client.start_workflow(
            InboxWorkflow.run,
            Alarm(graph_name, thread, self._progress.max_history),
            id=self.inbox_workflow_id(graph_name, thread),
            task_queue=self.task_queue,
            start_signal="wake",
            start_signal_args=[at, schedule_id],
            rpc_timeout=RPC_TIMEOUT,
        )

    async def _has_job(self, handle: _Handle) -> bool:
        """Return whether a workflow is open and not idle."""
        description = await handle.describe(rpc_timeout=RPC_TIMEOUT)
        # An execution that has continued as new may be described just before its successor is.
        if description.status not in (
            WorkflowExecutionStatus.RUNNING,
            WorkflowExecutionStatus.CONTINUED_AS_NEW,
        ):
            return False
        if not description.raw_description.HasField("pending_workflow_task"):
            return not await description.memo_value(IDLE, False)
        task = description.raw_description.pending_workflow_task
        if task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED:
            self._warn_if_unserved(task.scheduled_time.seconds)
        return True  # The pending task may be a signal that brings a job.

    def _warn_if_unserved(self, since: float) -> None:
        """Warn, at most once a minute, if no worker has taken a task that was scheduled at `since`."""
        if time.time() > max(since + _PATIENCE_SECONDS, self._next_warning_at):
            self._next_warning_at = time.time() + 60
            _log.warning(
                "The run waits, since no worker serves the task queue %r. "
                "Start one with `agentcore worker MODULE:ATTRIBUTE`.",
                self.task_queue,
            )

    def _request_workflow(
        self, graph_name: str, thread: str, send: Callable[[_Handle], Awaitable[T]]
    ) -> T | None:
        """Send a request to a thread's workflow. Return None if there is no such workflow."""
        id = self.workflow_id(graph_name, thread)
        return self._request(lambda client: unless_gone(send(client.get_workflow_handle(id))))

    def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        """Send a request from blocking code, and turn Temporal's errors into WorkerError."""

        async def connect_and_send() -> T:
            try:
                return await send(await self._connected())
            except RPCError as error:
                raise self._worker_error(error) from error

        with connections.request():
            return run_blocking(connect_and_send())

    def _worker_error(self, error: RPCError) -> WorkerError:
        if error.status == RPCStatusCode.UNAVAILABLE:
            return self._no_server()
        return WorkerError(f"Temporal at {self.address}, namespace {self.namespace!r}: {error}")

    def _no_server(self) -> WorkerError:
        return WorkerError(
            f"No Temporal server answers at {self.address}. Check the address, or start one with "
            "`temporal server start-dev`. That command is in conda-forge's temporalio-cli."
        )
