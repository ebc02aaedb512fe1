"""When a run pauses for a person between supersteps, and what they may answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from agentcore.types import Interrupt

from .._errors import ValidationError
from .._state import SwarmState, contributions_in
from .._updates import StateUpdate
from .controls import CANCEL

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


def fault_in(answer: object) -> str | None:
    """Why it is no answer to a review, if it is none."""
    if isinstance(answer, str) and answer in (RESUME, CANCEL):
        return None
    if not isinstance(answer, Mapping) or answer.keys() - {"updates", "trust_delta"}:
        return f"The run still waits. Answer with {ANSWERS}."
    try:
        StateUpdate(**answer)
    except ValidationError as error:
        return f"The run still waits: {error}"
    return None


def writes_of_edit(edit: StateUpdate, superstep: int) -> SwarmState:
    return {
        "context": {**edit.updates},
        "trust_score": edit.trust_delta,
        "edits": [{"superstep": superstep, "updates": {**edit.updates}, "trust_delta": edit.trust_delta}],
    }
