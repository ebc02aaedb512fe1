"""An agent on its own: its arguments, its clock, its snapshot and its node."""

import dataclasses
import subprocess
import sys
from datetime import datetime, timezone

import pytest

from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore_swarm import (
    Agent,
    AgentConfig,
    AgentPersona,
    AgentState,
    ConfigurationError,
    FakeClock,
    Settings,
    StateUpdate,
    ValidationError,
)

STATE = AgentState(objective="Count these four words", context={"seen": {"words": ["a"]}})


class WordCountAgent(Agent):
    async def think(self, state: AgentState) -> StateUpdate:
        words = len(state.objective.split())
        return StateUpdate(updates={"words": words, "year": self.clock.now().year}, halt=True)


def test_an_agent_has_its_arguments_as_an_immutable_config():
    agent = Agent(id="lead", role="review-lead", model="gpt-4o", tools=("search",), goal="Decide")
    assert (agent.id, agent.config.persona.role) == ("lead", "review-lead")
    assert agent.persona == AgentPersona(role="review-lead", goal="Decide", backstory="")
    assert agent.config == AgentConfig(
        id="lead",
        persona=agent.persona,
        model="gpt-4o",
        tools=("search",),
        max_react_steps=3,
        hitl_threshold=None,
        timeout_seconds=120.0,
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        agent.config.model = "other"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("id", id) for id in ("", "Lead", "-a", "a b", "a\n", "a" * 65, 7)),
        *(("role", role) for role in ("", "  ", None)),
        ("model", ""),
        ("goal", None),
        ("backstory", 3),
        *(("tools", tools) for tools in ("search", (len,), ("",))),
        *(("max_react_steps", steps) for steps in (-1, 11, 1.5, True)),
        *(("hitl_threshold", threshold) for threshold in (-0.1, 1.1, float("nan"), "0.5")),
        *(("timeout_seconds", seconds) for seconds in (0, -1, float("inf"), None)),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValidationError, match=name):
        Agent(**{"id": "a", "role": "r", name: value})


def test_the_ends_of_each_range_are_valid():
    low = Agent("0", role="r", max_react_steps=0, hitl_threshold=0.0).config
    high = Agent("a" * 64, role="r", max_react_steps=10, hitl_threshold=1).config
    assert (low.max_react_steps, high.max_react_steps, high.hitl_threshold) == (0, 10, 1)


async def test_a_subclass_is_tested_with_a_fake_clock():
    agent, clock = WordCountAgent("count", role="counter"), FakeClock()
    with pytest.raises(ConfigurationError, match=r"bind\(clock=FakeClock\(\)\)"):
        await agent.think(STATE)
    assert agent.bind(clock=clock) is agent
    assert await agent.think(STATE) == StateUpdate(updates={"words": 4, "year": 2000}, halt=True)
    clock.advance(90)
    assert agent.clock.now() == clock.now() == datetime(2000, 1, 1, 0, 1, 30, tzinfo=timezone.utc)


def test_bind_gives_the_optional_collaborators():
    agent, model = Agent("a", role="r").bind(clock=FakeClock()), MockModel()
    with pytest.raises(ConfigurationError, match="gateway="):
        _ = agent.gateway
    assert agent.bind(clock=FakeClock(), gateway=model, tool_invoker=print).gateway is model
    assert agent.tool_invoker is print


async def test_a_declared_agent_has_no_thought_of_its_own():
    agent = Agent("a", role="r")
    assert agent.is_complete(STATE) is False
    with pytest.raises(NotImplementedError, match="override think"):
        await agent.think(STATE)


def test_no_part_of_a_snapshot_can_change():
    with pytest.raises(dataclasses.FrozenInstanceError):
        STATE.trust_score = 0
    with pytest.raises(TypeError):
        STATE.context["more"] = 1
    with pytest.raises(TypeError):
        STATE.context["seen"]["words"].append("b")
    assert StateUpdate(updates=STATE.context).updates == {"seen": {"words": ["a"]}}


@pytest.mark.parametrize(
    "fields",
    [
        {"updates": {"when": datetime.min}},
        {"updates": {1: 2}},
        {"updates": {"x": float("nan")}},
        {"updates": [1]},
        {"trust_delta": float("nan")},
        {"content": None},
        {"halt": "no"},
    ],
)
def test_a_bad_update_is_refused(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        StateUpdate(**fields)


async def test_an_agent_is_a_node_of_any_graph():
    agent = WordCountAgent("count", role="counter")
    node = agent.to_node()
    assert (node.config, node.think) == (agent.config, agent.think)
    graph = StateGraph(dict).add_node("count", node, timeout=node.config.timeout_seconds)
    state = await graph.add_edge(START, "count").compile().ainvoke({"objective": "Just three words"})
    assert state["context"]["words"] == 3


def test_settings_come_from_the_environment(monkeypatch):
    assert Settings.from_env() == Settings(runtime="local", hitl_threshold=0.5, pause_timeout_seconds=86_400)
    monkeypatch.setenv("AGENTCORE_MODEL", "local:")
    assert Settings.from_env().model == "local:"
    monkeypatch.setenv("KORCH_MODEL", " openai:small\r\n")
    monkeypatch.setenv("KORCH_RUNTIME", "temporal")
    monkeypatch.setenv("KORCH_REPOSITORY", "postgres://ann:hunter2@db/runs")
    monkeypatch.setenv("KORCH_HITL_THRESHOLD", "0.8")
    monkeypatch.setenv("KORCH_PAUSE_TIMEOUT_SECONDS", "60")
    settings = Settings.from_env()
    assert dataclasses.astuple(settings) == (
        "openai:small",
        "temporal",
        "postgres://ann:hunter2@db/runs",
        0.8,
        60,
    )
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize("text", ["high", "2", "nan"])
def test_a_bad_variable_is_named(monkeypatch, text):
    monkeypatch.setenv("KORCH_HITL_THRESHOLD", text)
    with pytest.raises(ConfigurationError, match="KORCH_HITL_THRESHOLD"):
        Settings.from_env()


@pytest.mark.processes
def test_the_plugin_imports_nothing_heavy():
    program = (
        "import sys, agentcore_swarm; print({'asyncio', 'pydantic', 'agentcore.graph'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
