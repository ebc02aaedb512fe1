"""Checkpoints, tasks and their metadata as JSON. A thread goes by its user's name for it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore.types import PregelTask, StateSnapshot

from .._served import Served
from .._threads import LABEL_PREFIX, Thread
from .._values import FAILED, plain
from .responses import Json
from .values import state_json


def snapshot_json(served: Served, thread: Thread, snapshot: StateSnapshot) -> Json:
    return {
        "values": state_json(served, snapshot.values) if snapshot.created_at else {},
        "next": list(snapshot.next),
        "tasks": [_task_json(served, thread, task) for task in snapshot.tasks],
        "interrupts": plain(snapshot.interrupts),
        "metadata": metadata_json(thread, snapshot.metadata or {}),
        "created_at": snapshot.created_at,
        "checkpoint": checkpoint_json(thread, snapshot.config),
        "parent_checkpoint": snapshot.parent_config and checkpoint_json(thread, snapshot.parent_config),
    }


def checkpoint_json(thread: Thread, config: Mapping[str, Any]) -> Json:
    address = config["configurable"]
    return {
        "thread_id": thread.name,
        "checkpoint_ns": address.get("checkpoint_ns", ""),
        "checkpoint_id": address.get("checkpoint_id"),
        "checkpoint_map": address.get("checkpoint_map"),
    }


def metadata_json(thread: Thread, metadata: Mapping[str, Any]) -> Json:
    shown = {key: plain(value) for key, value in metadata.items() if not key.startswith(LABEL_PREFIX)}
    return shown | {"thread_id": thread.name}


def report_json(thread: Thread, report: Mapping[str, Any]) -> Json:
    """A chunk of the modes "tasks", "checkpoints", "debug" or "events", or a part of one."""
    return {key: _reported(thread, key, value) for key, value in report.items()}


def _reported(thread: Thread, key: str, value: Any) -> Any:
    if not value:
        return plain(value)
    match key:
        case "error":
            return FAILED
        case "config" | "parent_config" | "state":
            return {"configurable": checkpoint_json(thread, value)}
        case "metadata":
            return metadata_json(thread, value)
        case "run_id" if value == thread.id:
            return thread.name
        case "payload":
            return report_json(thread, value)
        case "tasks":
            return [report_json(thread, task) for task in value]
    return plain(value)


def _task_json(served: Served, thread: Thread, task: PregelTask) -> Json:
    inner = None if served.agent else task.state  # What an agent's tools call is not for its clients.
    return {
        "id": task.id,
        "name": task.name,
        "path": plain(task.path),
        "error": task.error and FAILED,
        "interrupts": plain(task.interrupts),
        "checkpoint": checkpoint_json(thread, inner) if isinstance(inner, dict) else None,
        "state": snapshot_json(served, thread, inner) if isinstance(inner, StateSnapshot) else None,
        "result": state_json(served, task.result),
    }
