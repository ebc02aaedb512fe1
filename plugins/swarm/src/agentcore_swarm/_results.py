"""Where a run stands, read from its thread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from enum import Enum
from typing import Any

from agentcore import Approval, Usage
from agentcore.checkpoint.base import ThreadInfo
from agentcore.types import Interrupt, StateSnapshot, UnknownEffect

from ._config import AgentConfig, config_from
from ._review import is_review
from ._state import contributions_in
from ._topology import Topology
from ._updates import Contribution


class RunStatus(str, Enum):
    """Where a run stands. The first four are final."""

    COMPLETED = "completed"
    EXHAUSTED = "exhausted"
    """It met `max_supersteps` with work left."""
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    """It was paused for too long."""
    RUNNING = "running"
    PAUSED = "paused"
    FAILED = "failed"
    STOPPED = "stopped"
    """Its process died, or its caller left."""

    def __str__(self) -> str:
        return self.value


FINAL = (RunStatus.COMPLETED, RunStatus.EXHAUSTED, RunStatus.CANCELLED, RunStatus.TIMED_OUT)
_STATUS_OF_THREAD = {
    "running": RunStatus.RUNNING,
    "dispatched": RunStatus.RUNNING,
    "failed": RunStatus.FAILED,
}
"""A thread that is paused without a question, as by its runtime, counts as stopped."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunResult:
    """A run as far as it has come."""

    run_id: str
    """Also the id of its thread."""
    status: RunStatus
    final_answer: str
    """Empty, unless the run is completed or exhausted."""
    reason: str
    """Why it is paused, or has failed."""
    is_mock: bool
    """Whether the mock model wrote any of the contributions."""
    trust_score: float
    supersteps: int
    usage: Usage
    """Of the planning and of every finished turn."""
    objective: str = field(repr=False)
    agents: tuple[AgentConfig, ...] = field(repr=False)
    contributions: tuple[Contribution, ...] = field(repr=False)
    context: Mapping[str, Any] = field(repr=False)
    pending: tuple[Approval, ...] = field(repr=False)
    """The tool calls that wait for approval."""
    interrupts: tuple[Interrupt, ...] = field(repr=False)
    """The other open questions, such as an `UnknownEffect`."""
    expires_at: datetime | None = field(repr=False)
    """When a paused run times out."""
    error: Exception | None = field(default=None, repr=False, compare=False)
    """What failed the run, if it did so in this call."""


def result_of(thread: ThreadInfo, snapshot: StateSnapshot) -> RunResult:
    state = snapshot.values
    status = RunStatus(state.get("outcome") or _STATUS_OF_THREAD.get(thread.status, RunStatus.STOPPED))
    questions = snapshot.interrupts if status not in (*FINAL, RunStatus.RUNNING) else ()
    if questions and not any(task.error and not task.interrupts for task in snapshot.tasks):
        status = RunStatus.PAUSED  # Also after an answer that was refused.
    contributions, team = contributions_in(state), state.get("team", {})
    has_answer = status in (RunStatus.COMPLETED, RunStatus.EXHAUSTED)
    return RunResult(
        run_id=thread.id,
        status=status,
        final_answer=_final_answer(Topology(team, state["edges"]), contributions) if has_answer else "",
        reason=_failure(snapshot) if status is RunStatus.FAILED else " ".join(map(_describe, questions)),
        is_mock=any(each.is_mock for each in contributions),
        trust_score=state["trust_score"] if "superstep" in state else 1.0,
        supersteps=state.get("superstep", 0),
        usage=state.get("usage", Usage()),
        objective=state.get("objective", ""),
        agents=tuple(config_from(member["config"]) for member in team.values()),
        contributions=contributions,
        context=state.get("context", {}),
        pending=tuple(
            replace(each.value, id=each.id, thread=thread.id)
            for each in questions
            if isinstance(each.value, Approval)
        ),
        interrupts=tuple(each for each in questions if not isinstance(each.value, Approval)),
        expires_at=_deadline(thread, snapshot) if status is RunStatus.PAUSED else None,
    )


def _final_answer(topology: Topology, contributions: tuple[Contribution, ...]) -> str:
    """The latest words of each agent that leads to no other, or else the last that anyone said."""
    spoken = [each for each in contributions if each.content]
    latest = {each.agent_id: each.content for each in spoken}
    answers = [latest[id] for id in topology.last() if id in latest]
    return "\n\n".join(answers or [each.content for each in spoken[-1:]])


def _deadline(thread: ThreadInfo, snapshot: StateSnapshot) -> datetime:
    """A question from inside an agent states none, and was the thread's last change."""
    for question in filter(is_review, snapshot.interrupts):
        return datetime.fromisoformat(question.value["expires_at"])
    paused_at = datetime.fromtimestamp(thread.microseconds / 1e6, timezone.utc)
    return paused_at + timedelta(seconds=snapshot.values["pause_timeout_seconds"])


def _describe(question: Interrupt) -> str:
    value = question.value
    if isinstance(value, Approval):
        return f"A call to {value.name} waits for approval."
    if isinstance(value, UnknownEffect):
        return f"The effect {value.key!r} was cut off, and may or may not have happened."
    return str(value["swarm_pause"]) if is_review(question) else f"An agent asks: {value}"


def _failure(snapshot: StateSnapshot) -> str:
    """The tasks of a superstep are in the order of its agents."""
    active = iter(snapshot.values.get("active", ()))
    named = ((next(active, None) if task.name == "agent" else None, task) for task in snapshot.tasks)
    return " ".join(f"{id or task.name} failed: {task.error}" for id, task in named if task.error)
