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
from ._graph.review import review_in
from ._graph.topology import Topology
from ._reasons import why_it_failed, why_it_waits
from ._state import contributions_in
from ._updates import Contribution


class RunStatus(str, Enum):
    """Where a run stands. The first four are final.

    On workers, Temporal's own `pause` leaves a run PAUSED, and its `cancel` STOPPED. A run that has lost both
    its caller and its workflow is STOPPED for a `Korch` or `Swarm` on that runtime. Any other sees it as
    RUNNING until the repository's `reclaim_thread`.
    """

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


FINAL_STATUSES = (RunStatus.COMPLETED, RunStatus.EXHAUSTED, RunStatus.CANCELLED, RunStatus.TIMED_OUT)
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
    """Where a run stands, and what it has produced so far."""

    run_id: str
    """The run's id, which is also its thread's."""
    status: RunStatus
    final_answer: str
    """The team's answer. It is empty unless the run is completed or exhausted."""
    reason: str
    """Why it has that status, for people to read. Empty if it is running or completed."""
    is_mock: bool
    """Whether the mock model wrote any of the contributions."""
    trust_score: float
    supersteps: int
    usage: Usage
    """The tokens that the planning and the finished turns have used."""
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
    """Build a run's result from its thread's entry and its latest state."""
    state = snapshot.values
    status = RunStatus(state.get("outcome") or _STATUS_OF_THREAD.get(thread.status, RunStatus.STOPPED))
    questions = snapshot.interrupts if status not in (*FINAL_STATUSES, RunStatus.RUNNING) else ()
    has_failed_task = any(task.error and not task.interrupts for task in snapshot.tasks)
    if questions and not has_failed_task:
        status = RunStatus.PAUSED  # Even if the thread counts as failed, because an answer was refused.
    if status is RunStatus.FAILED:
        reason = why_it_failed(snapshot, error)
    elif status is RunStatus.PAUSED:
        reason = why_it_waits(questions)
    else:
        reason = _REASONS.get(status, "")
    contributions = contributions_in(state)
    team = state.get("team", {})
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
    """Join the latest answers of the agents that lead to no other, or else take the last one given."""
    spoken = [each for each in contributions if each.content]
    latest = {each.agent_id: each.content for each in spoken}
    answers = [latest[id] for id in topology.last() if id in latest]
    if answers:
        return "\n\n".join(answers)
    return spoken[-1].content if spoken else ""


def _deadline(thread: ThreadInfo, snapshot: StateSnapshot) -> datetime | None:
    """Return when a pause times out. A review states that; any other pause was the thread's last change."""
    if review := review_in(snapshot.interrupts):
        return datetime.fromisoformat(review.value["expires_at"])
    paused_at = datetime.fromtimestamp(thread.microseconds / 1e6, timezone.utc)
    seconds = snapshot.values.get("pause_timeout_seconds")  # It is missing before the first step.
    return paused_at + timedelta(seconds=seconds) if seconds else None
