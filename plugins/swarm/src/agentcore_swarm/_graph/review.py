"""When a run pauses for a person between supersteps, and what they may answer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Final

from agentcore.types import Interrupt

from .._errors import ValidationError
from .._state import SwarmState, contributions_in
from .._updates import StateUpdate
from .controls import CANCEL

RESUME: Final = "resume"
ANSWERS: Final = 'resume, cancel, or {"updates": {...}, "trust_delta": 0.2}'
"""The answers that a review takes. Its question lists them, for whoever meets it in the console."""


def is_review(question: Interrupt) -> bool:
    """Return whether a question is the swarm's own pause between supersteps, and not an agent's."""
    return isinstance(question.value, Mapping) and "swarm_pause" in question.value


def review_in(questions: Iterable[Interrupt]) -> Interrupt | None:
    """Return the review among a run's open questions, if there is one."""
    return next(filter(is_review, questions), None)


def threshold_in(state: SwarmState) -> float:
    """Return the highest trust threshold of the swarm, the agents that just ran, and those that run next."""
    ran = (each.agent_id for each in contributions_in(state) if each.superstep == state["superstep"] - 1)
    own = (state["team"][id]["config"]["hitl_threshold"] or 0.0 for id in (*ran, *state["active"]))
    return max([state["hitl_threshold"], *own])


def reasons_to_pause(state: SwarmState) -> list[str]:
    """List why a person should look now: calls whose outcome is unknown, and too little trust."""
    reasons = [
        f"The call of {each.agent_id} to {call.name} may or may not have taken effect."
        for each in contributions_in(state)
        if each.superstep == state["superstep"] - 1
        for call in each.unknown
    ]
    score = state["trust_score"]
    threshold = threshold_in(state)
    accepted = state.get("accepted")
    is_accepted = accepted and score >= accepted["trust_score"] and threshold <= accepted["threshold"]
    if score < threshold and not is_accepted:
        reasons.append(f"The trust score is {score:g}, below the threshold of {threshold:g}.")
    return reasons


def problem_with(answer: object) -> str | None:
    """Say why a review cannot take this answer, or return None if it can."""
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
    """Return the writes that apply a person's edit, and that add it to the run's list of edits."""
    return {
        "context": dict(edit.updates),
        "trust_score": edit.trust_delta,
        "edits": [{"superstep": superstep, "updates": dict(edit.updates), "trust_delta": edit.trust_delta}],
    }
