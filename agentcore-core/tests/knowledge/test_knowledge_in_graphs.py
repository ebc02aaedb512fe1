import asyncio
import threading
from typing import TypedDict

import pytest

from agentcore import ChatAgent, IntelligenceRouter, IntelligenceRule, Model, ToolCall
from agentcore.errors import InvalidUpdateError
from agentcore.func import entrypoint, task
from agentcore.graph import END, START, StateGraph
from agentcore.knowledge import memory_tools
from agentcore.runtime import get_runtime
from agentcore.types import Command, RetryPolicy, interrupt

AGAIN = RetryPolicy(0, retry_on=Exception, jitter=False)


class Count(TypedDict):
    n: int


def chain(*nodes, schema=dict, **options):
    builder = StateGraph(schema).add_edge(START, nodes[0].__name__)
    for node, following in zip(nodes, [*(each.__name__ for each in nodes[1:]), END], strict=True):
        builder.add_node(node, **options).add_edge(node.__name__, following)
    return builder


def add(key, **fields):
    get_runtime().intelligence.upsert_task(key, **fields)


def seen():
    return [each["key"] for each in get_runtime().intelligence.snapshot()["tasks"]]


def kept(details):
    return [each["key"] for each in details["intelligence"]["tasks"]]


@pytest.mark.parametrize(("schema", "state"), [(dict, {"n": 1}), (Count, {"n": 1}), (int, 1)])
def test_records_reach_the_next_node_and_stay_out_of_the_state(schema, state, saver, thread):
    def write(_):
        add("a")

    def read(given):
        assert (given, seen()) == (state, ["a"])

    graph = chain(write, read, schema=schema).compile(saver)
    assert list(graph.stream(state, thread)) == [{"write": None}, {"read": None}]
    assert graph.get_state(thread).values == state


def test_siblings_see_only_their_own_writes_and_commit_by_name():
    b_is_done = threading.Event()

    def a(state):
        assert b_is_done.wait(10)
        add("shared", owner="a", title="From a")
        add("a")
        assert seen() == ["shared", "a"]

    def b(state):
        add("b")
        add("shared", owner="b")
        b_is_done.set()

    builder = StateGraph(dict).add_node(a).add_node(b).add_edge(START, "a").add_edge(START, "b")
    details = builder.compile().invoke_with_metadata({})
    assert kept(details) == ["shared", "a", "b"]
    assert details["intelligence"]["tasks"][0].items() >= {"owner": "b", "title": "From a"}.items()


def test_a_failed_attempt_leaves_no_writes():
    def flaky(state, runtime):
        add(f"attempt {runtime.execution_info.node_attempt}")
        raise ValueError

    builder = chain(flaky, retry_policy=AGAIN, error_handler=lambda state: add("handler"))
    assert kept(builder.compile().invoke_with_metadata({})) == ["handler"]


async def test_a_paused_node_leaves_no_writes_and_its_finished_sibling_keeps_them(saver, thread):
    async def asks(state):
        add("before")
        add(interrupt("which?"))

    builder = chain(asks).add_node("other", lambda state: add("other")).add_edge(START, "other")
    graph = builder.compile(saver)
    assert kept(await graph.ainvoke_with_metadata({}, thread)) == ["other"]
    assert kept(await graph.ainvoke_with_metadata(Command(resume="x"), thread)) == ["before", "x", "other"]


def test_an_effects_writes_come_back_with_its_result_and_a_failed_one_has_none(saver, thread):
    calls = []

    def fail():
        add("failed")
        raise KeyError

    def node(state, runtime):
        runtime.effect("add", lambda: calls.append(runtime.intelligence.upsert_task("paid")))
        with pytest.raises(KeyError):
            runtime.effect("fail", fail)
        return {"seen": seen(), "answer": interrupt("go on?")}

    graph = chain(node).compile(saver)
    graph.invoke({}, thread)
    details = graph.invoke_with_metadata(Command(resume=True), thread)
    assert kept(details) == details["state"]["seen"] == ["paid"] and len(calls) == 1
    assert graph.replay(thread).departure is None


async def test_concurrent_tasks_write_in_the_order_of_their_calls(saver, thread):
    second_is_done = asyncio.Event()

    @task
    async def work(name):
        if name == "first":
            await second_is_done.wait()
        add("shared", owner=name)
        add(name)

    @entrypoint(saver)
    async def flow(input):
        first, second = work("first"), work("second")
        await second
        assert "second" in seen()
        second_is_done.set()
        await first
        add("last")
        return seen(), get_runtime().intelligence.next_task(key="shared")["owner"]

    details = await flow.ainvoke_with_metadata({}, thread)
    assert kept(details) == ["shared", "first", "second", "last"]
    assert details["state"] == (kept(details), "second")
    assert (await flow.areplay(thread)).departure is None


async def test_a_task_that_ends_after_a_hundred_later_ones_is_still_read_first():
    rest_are_done = asyncio.Event()

    @task
    async def work(key):
        if key == 0:
            await rest_are_done.wait()
        add(key)

    @entrypoint()
    async def flow(input):
        first = work(0)
        for key in range(1, 101):
            await work(key)
            assert seen()[-1] == str(key)
        rest_are_done.set()
        await first
        return seen()

    assert await flow.ainvoke({}) == [*map(str, range(101))]


@pytest.mark.parametrize("value", [5, {"__overwrite__": 5}])
def test_no_update_can_replace_the_records(value, saver, thread):
    def write(state):
        add("a")
        return state.get("update")

    graph, update = chain(write).compile(saver), {"__knowledge__": value}
    graph.invoke({}, thread)
    for mistake in (
        lambda: graph.update_state(thread, update),
        lambda: graph.invoke(Command(update=update), thread),
        lambda: graph.invoke({"update": update}, thread),
    ):
        with pytest.raises(InvalidUpdateError, match="'__knowledge__' is reserved"):
            mistake()
    assert kept(graph.invoke_with_metadata({"update": None}, thread)) == ["a"]


def test_a_write_after_the_node_has_ended_is_refused():
    leaked = []
    StateGraph(dict).add_node("n", lambda _, runtime: leaked.append(runtime)).add_edge(
        START, "n"
    ).compile().invoke({})
    with pytest.raises(RuntimeError, match="'n' has ended"):
        leaked[0].intelligence.upsert_task("late")


def test_a_node_that_uses_records_is_not_memoized():
    def node(state):
        add("a")

    graph = chain(node, deterministic=True).compile()
    assert [kept(graph.invoke_with_metadata({})) for _ in range(2)] == [["a"], ["a"]]


@pytest.mark.parametrize(
    ("owner", "default", "ran"), [("ann", None, "help"), ("bob", None, None), ("bob", "idle", "idle")]
)
def test_a_router_sees_its_nodes_writes(owner, default, ran):
    def plan(state):
        add("t", owner=owner)

    builder = (
        chain(plan).add_node("help", lambda _: {"ran": "help"}).add_node("idle", lambda _: {"ran": "idle"})
    )
    builder.add_conditional_edges("plan", IntelligenceRouter([{"goto": "help", "owner": "ann"}], default))
    assert builder.compile().invoke({"ran": None}) == {"ran": ran}


def test_a_rules_unknown_node_is_found_when_compiling():
    builder = chain(seen).add_conditional_edges("seen", IntelligenceRouter([IntelligenceRule("sen")]))
    with pytest.raises(ValueError, match="Did you mean 'seen'"):
        builder.compile()


@pytest.mark.parametrize("propagates", [True, False])
def test_a_subgraph_may_be_given_the_graph_and_gives_nothing_back(propagates, saver, thread):
    def write(state, runtime):
        runtime.knowledge.upsert_triple("a", "r", "b")
        add("outer")

    def inner(state, runtime):
        runtime.knowledge.upsert_triple("c", "r", "d")
        interrupt("go on?")
        return {"inner": [each["subject"] for each in runtime.knowledge.query()["triples"]] + seen()}

    builder = chain(write).add_edge("write", "child").add_edge("child", "read")
    builder.add_subgraph(
        "child", chain(inner), outputs={"inner": "inner"}, propagate_knowledge_graph=propagates
    )
    builder.add_node("read", lambda state, runtime: {"outer": runtime.knowledge.query()["counts"]["triples"]})
    graph = builder.compile(saver)
    graph.invoke({}, thread)
    assert graph.invoke(Command(resume=True), thread) == {
        "inner": ["a", "c"] if propagates else ["c"],
        "outer": 1,
    }
    assert graph.replay(thread).departure is None


def subscribed(write, woken, **subscriptions):
    return chain(write).add_node("watch", lambda state: woken.append(seen()), **subscriptions)


def test_a_subscriber_runs_once_a_step_and_only_for_a_change_that_matches(thread):
    def write(state):
        for key, fields in state["writes"].items():
            add(key, **fields)

    woken, wanted = [], [{"owner": "ann"}, {"kind": "tasks", "status": "blocked"}]
    graph = subscribed(write, woken, intelligence_subscriptions=wanted).compile("memory:")
    for writes, count in [
        ({"a": {"owner": "bob"}}, 0),
        ({"b": {"owner": "ann"}, "c": {"status": "blocked"}}, 1),
        ({"b": {"owner": "ann", "status": "open"}}, 1),
        ({"b": {"title": "New"}}, 2),
        ({"b": {"owner": "bob"}}, 2),
    ]:
        graph.invoke({"writes": writes}, thread)
        assert woken == [["a", "b", "c"]] * count


def test_a_match_that_takes_two_branches_writes_wakes_its_subscriber():
    def write(state):
        add("t", owner="ann")

    woken = []
    builder = subscribed(write, woken, intelligence_subscriptions=[{"owner": "ann", "min_confidence": 0.5}])
    builder.add_node("other", lambda state: add("t", confidence=0.9)).add_edge(
        START, "other"
    ).compile().invoke({})
    assert woken == [["t"]]


@pytest.mark.parametrize(
    ("wanted", "count"),
    [
        ({"relation": "owns"}, 1),
        ({}, 1),
        ({"subject": "cat"}, 0),
        ({"entity": "cat"}, 1),
        ({"entity": "dog"}, 0),
    ],
)
def test_a_triple_or_an_entity_wakes_its_subscriber(wanted, count):
    def write(state, runtime):
        runtime.knowledge.upsert_triple("ann", "owns", "cat")

    woken = []
    subscribed(write, woken, knowledge_subscriptions=[wanted]).compile().invoke({})
    assert len(woken) == count


def test_an_edit_does_not_lose_a_subscriber_that_is_due(saver, thread):
    def write(state):
        add("t")

    woken = []
    builder = subscribed(write, woken, intelligence_subscriptions=[{"kind": "tasks"}])
    graph = builder.compile(saver, interrupt_before=["watch"])
    graph.invoke({}, thread)
    graph.update_state(thread, {"note": 1})
    assert graph.invoke(None, thread) == {"note": 1} and woken == [["t"]]


class Obedient(Model):
    """Calls the tool that the user names, and repeats its result."""

    def __init__(self, **calls):
        self.calls = calls

    def generate(self, request):
        last = request.messages[-1]
        if last.role == "tool":
            yield last.text
        else:
            name, arguments = self.calls[last.text]
            yield ToolCall(id=f"c{len(request.messages)}", name=name, args=arguments)


def test_an_agent_remembers_across_turns_of_a_thread(saver):
    model = Obedient(
        tea=("remember", {"name": "drink", "fact": "Likes green tea.", "importance": 0.2}),
        cat=("remember", {"name": "pet", "fact": "Has a cat."}),
        bad=("remember", {"name": "pet", "fact": "Has a dog.", "importance": 5}),
        top=("recall", {}),
        ask=("recall", {"about": "Which TEA?"}),
    )
    agent = ChatAgent(model, tools=[memory_tools(limit=1)], checkpointer=saver)
    assert [agent.chat(text, thread="t").text for text in ("tea", "cat", "bad", "top", "ask")] == [
        "Remembered drink.",
        "Remembered pet.",
        "Error: importance is a number from 0 to 1, not 5.0.",
        '{"pet": "Has a cat."}',
        '{"drink": "Likes green tea."}',
    ]
    assert agent.chat("top", thread="another").text == "{}"
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None
