"""Reads the steps that a page's address names."""

from __future__ import annotations

from agentcore import AgentCoreError
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.checkpoint.steps import RecordedStep, StepPage
from agentcore_console._web.views import Visit

_PLACE_KEYS = ("before", "after", "at", "branch")


def place_in(visit: Visit) -> dict[str, str]:
    """Return the part of an address that says where in its thread a page is."""
    return {key: visit.query[key] for key in _PLACE_KEYS if visit.query.get(key)}


def steps_at(saver: BaseCheckpointSaver, visit: Visit, limit: int) -> StepPage:
    try:
        return saver.read_steps(visit.query.get("id", ""), limit=limit, **place_in(visit))
    except ValueError:
        raise AgentCoreError("The address names no step of this thread. Open the thread again.") from None


def step_at(saver: BaseCheckpointSaver, visit: Visit) -> RecordedStep:
    steps = steps_at(saver, visit, 1).steps
    if not steps:
        raise AgentCoreError("The thread has no such step. It may have been pruned.")
    return steps[0]
