"""When a run pauses for a person between supersteps, and what they may answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from agentcore.errors import ResumeError
from agentcore.types import Interrupt

from ._errors import ValidationError
from ._state import SwarmState, contributions_in
from ._updates import StateUpdate

RESUME: Final = "resume"
ANSWERS: Final = 'resume, cancel, or {"updates": {...}, "trust_delta": 0.2}'
"""A question says so, for whoever meets it in the console."""


def is_review(question: Interrupt) -> bool:
    return isinstance(question.value, Mapping) and "swarm_pause" in question.value


def threshold_in(state: SwarmState) -> float:
    """The highest of the swarm's, those of the agents that have just run, and those of the next."""
    ran = (each.agent_id for each in contributions_in(state) if each.superstep == state["superstep"] - 1)
    own = (state["team"][id]["config"]["hitl_threshold"] or 0.0 for id in (*ran, *state["active"]))
    return max([state["hitl_threshold"], *own])


def reasons_to_pause(state: SwarmState) -> list[str]:
    reasons = [
        f"The call of {each.agent_id} to {call.name} may or may not have taken effect."
        for each in contributions_in(state)
        if each.superstep == state["superstep"] - 1
        for call in each.unknown
    ]
    score, threshold, accepted = state["trust_score"], threshold_in(state), state.get("accepted")
    is_accepted = accepted and score >= accepted["trust_score"] and threshold <= accepted["threshold"]
    if score < threshold and not is_accepted:
        reasons.append(f"The trust score is {score:g}, below the threshold of {threshold:g}.")
    return reasons


def edit_in(answer: object) -> StateUpdate | None:
    """None for a plain resume. An answer that fits nothing leaves the question open."""
    if answer == RESUME:
        return None
    if not isinstance(answer, Mapping) or answer.keys() - {"updates", "trust_delta"}:
        raise ResumeError(f"The run still waits. Answer with {ANSWERS}.")
    try:
        fields: dict[str, Any] = {**answer}
        return StateUpdate(**fields)
    except ValidationError as error:
        raise ResumeError(f"The run still waits: {error}") from None
