"""What a run's thread stores: only plain data and the core's own types, so any process can read it.

`swarm_format` holds its version, which is 1.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Final, TypedDict

from agentcore import Message, ToolCall, Usage
from agentcore.runtime import Runtime

from ._dependencies.requirements import Requirements
from ._updates import AgentState, Contribution, StateUpdate

FORMAT: Final = 1


def fold_trust(score: float, delta: float) -> float:
    """Add a delta to the score, within 0 to 1. It rounds, or 0.7 - 0.2 would be below 0.5."""
    return round(float(min(max(score + delta, 0), 1)), 9)


def _latest(earlier: str, later: str) -> str:
    """Keep the last value. Several agents of a superstep may each write that the run has timed out."""
    return later


class Member(TypedDict):
    """One agent of the team, as a run stores it."""

    config: dict[str, Any]
    """The fields of an AgentConfig."""
    subclass: str | None
    """The name of the class, if the agent needs code that the state cannot hold."""


class RunInput(TypedDict, total=False):
    """A run's input. The graph's own values serve for the keys that are left out."""

    objective: str
    team: dict[str, Member]
    """The agents by id, in the order that they were added. Without any, the architect plans a team."""
    edges: list[list[str]]
    max_supersteps: int
    hitl_threshold: float
    pause_timeout_seconds: float
    given: Requirements


class SwarmState(RunInput, total=False):
    """The whole state of a run: its input, and what the nodes write."""

    swarm_format: int
    classification: dict[str, str]
    messages: Annotated[list[Message], operator.add]
    """The objective and then each contribution, as a conversation that the console can show and search."""
    context: Annotated[dict[str, Any], operator.or_]
    trust_score: Annotated[float, fold_trust]
    usage: Annotated[Usage, operator.add]
    edits: Annotated[list[dict[str, Any]], operator.add]
    superstep: int
    active: list[str]
    """The agents of the coming superstep, or of the one under way."""
    waiting: list[str]
    """The agents that are woken, but wait for one upstream that has yet to run."""
    halted: list[str]
    accepted: dict[str, float] | None
    """The `trust_score` and the `threshold` that a person has let pass."""
    outcome: Annotated[str, _latest]
    """A RunStatus, once the run has ended."""


def run_id_in(runtime: Runtime[Any]) -> str:
    return (runtime.execution_info and runtime.execution_info.thread_id) or ""


def snapshot_of(state: Mapping[str, Any], runtime: Runtime[Any]) -> AgentState:
    """Return the frozen view of the state that agents and middleware get."""
    return AgentState(
        objective=state.get("objective", ""),
        run_id=run_id_in(runtime),
        superstep=state.get("superstep", 0),
        trust_score=state.get("trust_score", 1.0),
        context=state.get("context", {}),
        contributions=contributions_in(state),
    )


def writes_of(update: StateUpdate, turn: Contribution) -> SwarmState:
    """Turn an agent's update into its node's writes. `turn` says whose it is, and what it used."""
    turn = replace(turn, content=update.content, trust_delta=update.trust_delta, halt=update.halt)
    notes = {
        "superstep": turn.superstep,
        "trust_delta": turn.trust_delta,
        "halt": turn.halt,
        "is_mock": turn.is_mock,
        "unknown": [{"id": call.id, "name": call.name, "args": call.args} for call in turn.unknown],
    }
    message = Message("assistant", turn.content, name=turn.agent_id, usage=turn.usage, extra={"swarm": notes})
    return {"messages": [message], "context": dict(update.updates)}


def contributions_in(state: Mapping[str, Any]) -> tuple[Contribution, ...]:
    """Read the agents' contributions back from the messages that `writes_of` made."""
    messages = (each for each in state.get("messages", ()) if isinstance(each, Message))
    return tuple(_contribution_in(each) for each in messages if "swarm" in each.extra)


def _contribution_in(message: Message) -> Contribution:
    notes = message.extra["swarm"]
    return Contribution(
        agent_id=message.name or "",
        content=message.text,
        usage=message.usage or Usage(),
        **{**notes, "unknown": tuple(ToolCall(**call) for call in notes["unknown"])},
    )
