"""Where a run stands, read from its thread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from enum import Enum
from typing import Any

from agentcore import Approval, Usage
from agentcore.chat_state import split_interrupts
from agentcore.checkpoint.base import ThreadInfo
from agentcore.types import Interrupt, StateSnapshot

from ._config import AgentConfig, config_from
from ._graph.review import is_review
from ._graph.topology import Topology
from ._reasons import why_it_failed, why_it_waits
from ._state import contributions_in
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
    """Its process died, its caller left, or its runtime cancelled the job."""

    def __str__(self) -> str:
        return self.value


FINAL = (RunStatus.COMPLETED, RunStatus.EXHAUSTED, RunStatus.CANCELLED, RunStatus.TIMED_OUT)
_STATUS_OF_THREAD = {
    "running": RunStatus.RUNNING,
    "dispatched": RunStatus.RUNNING,
    "paused": RunStatus.PAUSED,
    "failed": RunStatus.FAILED,
}
_REASONS = {
    RunStatus.EXHAUSTED: "It met max_supersteps with work left.",
    RunStatus.CANCELLED: "A cancel was requested.",
    RunStatus.TIMED_OUT: "Nobody resumed it before its pause expired.",
    RunStatus.STOPPED: "Its process or its caller left, or its runtime cancelled or lost the job.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class RunResult:
    """A run as far as it has come."""

    run_id: str
    """Also the id of its thread."""
    status: RunStatus
    final_answer: str
    """Empty, unless the run is completed or exhausted."""
    reason: str
    """Why it has that status, for people to read. Empty if it is running or completed."""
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
    """What failed or stopped the run, if it did so in this call."""


def result_of(thread: ThreadInfo, snapshot: StateSnapshot, error: Exception | None) -> RunResult:
    state = snapshot.values
    status = RunStatus(state.get("outcome") or _STATUS_OF_THREAD.get(thread.status, RunStatus.STOPPED))
    questions = snapshot.interrupts if status not in (*FINAL, RunStatus.RUNNING) else ()
    if questions and not any(task.error and not task.interrupts for task in snapshot.tasks):
        status = RunStatus.PAUSED  # Also after an answer that was refused.
    if status is RunStatus.FAILED:
        reason = why_it_failed(snapshot, error)
    else:
        reason = why_it_waits(questions) if status is RunStatus.PAUSED else _REASONS.get(status, "")
    contributions, team = contributions_in(state), state.get("team", {})
    has_answer = status in (RunStatus.COMPLETED, RunStatus.EXHAUSTED)
    pending, interrupts = split_interrupts(questions, thread.id)
    return RunResult(
        run_id=thread.id,
        status=status,
        final_answer=_final_answer(Topology(team, state["edges"]), contributions) if has_answer else "",
        reason=reason,
        is_mock=any(each.is_mock for each in contributions),
        trust_score=state["trust_score"] if "superstep" in state else 1.0,
        supersteps=state.get("superstep", 0),
        usage=state.get("usage", Usage()),
        objective=state.get("objective", ""),
        agents=tuple(config_from(member["config"]) for member in team.values()),
        contributions=contributions,
        context=state.get("context", {}),
        pending=pending,
        interrupts=interrupts,
        expires_at=_deadline(thread, snapshot) if status is RunStatus.PAUSED else None,
        error=error,
    )


def _final_answer(topology: Topology, contributions: tuple[Contribution, ...]) -> str:
    """The latest words of each agent that leads to no other, or else the last that anyone said."""
    spoken = [each for each in contributions if each.content]
    latest = {each.agent_id: each.content for each in spoken}
    answers = [latest[id] for id in topology.last() if id in latest]
    return "\n\n".join(answers or [each.content for each in spoken[-1:]])


def _deadline(thread: ThreadInfo, snapshot: StateSnapshot) -> datetime | None:
    """Any pause but a review's states none, and was the thread's last change."""
    for question in filter(is_review, snapshot.interrupts):
        return datetime.fromisoformat(question.value["expires_at"])
    paused_at = datetime.fromtimestamp(thread.microseconds / 1e6, timezone.utc)
    seconds = snapshot.values.get("pause_timeout_seconds")  # Unless it was paused before its first step.
    return paused_at + timedelta(seconds=seconds) if seconds else None
