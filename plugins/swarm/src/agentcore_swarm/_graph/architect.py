"""Classifies an objective, and plans a team for it. Both are a model's structured output."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, create_model

from agentcore import ChatAgent, Message, Model, Toolset, Usage
from agentcore.runtime import get_runtime

from .._agent import Agent
from .._config import AgentConfig

_MOST_SPECIALISTS = {"simple": 1, "moderate": 3, "complex": 5}
_MOST_STAGES = 3

_CLASSIFIER = "Classify the user's objective by its kind, and by how hard it is for a team of agents."
_ARCHITECT = """You plan a small team of agents for the user's objective, which is a {difficulty} {kind} task.
The specialists of one stage work at the same time, and each stage reads the one before it.
The lead reads all of the specialists, and writes the final answer.
Give each agent a role of a few words, and a goal of one sentence."""

FindModel = Callable[[AgentConfig], Model]


# The classifier's answer. A docstring here would be sent to the model, as part of the schema.
class _Classification(BaseModel, title="Classification"):
    kind: Literal["analysis", "research", "writing", "coding", "planning", "operations", "other"]
    difficulty: Literal["simple", "moderate", "complex"]


async def classify(objective: str, find_model: FindModel) -> tuple[dict[str, str], Usage]:
    """Ask a model for the objective's kind and difficulty. Return them, and the tokens used."""
    return await _ask("classifier", find_model, _CLASSIFIER, _Classification, objective)


async def plan(
    objective: str, classification: Mapping[str, str], supersteps: int, tools: Toolset, find_model: FindModel
) -> tuple[list[Agent], list[list[str]], Usage]:
    """Ask a model for a team. Return its agents, its edges and the tokens used.

    A plan is stages and a lead, so every plan that fits the schema can finish within `supersteps`.
    """
    prompt = _ARCHITECT.format(**classification)
    if tools:
        prompt += "\nGive an agent only the tools that it needs:"
        prompt += "".join(f"\n- {tool.name}: {tool.description}" for tool in tools)
    schema = _plan_type(
        specialists=_MOST_SPECIALISTS[classification["difficulty"]],
        stages=min(supersteps - 1, _MOST_STAGES),  # The lead needs the last superstep.
        tools=[tool.name for tool in tools],
    )
    planned, usage = await _ask("architect", find_model, prompt, schema, objective)
    team: dict[str, Agent] = {}
    stages: dict[int, list[str]] = {}
    for specialist in sorted(planned.get("specialists", ()), key=itemgetter("stage")):
        id = _add_agent(team, specialist)
        stages.setdefault(specialist["stage"], []).append(id)
    lead = _add_agent(team, planned["lead"])

    edges: list[list[str]] = []
    for earlier, later in pairwise(stages.values()):
        edges += [[source, target] for source in earlier for target in later]
    edges += [[id, lead] for id in team if id != lead]
    return list(team.values()), edges, usage


async def _ask(
    role: str, find_model: FindModel, prompt: str, schema: type[BaseModel], objective: str
) -> tuple[dict[str, Any], Usage]:
    """Get a structured answer from the model of a role.

    The call and its repairs are one effect, so a resume after an answer that never fitted asks afresh.
    """

    async def ask() -> Message:
        model = find_model(Agent(role, role=role).config)
        with ChatAgent(model, name=role, prompt=prompt, output=schema) as agent:
            reply = await agent.achat(objective, thread=role)  # A thread keeps it from being a subgraph.
        return Message("assistant", reply.value.model_dump_json(), name=role, usage=reply.usage)

    answer = await get_runtime().aeffect(role, ask, safe_to_repeat=True)
    return json.loads(answer.text), answer.usage or Usage()


def _plan_type(specialists: int, stages: int, tools: Sequence[str]) -> type[BaseModel]:
    """Build the schema of a plan that has at most this many specialists and stages, and these tools."""
    member: dict[str, Any] = {"role": (_text_type(40), ...), "goal": (_text_type(200), ...)}
    if tools:
        member["tools"] = _list_field(Literal[tuple(tools)], 0, len(tools))
    team: dict[str, Any] = {}
    if stages:
        stage: Any = Literal[tuple(range(1, stages + 1))]
        specialist = create_model("Specialist", **member, stage=(stage, ...))
        team["specialists"] = _list_field(specialist, 1, specialists)
    return create_model("Plan", **team, lead=(create_model("Lead", **member), ...))


def _list_field(item: Any, fewest: int, most: int) -> Any:
    return list[item], Field(min_length=fewest, max_length=most)


def _text_type(longest: int) -> Any:
    return Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=longest)]


def _add_agent(team: dict[str, Agent], planned: Mapping[str, Any]) -> str:
    """Add a planned agent to the team, and return its id.

    The id is made from its role, so that no plan fails over a spelling or a duplicate.
    """
    stem = re.sub(r"[^a-z0-9]+", "-", planned["role"].lower())[:40].strip("-") or "agent"
    id = stem
    number = 1
    while id in team:
        number += 1
        id = f"{stem}-{number}"
    team[id] = Agent(id, role=planned["role"], goal=planned["goal"], tools=planned.get("tools", ()))
    return id
