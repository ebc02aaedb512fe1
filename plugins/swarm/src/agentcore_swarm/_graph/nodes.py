"""The graph of every swarm: begin, perhaps classify and plan, then review, agents and barrier in a loop.

The team is data in the state, so all swarms have the same nodes, and any of them can go on with another's
run. A node reads only its input and its process's dependencies. Stored threads name these nodes.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, Final, TypeAlias, cast

from agentcore import Message, Model
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.config import get_config
from agentcore.errors import GraphInterrupt
from agentcore.graph import END, START, CompiledStateGraph, Send, StateGraph
from agentcore.runtime import Runtime
from agentcore.types import interrupt

from .._agent import Agent
from .._checks import check_count, check_objective
from .._config import AgentConfig, config_from
from .._dependencies.process import Dependencies, member_of
from .._dependencies.requirements import REQUIREMENTS_KEY, Requirements, merged
from .._errors import ValidationError
from .._events import emit_event
from .._middleware import call_and_await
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
from .declared_turn import run_declared_turn
from .expiry import has_expired, note_pause
from .review import ANSWERS, RESUME, problem_with, reasons_to_pause, threshold_in, writes_of_edit
from .subclass_turn import run_subclass_turn
from .topology import Topology

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]

REVIEW: Final = "review"
AGENT: Final = "agent"

_SHOWN_TO_AGENTS = ("objective", "superstep", "trust_score", "context", "messages", "given")


def build_graph(
    dependencies: Dependencies, saver: BaseCheckpointSaver, defaults: RunInput
) -> StateGraph[Any, Any, Any, Any]:
    """Build the graph, to be compiled. `defaults` fills in what a run's input leaves out."""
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
    """Send a task to each active agent, or end a run that has its outcome."""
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
    """The graph's nodes. Each public method is one, under the name that stored threads know it by."""

    dependencies: Dependencies
    saver: BaseCheckpointSaver
    defaults: RunInput

    async def begin(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        """Check the input, and write the run's first state."""
        if "superstep" in state:
            raise ValidationError(f"The thread {run_id_in(runtime)!r} has had its run. Use another id.")
        arguments = {key: value for key, value in state.items() if key in RunInput.__annotations__}
        input = cast(RunInput, {**self.defaults, **arguments})
        check_input(input)
        emit_event(runtime, "started", objective=input["objective"])
        required = self.dependencies.for_new_run(input.get("given", {}), plans=not input["team"])
        self._check_requirements(required, input["team"])
        initial: SwarmState = {
            "swarm_format": FORMAT,
            "given": required,
            "messages": [Message("user", input["objective"])],
            "trust_score": 1.0,
            "superstep": 0,
            "active": Topology(input["team"], input["edges"]).first(),
            "waiting": [],
            "halted": [],
        }
        defaulted = {key: value for key, value in input.items() if key not in state}
        return cast(SwarmState, {**defaulted, **initial})

    async def classify(self, state: SwarmState) -> SwarmState:
        """Have a model judge the objective's kind and difficulty."""
        from .architect import classify  # It imports pydantic.

        classification, usage = await classify(state["objective"], self._planning_models(state))
        return {"classification": classification, "usage": usage}

    async def plan(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        """Have a model plan the team."""
        from .architect import plan

        find_model = self._planning_models(state)
        classification = state["classification"]
        agents, edges, usage = await plan(
            state["objective"], classification, state["max_supersteps"], self.dependencies.tools, find_model
        )
        roles = {agent.id: agent.persona.role for agent in agents}
        emit_event(runtime, "planned", **classification, agents=roles, edges=edges)
        team = {agent.id: member_of(agent) for agent in agents}
        return {"team": team, "edges": edges, "active": Topology(team, edges).first(), "usage": usage}

    async def review(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        """Between supersteps, obey a request, ask a person if need be, and end the run or let it go on."""
        if state.get("outcome"):
            return {}
        requests = ControlRequests(self.saver, run_id_in(runtime))
        request = await _read_request(requests, runtime)
        if request == CANCEL:
            return {"outcome": RunStatus.CANCELLED.value}
        reasons = reasons_to_pause(state)
        if request == PAUSE:
            reasons.insert(0, "A pause was requested.")
        writes = await _ask_person(state, " ".join(reasons), requests, runtime) if reasons else {}
        if "outcome" in writes:
            return writes
        if not state["active"]:
            writes["outcome"] = RunStatus.COMPLETED.value
        elif state["superstep"] >= state["max_supersteps"]:
            writes["outcome"] = RunStatus.EXHAUSTED.value
        else:
            self._check_requirements(state["given"], state["team"])
            snapshot = _with_changes(
                snapshot_of(state, runtime), writes.get("context", {}), writes.get("trust_score", 0)
            )
            for middleware in self.dependencies.around_supersteps:
                await call_and_await(middleware.before_superstep, snapshot)
        return writes

    async def agent(self, task: dict[str, Any], runtime: Runtime[Any]) -> SwarmState:
        """Run one agent's turn, unless it has been paused for too long.

        `task` is what `_dispatch` sends: the `member`, the ids `upstream` of it, and the shared state.
        """
        if await has_expired(self.saver, runtime):
            return {"outcome": RunStatus.TIMED_OUT.value}
        try:
            return await self._take_turn(task, runtime)
        except GraphInterrupt:
            note_pause(runtime)
            raise

    async def barrier(self, state: SwarmState, runtime: Runtime[Any]) -> SwarmState:
        """End a superstep: add up the trust, run the middleware, and work out who runs next.

        Trust changes by the superstep's sum, so the order of the agents has no say in the clamping.
        """
        if state.get("outcome"):
            return {}
        self._check_requirements(state["given"])
        turns = [each for each in contributions_in(state) if each.superstep == state["superstep"]]
        before = replace(snapshot_of(state, runtime), superstep=state["superstep"] + 1)
        updates, trust_delta = await self._after_superstep(before, sum(turn.trust_delta for turn in turns))
        snapshot = _with_changes(before, updates, trust_delta)

        halted = state["halted"] + [turn.agent_id for turn in turns if turn.halt]
        for id, member in state["team"].items():
            agent = None if id in halted else self.dependencies.subclass_for(id, member)
            if agent and agent.bind(clock=runtime.now).is_complete(snapshot):
                halted.append(id)
        ran = state["active"]
        active, waiting = Topology(state["team"], state["edges"]).advance(ran, state["waiting"], halted)
        emit_event(
            runtime, "superstep", superstep=state["superstep"], agents=ran, trust_score=snapshot.trust_score
        )
        return {
            "superstep": snapshot.superstep,
            "trust_score": trust_delta,
            "context": updates,
            "active": active,
            "waiting": waiting,
            "halted": halted,
        }

    async def _take_turn(self, task: dict[str, Any], runtime: Runtime[Any]) -> SwarmState:
        """Run the agent's own `think` if it has one, or else a declared agent's reasoning."""
        dependencies = self.dependencies
        config = config_from(task["member"]["config"])
        snapshot = snapshot_of(task, runtime)
        tools = dependencies.tools_for(config)
        find_model = partial(dependencies.routing.model_for, config, self._check_requirements(task["given"]))
        agent = dependencies.subclass_for(config.id, task["member"])
        emit_event(runtime, "agent_started", agent_id=config.id, superstep=snapshot.superstep)
        if agent and type(agent).think is not Agent.think:
            update, turn = await run_subclass_turn(agent, snapshot, find_model, tools, runtime)
        else:
            update, turn = await run_declared_turn(
                config, snapshot, task["upstream"], find_model(), tools, dependencies.around_reasoning
            )
        emit_event(
            runtime, "agent_finished", agent_id=config.id, superstep=turn.superstep, content=update.content
        )
        return {**writes_of(update, turn), "usage": turn.usage}

    async def _after_superstep(self, before: AgentState, trust_delta: float) -> tuple[dict[str, Any], float]:
        """Run each middleware's hook. Return their updates, and `trust_delta` with theirs added."""
        updates: dict[str, Any] = {}
        for middleware in self.dependencies.around_supersteps:
            update = await call_and_await(
                middleware.after_superstep, _with_changes(before, updates, trust_delta)
            )
            if update is None:
                continue
            if not isinstance(update, StateUpdate) or update.content or update.halt:
                raise ValidationError(
                    f"{type(middleware).__name__}.after_superstep must return None, "
                    "or a StateUpdate with only updates and trust_delta."
                )
            updates.update(update.updates)
            trust_delta += update.trust_delta
        return updates, trust_delta

    def _planning_models(self, state: SwarmState) -> Callable[[AgentConfig], Model]:
        """Return the function that finds the model of the classifier or the architect."""
        return partial(
            self.dependencies.routing.model_for, required=self._check_requirements(state["given"], {})
        )

    def _check_requirements(
        self, stored: Requirements, team: Mapping[str, Member] | None = None
    ) -> Requirements:
        """Return the run's requirements with the resumer's, and raise if this process cannot meet them.

        Each node checks, since each may run on another worker.
        """
        required = merged(stored, get_config()["configurable"].get(REQUIREMENTS_KEY, {}))
        self.dependencies.check(required, team)
        return required


async def _read_request(requests: ControlRequests, runtime: Runtime[Any]) -> str | None:
    """Read whether a pause or a cancel is asked for, as an effect, so that a replay finds the same."""
    return await runtime.aeffect("requests", partial(asyncio.to_thread, requests.read), safe_to_repeat=True)


async def _ask_person(
    state: SwarmState, reason: str, requests: ControlRequests, runtime: Runtime[Any]
) -> SwarmState:
    """Pause for a person, and return the writes that their answer leads to."""
    deadline = runtime.now() + timedelta(seconds=state["pause_timeout_seconds"])
    question = {"swarm_pause": reason, "expires_at": deadline.isoformat(), "answers": ANSWERS}
    # The answer may have come straight to the graph, as the console's does, past the checks of `resume`.
    answer = interrupt(question)
    while problem := problem_with(answer):  # Raising would mark the thread as failed.
        answer = interrupt({**question, "refused": problem})
    edit = None if answer in (RESUME, CANCEL) else StateUpdate(**answer)
    if runtime.now() > deadline:
        return {"outcome": RunStatus.TIMED_OUT.value}
    lift_pause = partial(asyncio.to_thread, requests.withdraw, PAUSE)
    await runtime.aeffect("lift the pause", lift_pause, safe_to_repeat=True)
    request = await _read_request(requests, runtime)
    if CANCEL in (answer, request):
        return {"outcome": RunStatus.CANCELLED.value}

    # Going on accepts a low score, so that the same score does not pause the run again.
    score = fold_trust(state["trust_score"], edit.trust_delta if edit else 0)
    threshold = threshold_in(state)
    writes: SwarmState = {}
    if score < threshold:
        writes["accepted"] = {"trust_score": score, "threshold": threshold}
    elif state.get("accepted"):
        writes["accepted"] = None
    if edit:
        writes |= writes_of_edit(edit, state["superstep"])
    return writes


def _with_changes(snapshot: AgentState, updates: dict[str, Any], trust_delta: float) -> AgentState:
    """Return the snapshot as it will be once these changes have gone through the reducers."""
    score = fold_trust(snapshot.trust_score, trust_delta)
    return replace(snapshot, context={**snapshot.context, **updates}, trust_score=score)
