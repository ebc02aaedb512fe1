"""The `events` stream mode: one flat record for each finished node."""

from __future__ import annotations

import time
from itertools import pairwise
from typing import Any

from agentcore import _kernel
from agentcore._kernel import Task
from agentcore._runtime.tasks.scope import call_chain


def event_of(task: Task, sequence: int, started_ns: int) -> dict[str, Any]:
    """The event of a task that has just ended."""
    run = task.run
    ended_ns = time.time_ns()
    writes, _, _, waits, _ = run.machine.outcome_of(task)
    chain = call_chain(task)
    namespaces = [
        {
            "graph_name": caller.run.graph.name,
            "node_name": caller.node.label or caller.node.name,
            **_session_of(callee),
        }
        for callee, caller in pairwise(chain)
    ]
    result = "waiting" if waits or task.status == _kernel.TASK_PAUSED else "success"
    return {
        "sequence": sequence,
        "run_id": chain[-1].run.place.thread_id,
        "graph_name": run.graph.name,
        "node_name": task.node.name,
        "node_kind": task.node.kind,
        "result": "hard_fail" if task.status == _kernel.TASK_FAILED else result,
        "checkpoint_id": _kernel.checkpoint_id(run.place.origin, task.ordinal),
        "ts_start_ns": started_ns or ended_ns,
        "ts_end_ns": ended_ns,
        "duration_ns": ended_ns - (started_ns or ended_ns),
        "patch_count": len(run.graph._blueprint.public(writes)),
        **_session_of(task),
        "namespaces": namespaces[::-1],
    }


def _session_of(task: Task) -> dict[str, Any]:
    from urllib.parse import unquote

    run = task.run
    caller = run.journal.recorder.caller if run.journal.recorder else None
    *_, innermost = run.place.namespace.split("|")
    _, _, session = innermost.partition(":@")
    return {"session_id": unquote(session), "session_revision": caller.revision if caller else 0}
