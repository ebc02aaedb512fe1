"""The graph of every swarm: begin, perhaps classify and plan, then review, agents and barrier in a loop.

The team is data in the state, so all swarms have the same nodes, and any of them can go on with another's
run. A node reads only its input and its process's dependencies. Stored threads name these nodes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, Final, TypeAlias

from agentcore import Message
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.config import get_config
from agentcore.errors import GraphInterrupt
from agentcore.graph import END, START, CompiledStateGraph, Send, StateGraph
from agentcore.runtime import Runtime
from agentcore.types import interrupt

from .._agent import Agent
from .._checks import check_count, check_objective
from .._config import config_from
from .._dependencies.process import Dependencies, member_of
from .._dependencies.requirements import REQUIREMENTS_KEY, Requirements, merged
from .._errors import ValidationError
from .._events import announce
from .._middleware import called
from .._results import RunStatus
from .._state import (
    FORMAT,
    Member,
    RunInput,
    SwarmState,
    contributions_in,
    fold_trust,
    run_id_in,
    snapshot_of,
    writes_of,
)
from .._updates import AgentState, StateUpdate
from .controls import CANCEL, PAUSE, ControlRequests
from .declared_turn import reason
from .expiry import has_expired, note_pause
from .review import ANSWERS, RESUME, fault_in, reasons_to_pause, threshold_in, writes_of_edit
from .subclass_turn import think
from .topology import Topology

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]

REVIEW: Final = "review"
AGENT: Final = "agent"

_SHOWN_TO_AGENTS = ("objective", "superstep", "trust_score", "context", "messages", "given")


def build(
    dependencies: Dependencies, saver: BaseCheckpointSaver, defaults: RunInput
) -> StateGraph[Any, Any, Any, Any]:
    nodes = _Nodes(dependencies, saver, defaults)
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(SwarmState)
    for node in (nodes.begin, nodes.classify, nodes.plan, nodes.review, nodes.agent, nodes.barrier):
        builder.add_node(node.__name__, node)
    return (
        builder.add_edge(START, "begin")
        .add_conditional_edges("begin", _has_team, {True: REVIEW, False: "classify"})
        .add_edge("classify", "plan")
        .add_edge("plan", REVIEW)
        .add_conditional_edges(REVIEW, _dispatch, [AGENT, END])
        .add_edge(AGENT, "barrier")
        .add_edge("barrier", REVIEW)
    )


def check_input(input: RunInput) -> None:
    check_objective(input.get("objective"))
    check_count("max_supersteps", input["max_supersteps"], 1, 100)


def _has_team(state: SwarmState) -> bool:
    return bool(state["team"])


def _dispatch(state: SwarmState) -> list[Send] | str:
    if state.get("outcome"):
        return END
    shared = {key: value for key, value in state.items() if key in _SHOWN_TO_AGENTS}
    topology = Topology(state["team"], state["edges"])
    return [
        Send(
            AGENT,
            {"member": state["team"][id], "upstream": sorted(topology.before(id)), **shared},
            timeout=state["team"][id]["config"]["timeout_seconds"],
        )
        for id in state["active"]
    ]


@dataclass(frozen=True, slots=True)
class _Nodes:
    dependencies: Dependencies
    saver: BaseCheckpointSaver
    defaults: RunInput

    async def begin(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        if "superstep" in state:
            raise ValidationError(f"The thread {run_id_in(runtime)!r} has had its run. Use another id.")
        input: Any = {**self.defaults, **{k: v for k, v in state.items() if k in RunInput.__annotations__}}
        check_input(input)
        announce(runtime, "started", objective=input["objective"])
        given = self.dependencies.for_new_run(input.get("given", {}), plans=not input["team"])
        self._checked(given, input["team"])
        first: SwarmState = {
            "swarm_format": FORMAT,
            "given": given,
            "messages": [Message("user", input["objective"])],
            "trust_score": 1.0,
            "superstep": 0,
            "active": Topology(input["team"], input["edges"]).first(),
            "waiting": [],
            "halted": [],
        }
        return {key: value for key, value in input.items() if key not in state} | first  # type: ignore[return-value]

    async def classify(self, state: SwarmState) -> SwarmState:
        from .architect import classify  # It imports pydantic.

        find_model = partial(self.dependencies.routing.model_for, given=self._checked(state["given"], {}))
        classification, usage = await classify(state["objective"], find_model)
        return {"classification": classification, "usage": usage}

    async def plan(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        from .architect import plan

        find_model = partial(self.dependencies.routing.model_for, given=self._checked(state["given"], {}))
        classification, tools = state["classification"], self.dependencies.tools
        agents, edges, usage = await plan(
            state["objective"], classification, state["max_supersteps"], tools, find_model
        )
        roles = {agent.id: agent.persona.role for agent in agents}
        announce(runtime, "planned", **classification, agents=roles, edges=edges)
        team = {agent.id: member_of(agent) for agent in agents}
        return {"team": team, "edges": edges, "active": Topology(team, edges).first(), "usage": usage}

    async def review(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        """Between supersteps: obeys a request, asks a person if need be, and ends the run or lets it on."""
        if state.get("outcome"):
            return {}
        requests = ControlRequests(self.saver, run_id_in(runtime))
        request = runtime.effect("requests", requests.read, safe_to_repeat=True)
        if request == CANCEL:
            return {"outcome": RunStatus.CANCELLED.value}
        reasons = ["A pause was requested."] * (request == PAUSE) + reasons_to_pause(state)
        writes = _ask(state, " ".join(reasons), requests, runtime) if reasons else {}
        if "outcome" in writes:
            return writes
        if not state["active"]:
            writes["outcome"] = RunStatus.COMPLETED.value
        elif state["superstep"] >= state["max_supersteps"]:
            writes["outcome"] = RunStatus.EXHAUSTED.value
        else:
            self._checked(state["given"], state["team"])
            snapshot = _after(
                snapshot_of(state, runtime), writes.get("context", {}), writes.get("trust_score", 0)
            )
            for each in self.dependencies.around_supersteps:
                await called(each.before_superstep, snapshot)
        return writes

    async def agent(self, order: dict[str, Any], runtime: Runtime[Any]) -> SwarmState:
        if has_expired(self.saver, runtime):
            return {"outcome": RunStatus.TIMED_OUT.value}
        try:
            return await self._take_turn(order, runtime)
        except GraphInterrupt:
            note_pause(runtime)
            raise

    async def _take_turn(self, order: dict[str, Any], runtime: Runtime[Any]) -> SwarmState:
        dependencies, config = self.dependencies, config_from(order["member"]["config"])
        snapshot, tools = snapshot_of(order, runtime), dependencies.tools_for(config)
        find_model = partial(dependencies.routing.model_for, config, self._checked(order["given"]))
        own = dependencies.subclass_for(config.id, order["member"])
        announce(runtime, "agent_started", agent_id=config.id, superstep=snapshot.superstep)
        if own and type(own).think is not Agent.think:
            update, turn = await think(own, snapshot, find_model, tools, runtime)
        else:
            update, turn = await reason(
                config, snapshot, order["upstream"], find_model(), tools, dependencies.around_reasoning
            )
        announce(
            runtime, "agent_finished", agent_id=config.id, superstep=turn.superstep, content=update.content
        )
        return {**writes_of(update, turn), "usage": turn.usage}

    async def barrier(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        """Trust changes by the superstep's sum, so the order of the agents has no say in the clamping."""
        if state.get("outcome"):
            return {}
        self._checked(state["given"])
        turns = [each for each in contributions_in(state) if each.superstep == state["superstep"]]
        before = replace(snapshot_of(state, runtime), superstep=state["superstep"] + 1)
        delta, context = sum(each.trust_delta for each in turns), dict[str, Any]()
        for each in self.dependencies.around_supersteps:
            if (update := await called(each.after_superstep, _after(before, context, delta))) is not None:
                if not isinstance(update, StateUpdate) or update.content or update.halt:
                    raise ValidationError(
                        f"{type(each).__name__}.after_superstep must return None, "
                        "or a StateUpdate with only updates and trust_delta."
                    )
                delta, context = delta + update.trust_delta, {**context, **update.updates}
        snapshot = _after(before, context, delta)
        halted = [*state["halted"], *(each.agent_id for each in turns if each.halt)]
        for id, member in state["team"].items():
            own = None if id in halted else self.dependencies.subclass_for(id, member)
            if own and own.bind(clock=runtime.now).is_complete(snapshot):
                halted.append(id)
        ran = state["active"]
        active, waiting = Topology(state["team"], state["edges"]).advance(ran, state["waiting"], halted)
        announce(
            runtime, "superstep", superstep=state["superstep"], agents=ran, trust_score=snapshot.trust_score
        )
        return {
            "superstep": snapshot.superstep,
            "trust_score": delta,
            "context": context,
            "active": active,
            "waiting": waiting,
            "halted": halted,
        }

    def _checked(self, given: Requirements, team: Mapping[str, Member] | None = None) -> Requirements:
        """What the run and this call were given. Each node asks, since each may be on another worker."""
        given = merged(given, get_config()["configurable"].get(REQUIREMENTS_KEY, {}))
        self.dependencies.check(given, team)
        return given


def _ask(state: SwarmState, reason: str, requests: ControlRequests, runtime: Runtime[Any]) -> SwarmState:
    """Pause for a person, and give what their answer writes."""
    deadline = runtime.now() + timedelta(seconds=state["pause_timeout_seconds"])
    question = {"swarm_pause": reason, "expires_at": deadline.isoformat(), "answers": ANSWERS}
    # The answer may have come straight to the graph, as the console's does, past the checks of `resume`.
    answer = interrupt(question)
    while fault := fault_in(answer):  # Raising would mark the thread as failed.
        answer = interrupt({**question, "refused": fault})
    edit = None if answer in (RESUME, CANCEL) else StateUpdate(**answer)
    if runtime.now() > deadline:
        return {"outcome": RunStatus.TIMED_OUT.value}
    runtime.effect("lift the pause", partial(requests.withdraw, PAUSE), safe_to_repeat=True)
    if CANCEL in (answer, runtime.effect("requests", requests.read, safe_to_repeat=True)):
        return {"outcome": RunStatus.CANCELLED.value}
    score, threshold = fold_trust(state["trust_score"], edit.trust_delta if edit else 0), threshold_in(state)
    writes: SwarmState = {}
    if score < threshold or state.get("accepted"):
        writes["accepted"] = {"trust_score": score, "threshold": threshold} if score < threshold else None
    return writes | writes_of_edit(edit, state["superstep"]) if edit else writes


def _after(snapshot: AgentState, updates: dict[str, Any], trust_delta: float) -> AgentState:
    """As the reducers will leave it."""
    score = fold_trust(snapshot.trust_score, trust_delta)
    return replace(snapshot, context={**snapshot.context, **updates}, trust_score=score)
