"""Running a declared team: supersteps, reasoning, models, middleware and events."""

import asyncio
import random
import sqlite3
import subprocess
import sys

import pytest

import agentcore
from agentcore import Registry, ToolCall, ToolError, UnavailableError, Usage
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import GraphRecursionError, NodeTimeoutError
from agentcore.testing import MockModel, MockServer
from agentcore_swarm import (
    Agent,
    BaseRouter,
    ConfigurationError,
    ConnectorRegistry,
    GraphRepository,
    IModelGateway,
    Korch,
    Middleware,
    MissingExtraError,
    RunStatus,
    Settings,
    StateUpdate,
    Swarm,
    ValidationError,
)

OBJECTIVE = "Review this PR for security and performance"


def team(*agents, edges=(), **collaborators):
    swarm = Swarm(OBJECTIVE, **collaborators).edges(edges)
    for agent in agents:
        swarm.add(Agent(agent, role=agent) if isinstance(agent, str) else agent)
    return swarm


def turns(result):
    return [(each.superstep, each.agent_id) for each in result.contributions]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_a_swarm_is_built_by_chaining_and_runs_offline():
    swarm = (
        Swarm(objective="Review this PR for security and performance")
        .add(Agent(id="security", role="security-reviewer", model="gpt-4o"))
        .add(Agent(id="lead", role="review-lead"))
        .edges([("security", "lead")])
    )
    assert swarm.size == 2
    result = swarm.run()
    assert (result.status, result.is_mock, result.supersteps) == (RunStatus.COMPLETED, True, 2)
    assert "mock answer of the review-lead" in result.final_answer
    assert swarm.result(result.run_id) == result


def test_one_agent_is_a_swarm():
    swarm = Swarm(objective="Summarize the design").add(Agent(id="lead", role="lead"))
    assert turns(swarm.run(max_supersteps=5)) == [(0, "lead")]


@pytest.mark.parametrize(
    ("attempt", "problem"),
    [
        (lambda: team("a", "a"), "has an agent 'a' already"),
        (lambda: team().run(), "no agents"),
        (lambda: team("a", edges=[("a", "b")]).run(), "unknown agent 'b'"),
        (lambda: team("a", edges=("a", "b")), "list of pairs"),
        (lambda: team(3), "takes an Agent"),
        (lambda: Swarm("Too short").add(Agent("a", role="r")).run(), "at least 10"),
        (lambda: Korch().run("Too short"), "at least 10"),
        (lambda: Korch().run(OBJECTIVE, max_supersteps=0), "1 to 100"),
        (lambda: team("a").run(max_supersteps=101), "1 to 100"),
        (lambda: team("a").run(run_id=""), "run_id"),
        (lambda: Korch().on("super_step", print), "The events are"),
        (lambda: Korch().result("nothing"), "no run 'nothing'"),
    ],
)
def test_bad_input_is_refused(attempt, problem):
    with pytest.raises(ValidationError, match=problem):
        attempt()


@pytest.mark.parametrize(
    ("collaborators", "problem"),
    [
        ({}, "no connectors"),
        ({"connectors": [add]}, "offer only add"),
        ({"connectors": ["sqlit:x"]}, "Did you mean 'sqlite'"),
        ({"middleware": [print]}, "middleware is a list"),
        ({"model_gateway": 3}, "A model is"),
        ({"router": "openai:x"}, "router is"),
        ({"repository": 3}, "repository is"),
    ],
)
def test_a_missing_or_wrong_collaborator_is_refused_before_the_run(collaborators, problem):
    with pytest.raises(ConfigurationError, match=problem):
        team(Agent("a", role="r", tools=("search",)), **collaborators).run()


@pytest.mark.parametrize("control", ["pause", "resume", "edit_resume", "cancel", "run"])
def test_a_runtime_without_its_package_says_what_to_install(monkeypatch, control):
    monkeypatch.setenv("KORCH_RUNTIME", "Temporal")
    korch = Korch(
        registry=Registry(plugins=False), repository=agentcore.default_registry.checkpointers.build("memory:")
    )
    with pytest.raises(MissingExtraError, match="plugins/temporal"):
        getattr(korch, control)(OBJECTIVE)


def test_a_runtime_needs_a_repository_that_its_workers_can_open():
    with pytest.raises(ConfigurationError, match="KORCH_REPOSITORY"):
        Korch(runtime="temporal").run(OBJECTIVE)


def test_a_model_without_its_package_says_what_to_install():
    saver = agentcore.default_registry.checkpointers.build("memory:")
    with pytest.raises(MissingExtraError, match="agentcore-openai"):
        team("a", model_gateway="openai:x", registry=Registry(plugins=False), repository=saver).run()


def test_an_agent_waits_for_all_upstream_and_reads_those_that_lead_to_it():
    model = MockModel(lambda request: f"<{request.messages[0].text.split()[3]}>")
    edges = [("a", "b"), ("b", "lead"), ("c", "lead")]
    result = team("lead", "a", "b", "c", edges=edges, model_gateway=model).run()
    assert turns(result) == [(0, "a"), (0, "c"), (1, "b"), (2, "lead")]
    briefing = model.requests[-1].messages[-1].text
    assert OBJECTIVE in briefing and "<b>" in briefing and "<c>" in briefing and "<a>" not in briefing
    assert result.final_answer == "<lead>"
    assert result.usage == sum((each.usage for each in result.contributions), Usage()) != Usage()


def test_in_any_graph_without_cycles_each_agent_runs_once_after_its_sources(scripted):
    for seed in range(15):
        chance, ids = random.Random(seed), [*"abcdefg"]
        edges = [(a, b) for a in ids for b in ids if a < b and chance.random() < 0.3]
        chance.shuffle(ids)
        ran = turns(team(*map(scripted, ids), edges=edges).run())
        step = {id: superstep for superstep, id in ran}
        assert len(ran) == len(step) == 7 and all(step[a] < step[b] for a, b in edges)


def test_a_cycle_runs_until_the_bound_or_a_halt(scripted):
    edges = [("writer", "critic"), ("critic", "writer")]
    result = team(scripted("writer"), scripted("critic"), edges=edges).run(max_supersteps=3)
    assert turns(result) == [(0, "writer"), (1, "critic"), (2, "writer")]
    assert (result.status, result.final_answer) == (RunStatus.EXHAUSTED, "writer")

    agents = scripted("writer"), scripted("critic", halt=True), scripted("editor")
    result = team(*agents, edges=[*edges, ("writer", "editor")]).run()
    assert turns(result) == [(0, "writer"), (1, "critic"), (2, "writer"), (3, "editor")]
    assert (result.status, result.final_answer) == (RunStatus.COMPLETED, "editor")


def test_is_complete_halts_an_agent_that_reasons_as_declared():
    class Drafter(Agent):
        def is_complete(self, state):
            return state.contributions[-1].content == "Final."

    model = MockModel(["Draft.", "Final."])
    result = team(Drafter("a", role="r"), edges=[("a", "a")], model_gateway=model).run()
    assert (result.status, result.final_answer, result.supersteps) == (RunStatus.COMPLETED, "Final.", 2)
    assert "Your last answer:\nDraft." in model.requests[1].messages[-1].text


def test_agents_of_one_superstep_overlap_and_see_the_same_snapshot():
    class Meeting(Agent):
        async def think(self, state):
            arrived[self.id].set()
            await asyncio.gather(*(event.wait() for event in arrived.values()))
            return StateUpdate(content=self.id, updates={self.id: len(state.context), "last": self.id})

    arrived = {"a": asyncio.Event(), "b": asyncio.Event()}
    result = team(Meeting("a", role="r"), Meeting("b", role="r")).run()
    assert (result.context, result.final_answer) == ({"a": 0, "b": 0, "last": "b"}, "a\n\nb")


def test_an_agent_that_takes_too_long_fails_the_run_which_can_go_on():
    class Slow(Agent):
        async def think(self, state):
            times.append(self.clock.now())
            if len(times) == 1:
                await asyncio.Event().wait()
            return StateUpdate(content="At last.")

    times = []
    swarm = team(Slow("slow", role="r", timeout_seconds=0.5))
    result = swarm.run()
    assert result.status is RunStatus.FAILED and isinstance(result.error, NodeTimeoutError)
    assert result.reason == "The agent 'slow' took longer than its timeout of 0.5 s."
    assert swarm.result(result.run_id) == result
    assert swarm.resume(result.run_id).final_answer == "At last."
    assert times[0] == times[1]


def test_a_thought_that_is_no_update_fails_the_run(scripted):
    result = team(scripted("fine"), scripted("odd", lambda state: {"x": 1})).run()
    assert result.status is RunStatus.FAILED
    assert "'odd' failed" in result.reason and "must return a StateUpdate" in result.reason


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (ValueError(), "ValueError."),
        (KeyError("it's\tgone"), "KeyError: it's\tgone."),
        (OSError(28, "No space left"), "OSError: No space left."),
        (LookupError(1, int), "LookupError(1, <class 'int'>)."),
    ],
)
def test_a_failure_has_a_reason_in_words(scripted, error, said):
    def fail(state):
        raise error

    assert team(scripted("a", fail)).run().reason == f"The agent 'a' failed with {said}"


async def test_a_failure_outside_any_task_has_a_reason():
    swarm = team("a")
    with pytest.raises(GraphRecursionError):
        await swarm.graph.ainvoke({}, {"configurable": {"thread_id": "r"}, "recursion_limit": 2})
    result = swarm.result("r")
    assert result.status is RunStatus.FAILED and "outside any turn" in result.reason


def test_a_subclass_uses_its_model_and_tools_and_the_run_replays():
    class Adder(Agent):
        async def think(self, state):
            total = await self.tool_invoker("add", {"a": 2, "b": 3})
            with pytest.raises(ToolError, match="no tool named"):
                await self.tool_invoker("print", {})
            reply = await self.gateway.ainvoke(f"Spell {total}")
            return StateUpdate(content=reply.text, updates={"at": self.clock.now().isoformat()})

    model = MockModel({"Spell 5": "five", "": "Done."})
    agents = Adder("a", role="r", tools=("add",)), "lead"
    swarm = team(*agents, edges=[("a", "lead")], model_gateway=model, connectors=[add])
    first, _ = swarm.run(run_id="r").contributions
    assert (first.content, first.usage.output_tokens, first.is_mock) == ("five", 1, True)
    replay = swarm.graph.replay({"configurable": {"thread_id": "r"}})
    assert (replay.departure, len(model.requests)) == (None, 2)


@pytest.mark.parametrize("rounds", [0, 2])
def test_the_tool_loop_is_bounded_and_ends_in_an_answer(rounds):
    def eager(request):
        return ["Enough.", ToolCall(id="", name="count")]

    def count() -> int:
        calls.append(1)
        return len(calls)

    calls, model = [], MockModel(eager)
    agent = Agent("a", role="r", tools=("count",), max_react_steps=rounds)
    result = team(agent, model_gateway=model, connectors=[count, add]).run()
    assert (result.status, result.final_answer, len(calls)) == (RunStatus.COMPLETED, "Enough.", rounds)
    assert [request.tool_choice for request in model.requests] == [None] * rounds + ["none"]
    assert [tool.name for tool in model.requests[0].tools] == ["count"]


def test_failed_calls_and_empty_answers_cost_trust():
    model = MockModel([ToolCall(id="1", name="add", args={"a": "x"}), ToolCall(id="2", name="nope"), ""])
    result = team(Agent("a", role="r", tools=("add",)), model_gateway=model, connectors=[add]).run()
    assert (result.trust_score, result.contributions[0].trust_delta) == (0.7, -0.3)


def test_a_swarm_with_tools_runs_against_the_mock_server(monkeypatch, tmp_path):
    def clerk(request):
        if (last := request.messages[-1]).role == "tool" or not request.tools:
            return f"I read: {last.text}"
        [tool] = request.tools
        return ToolCall(id="1", name=tool.name, args={"sql": "SELECT sum(amount) FROM orders"})

    shop = sqlite3.connect(tmp_path / "shop.db")
    shop.executescript("CREATE TABLE orders (amount); INSERT INTO orders VALUES (1200), (34)")
    shop.close()
    with MockServer(MockModel(clerk), key="sk-test-0123456789") as server:
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
        monkeypatch.setenv("KORCH_MODEL", "openai:small")
        agents = Agent("clerk", role="clerk", tools=("sqlite_query",)), "lead"
        with team(*agents, edges=[("clerk", "lead")], connectors=[f"sqlite:{tmp_path}/shop.db"]) as swarm:
            result = swarm.run()
    assert (result.status, result.trust_score, result.is_mock) == (RunStatus.COMPLETED, 1.0, False)
    assert "1234" in result.final_answer and result.usage.total_tokens > 0


@pytest.fixture
def registry():
    """The model "say:X" says X, and "down:" is unreachable."""
    registry = Registry(agentcore.default_registry)
    registry.models.add("say", lambda name: MockModel(name))
    registry.models.add("down", lambda name: MockModel(UnavailableError("It is down."), max_retries=0))
    return registry


def test_a_model_is_the_agents_own_or_its_roles_or_the_default(registry):
    agents = (Agent("a", role="coder", model="say:own"), Agent("b", role="r", model="bare"), "coder", "lead")
    router = {"coder": ["down:", "say:fallback"]}
    result = team(*agents, router=router, settings=Settings(model="say:default"), registry=registry).run()
    assert [each.content for each in result.contributions] == ["own", "bare", "fallback", "default"]


def test_a_router_and_a_gateway_may_be_functions():
    def route(config):
        return "large" if config.persona.role == "lead" else None

    result = team("a", "lead", router=route, model_gateway=lambda name: MockModel(name or "usual")).run()
    assert result.final_answer == "usual\n\nlarge"


def test_collaborators_subclass_the_exported_types():
    class Gateway(IModelGateway):
        def generate(self, request):
            yield "From the gateway."

    class Router(BaseRouter):
        def route(self, config):
            return MockModel("From the router.") if config.id == "b" else None

    agents, connectors = (Agent("a", role="r", tools=("add",)), "b"), ConnectorRegistry([add])
    swarm = team(*agents, model_gateway=Gateway(), router=Router(), connectors=connectors)
    assert swarm.run().final_answer == "From the gateway.\n\nFrom the router."
    assert isinstance(swarm.graph.checkpointer, GraphRepository)


def test_a_gateway_object_stands_in_for_an_agents_model_but_not_for_the_router(registry):
    agent, router = Agent("a", role="r", model="openai:large"), {"lead": "say:routed"}
    swarm = team(agent, "lead", model_gateway=MockModel("here"), router=router, registry=registry)
    assert swarm.run().final_answer == "here\n\nrouted"


def test_a_models_failure_is_the_runs(registry):
    result = team("a", model_gateway="down:", registry=registry).run()
    assert (result.status, result.final_answer) == (RunStatus.FAILED, "")
    assert isinstance(result.error, UnavailableError) and "It is down." in result.reason


def test_middleware_surrounds_each_superstep_in_order(scripted):
    class Plain(Middleware):
        def before_superstep(self, state):
            seen.append(("before", state.superstep, len(state.contributions)))

        def after_superstep(self, state):
            return StateUpdate(updates={"judged": state.superstep}, trust_delta=-0.1)

    class Awaiting(Middleware):
        async def after_superstep(self, state):
            seen.append(("after", state.context["judged"], state.trust_score))

    seen = []
    result = team(scripted("a"), scripted("b"), edges=[("a", "b")], middleware=[Plain(), Awaiting()]).run()
    assert seen == [("before", 0, 0), ("after", 1, 0.9), ("before", 1, 1), ("after", 2, 0.8)]
    assert (result.trust_score, result.context) == (0.8, {"judged": 2})


def test_a_misspelt_hook_is_refused():
    with pytest.raises(TypeError, match="before_step is no hook"):
        type("Guard", (Middleware,), {"before_step": print})


def test_a_guardrail_applies_to_each_declared_agent():
    check = agentcore.OutputCheck(str.upper)
    assert team("a", model_gateway=MockModel("quiet"), middleware=[check]).run().final_answer == "QUIET"


def test_handlers_hear_the_run_and_cannot_fail_it(scripted, caplog):
    async def hear(event):
        heard.append((event.name, event.run_id, dict(event.data)))

    heard, swarm = [], team(scripted("a", trust_delta=-0.25))
    assert swarm.on("superstep", lambda event: 1 / 0) is swarm
    for name in ("started", "agent_started", "agent_finished", "superstep", "paused", "finished"):
        swarm.on(name, hear)
    swarm.run(run_id="r")
    assert heard == [
        ("started", "r", {"objective": OBJECTIVE}),
        ("agent_started", "r", {"agent_id": "a", "superstep": 0}),
        ("agent_finished", "r", {"agent_id": "a", "superstep": 0, "content": "a"}),
        ("superstep", "r", {"superstep": 0, "agents": ["a"], "trust_score": 0.75}),
        ("finished", "r", {"status": RunStatus.COMPLETED, "reason": ""}),
    ]
    assert "ZeroDivisionError" in caplog.text


async def test_runs_overlap_under_asyncio_and_run_works_in_a_notebook():
    swarm = team("a")
    results = [*await asyncio.gather(swarm.arun(), swarm.arun()), swarm.run()]
    assert len({each.run_id for each in results}) == 3
    assert {each.status for each in results} == {RunStatus.COMPLETED}


def test_an_id_serves_one_run():
    swarm = team("a")
    result = swarm.run(run_id="r")
    with pytest.raises(ValidationError, match="is taken"):
        swarm.run(run_id="r")
    assert swarm.result("r") == result


def test_of_two_starts_with_one_id_only_one_runs(monkeypatch):
    def start_meanwhile(thread):
        """The first start has found the id free, and has yet to take the thread."""
        found = last_record(thread)
        if thread == "r":
            monkeypatch.undo()
            with pytest.raises(ValidationError, match="is taken"):
                team("b", repository=saver).run(run_id="r")
        return found

    saver = InMemorySaver()
    last_record = saver.last_record
    monkeypatch.setattr(saver, "last_record", start_meanwhile)
    result = team("a", repository=saver).run(run_id="r")
    assert (result.status, turns(result)) == (RunStatus.COMPLETED, [(0, "a")])


@pytest.mark.processes
def test_a_start_in_another_process_keeps_its_id(tmp_path):
    def start_meanwhile(thread):
        if thread == "r" and not rivals:
            rivals.append(subprocess.run([sys.executable, "-c", rival], capture_output=True, text=True))
        return last_record(thread)

    rivals, repository = [], f"sqlite:{tmp_path}/r.db"
    rival = f"from agentcore_swarm import *; Korch(repository={repository!r}).run({OBJECTIVE!r}, run_id='r')"
    with team("a", repository=repository) as swarm:
        saver = swarm.graph.checkpointer
        last_record, saver.last_record = saver.last_record, start_meanwhile
        assert turns(swarm.run(run_id="r")) == [(0, "a")]
    assert "is taken" in rivals[0].stderr


async def test_the_graph_runs_on_its_own_under_a_name_that_follows_from_the_team():
    swarm = team("a", "b")
    await swarm.graph.ainvoke({}, {"configurable": {"thread_id": "r"}})
    assert turns(swarm.result("r")) == [(0, "a"), (0, "b")]
    assert swarm.graph.name == team("a", "b").graph.name
    assert swarm.graph.name != swarm.edges([("a", "b")]).graph.name
    assert (Korch().graph.name, Korch(name="sales").graph.name) == ("korch", "sales")
