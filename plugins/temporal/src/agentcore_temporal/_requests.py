"""Requests about a workflow that may be gone, which Temporal answers without a worker."""

from __future__ import annotations

from collections.abc import Awaitable
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from agentcore.workers import Job

from ._workflow import Progress

T = TypeVar("T")

RPC_TIMEOUT = timedelta(seconds=15)


async def unless_gone(request: Awaitable[T]) -> T | None:
    """Return the request's answer, or None if Temporal does not have what it names."""
    try:
        return await request
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


async def read_failure(handle: WorkflowHandle[Any, Any]) -> str:
    """Say why a workflow failed, if it has. An open one is not awaited, as it may idle for a day."""
    description = await handle.describe(rpc_timeout=RPC_TIMEOUT)
    try:
        if description.status != WorkflowExecutionStatus.RUNNING:
            await handle.result(rpc_timeout=RPC_TIMEOUT)
    except WorkflowFailureError as failure:
        return f"Its workflow ended: {str(failure.cause).rstrip('.')}."
    return ""


async def read_latest_job(client: Client, workflow_id: str) -> Job | None:
    """Return the last job that a thread's workflow was sent, or else the one that it has continued with."""
    decode = client.data_converter.decode
    job: Job | None = None
    async for event in client.get_workflow_handle(workflow_id).fetch_history_events(rpc_timeout=RPC_TIMEOUT):
        signal = event.workflow_execution_signaled_event_attributes
        if signal.signal_name == "submit":
            [job] = await decode(signal.input.payloads, [Job])
        elif arguments := event.workflow_execution_started_event_attributes.input.payloads:
            [progress] = await decode(arguments, [Progress])
            job = progress.next_job
    return job
