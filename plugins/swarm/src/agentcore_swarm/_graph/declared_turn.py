"""A declared agent's turn: a ChatAgent, as a subgraph, on the objective and what the others have said."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace

from agentcore import (
    Budget,
    ChatAgent,
    Message,
    Middleware,
    Model,
    ModelStep,
    Toolset,
    TurnInfo,
)
from agentcore.chat_state import unknown_calls

from .._config import AgentConfig
from .._dependencies.offline import is_mock
from .._updates import AgentState, Contribution, StateUpdate

_TRUST_PER_FAULT = -0.1
"""A fault is a tool call that fails, or an answer that is empty or cut off."""


async def run_declared_turn(
    config: AgentConfig,
    snapshot: AgentState,
    upstream: Collection[str],
    model: Model,
    tools: Toolset,
    middleware: Sequence[Middleware],
) -> tuple[StateUpdate, Contribution]:
    """Run a declared agent's turn. Return its update, and the record of what the turn used."""
    rounds = config.max_react_steps
    agent: ChatAgent[str] = ChatAgent(
        model,
        name=config.id,
        prompt=_system_prompt(config),
        tools=tools,
        budget=Budget(steps=rounds + 1, repairs=rounds),
        middleware=[*middleware, _AnswerAfter(rounds)],
    )
    with agent:  # Through its graph, so that its questions pause the run.
        briefing = Message("user", _briefing(config.id, snapshot, upstream))
        state = await agent.graph.ainvoke({"messages": [briefing]})
    messages = state["messages"]
    answer = messages[-1]
    faults = sum(message.status == "error" for message in messages)
    if answer.status == "incomplete" or not answer.text.strip():
        faults += 1
    trust_delta = round(faults * _TRUST_PER_FAULT, 9) if faults else 0.0
    turn = Contribution(
        agent_id=config.id,
        superstep=snapshot.superstep,
        usage=state["agent_spent"]["usage"],
        is_mock=is_mock(model),
        unknown=tuple(call for call, _ in unknown_calls(messages)),
    )
    return StateUpdate(content=answer.text, trust_delta=trust_delta), turn


class _AnswerAfter(Middleware):
    """Makes the model answer once its rounds of tool calls are spent. A budget alone would raise."""

    def __init__(self, rounds: int) -> None:
        self._rounds = rounds

    async def around_step(
        self, step: ModelStep, proceed: Callable[[ModelStep], Awaitable[Message]], turn: TurnInfo
    ) -> Message:
        if step.number <= self._rounds:
            return await proceed(step)
        if step.request.tools:
            step = replace(step, request=replace(step.request, tool_choice="none"))
        return replace(await proceed(step), tool_calls=())


def _system_prompt(config: AgentConfig) -> str:
    persona = config.persona
    lines = [
        f"You are the {persona.role} of a team. Do your part of its objective, and answer with the result."
    ]
    if persona.goal:
        lines.append(f"Your goal: {persona.goal}")
    if persona.backstory:
        lines.append(f"Your background: {persona.backstory}")
    return "\n".join(lines)


def _briefing(id: str, snapshot: AgentState, upstream: Collection[str]) -> str:
    """Write the message that an agent answers: the objective, the context, and what others have said.

    It has only each speaker's latest words, so that a long cycle does not grow the prompt.
    """
    parts = [f"Objective: {snapshot.objective}"]
    if snapshot.context:
        parts.append(f"Shared context: {json.dumps(snapshot.context, ensure_ascii=False)}")
    latest = {each.agent_id: each.content for each in snapshot.contributions if each.content}
    if id in latest:
        parts.append(f"Your last answer:\n{latest.pop(id)}")
    parts += (f"From {speaker}:\n{said}" for speaker, said in latest.items() if speaker in upstream)
    return "\n\n".join(parts)
