"""langchain-core's callbacks hear of graphs, nodes and routers, as they do under LangGraph."""

import asyncio
import importlib
import operator
import threading
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler, dispatch_custom_event
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from agentcore import ChatAgent
from agentcore.config import get_config
from agentcore.errors import InvalidUpdateError, NodeTimeoutError
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, Send, TracePolicy, interrupt, omit_payload

THREAD = {"configurable": {"thread_id": "1"}}


class State(TypedDict):
    log: Annotated[list, operator.add]


@tool
def weigh(parcel: int) -> int:
    """Weigh a parcel."""
    return parcel


ambient_tracer = ContextVar("ambient_tracer", default=None)
register_configure_hook(ambient_tracer, inheritable=True)


@contextmanager
def tracing():
    """Traces the calls in the block without being in their configs, as MLflow's and others' tracers do."""
    tracer = RunCollectorCallbackHandler()
    token = ambient_tracer.set(tracer)
    try:
        yield tracer
    finally:
        ambient_tracer.reset(token)


def engine_named(name):
    modules = ("graph", "types", "func", "checkpoint.memory")
    names = {}
    for module in modules:
        names |= vars(importlib.import_module(f"{name}.{module}"))
    return SimpleNamespace(**names)


def one_node(action, **options):
    return StateGraph(State).add_node("node", action, **options).add_edge(START, "node")


def outline(run):
    """A run's name, how it ended, and the outlines of its children."""
    error = run.error and run.error.partition("(")[0]
    return run.name, error, [outline(child) for child in run.child_runs]


def with_routers_and_subgraphs(engine):
    inner = engine.StateGraph(State).add_node("pack", lambda state: {"log": ["packed"]})
    inner = inner.add_edge(START, "pack").compile(name="packing")

    def ask(state):
        GenericFakeChatModel(messages=iter(["Yes"])).invoke("Ship?")
        weigh.invoke({"parcel": 1})
        return {"log": ["asked"]}

    def begin(state):
        return "ask"

    def choose(state):
        return [engine.Send("as_node", {"log": []})]

    builder = engine.StateGraph(State).add_node(ask, metadata={"team": "desk"}).add_node("as_node", inner)
    builder.add_node("with_config", lambda state, config: inner.invoke({"log": []}, config))
    builder.add_node("chain", RunnableLambda(lambda state: {"log": ["chained"]}, name="link"))
    builder.add_conditional_edges(START, begin).add_conditional_edges("ask", choose)
    builder.add_edge("as_node", "with_config").add_edge("with_config", "chain")
    return builder.compile(engine.InMemorySaver()), [{"log": []}]


def with_a_retry_and_a_pause(engine):
    failures = [ConnectionError()]

    def flaky(state):
        if failures:
            raise failures.pop()
        return {"log": ["sent"]}

    inner = engine.StateGraph(State).add_node("review", lambda state: {"log": [engine.interrupt("Sure?")]})
    policy = engine.RetryPolicy(initial_interval=0, jitter=False)
    builder = engine.StateGraph(State).add_node(flaky, retry_policy=policy).add_edge(START, "flaky")
    builder.add_node("inner", inner.add_edge(START, "review").compile()).add_edge("flaky", "inner")
    return builder.compile(engine.InMemorySaver()), [{"log": []}, engine.Command(resume="yes")]


def with_tasks(engine):
    @engine.task
    def measure(parcel, unit="kg"):
        return weigh.invoke({"parcel": parcel})

    @engine.entrypoint(checkpointer=engine.InMemorySaver())
    def ship(parcel):
        return measure(parcel).result()

    return ship, [3]


@pytest.mark.parametrize("make", [with_routers_and_subgraphs, with_a_retry_and_a_pause, with_tasks])
def test_the_tree_of_runs_is_langgraphs(driver, make):
    pytest.importorskip("langgraph", reason="LangGraph is not installed. It needs Python 3.11.")
    compared = ("langgraph_node", "langgraph_step", "langgraph_triggers", "thread_id", "team", "plan")

    def details(run):
        payloads = repr((run.inputs, run.outputs)) if run.run_type == "chain" else None
        metadata = [run.metadata.get(key) for key in (*compared, "ls_integration")]
        return outline(run)[:2], sorted(run.tags), metadata, payloads, list(map(details, run.child_runs))

    def traces(name):
        graph, inputs = make(engine_named(name))
        tracer = RunCollectorCallbackHandler()
        config = {**THREAD, "callbacks": [tracer], "tags": ["shop"], "metadata": {"plan": "pro"}}
        for input in inputs:
            driver.invoke(graph, input, {**config, "run_name": "order"})
        assert len(tracer.traced_runs) == len(inputs)
        return list(map(details, tracer.traced_runs))

    assert traces("agentcore") == traces("langgraph")


def test_a_runs_id_and_name_are_the_graphs_alone(driver):
    graph = one_node(lambda state: {"log": [weigh.invoke({"parcel": 1}, get_config())]}).compile()
    run_id = uuid4()
    with tracing() as tracer:
        driver.stream(graph, {"log": []}, {"run_id": run_id, "run_name": "order"})
    (root,) = tracer.traced_runs
    assert root.id == run_id
    assert outline(root) == ("order", None, [("node", None, [("weigh", None, [])])])


def test_a_graphs_own_handlers_join_those_of_its_caller(driver):
    outer, inner = RunCollectorCallbackHandler(), Names()
    child = one_node(lambda state: None).compile(name="child").with_config(callbacks=[inner])
    graph = StateGraph(State).add_subgraph("call", child).add_edge(START, "call").compile(name="parent")
    driver.invoke(graph, {"log": []}, {"callbacks": [outer]})
    assert outline(*outer.traced_runs)[2] == [("call", None, [("child", None, [("node", None, [])])])]
    assert inner.inputs.keys() == {"child", "node"}


def test_a_refused_result_and_a_refused_call_are_errors(driver):
    graph = one_node(lambda state: 17).compile("memory:", name="shop")
    with tracing() as tracer:
        with pytest.raises(InvalidUpdateError):
            driver.invoke(graph, {"log": []}, THREAD)
        with pytest.raises(ValueError, match="needs a thread"):
            driver.invoke(graph, {"log": []})
    assert list(map(outline, tracer.traced_runs)) == [
        ("shop", "InvalidUpdateError", [("node", "InvalidUpdateError", [])]),
        ("shop", "ValueError", []),
    ]


def test_parallel_tasks_keep_their_own_children(driver):
    together = threading.Barrier(3, timeout=30)

    def work(number):
        together.wait()
        weigh.invoke({"parcel": number})

    builder = StateGraph(State).add_node(work)
    builder.add_conditional_edges(START, lambda state: [Send("work", number) for number in range(3)])
    with tracing() as tracer:
        driver.invoke(builder.compile(), {"log": []})
    workers = [run for run in tracer.traced_runs[0].child_runs if run.name == "work"]
    pairs = sorted((run.inputs["input"], run.child_runs[0].inputs["parcel"]) for run in workers)
    assert pairs == [(0, 0), (1, 1), (2, 2)]


async def test_a_timeout_or_a_cancellation_leaves_no_run_open():
    started = asyncio.Event()

    async def hang(state):
        started.set()
        await asyncio.Event().wait()

    tracer = RunCollectorCallbackHandler()
    config = {"callbacks": [tracer]}
    running = asyncio.create_task(one_node(hang).compile().ainvoke({"log": []}, config))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    with pytest.raises(NodeTimeoutError):
        await one_node(hang, timeout=0.05).compile().ainvoke({"log": []}, config)
    assert [run.error.partition("(")[0] for run in tracer.traced_runs] == [
        "CancelledError",
        "NodeTimeoutError",
    ]
    assert not tracer.run_map


def test_a_stream_that_is_left_ends_its_run():
    graph = one_node(lambda state: None).add_node("next", lambda state: None).add_edge("node", "next")
    with tracing() as tracer:
        chunks = graph.compile(name="shop").stream({"log": []})
        next(chunks)
        chunks.close()
    assert outline(*tracer.traced_runs) == ("shop", "GeneratorExit", [("node", None, [])])


async def test_an_async_handler_is_awaited_on_the_runs_own_loop():
    heard = []

    class Handler(AsyncCallbackHandler):
        async def on_chain_start(self, serialized, inputs, **details):
            heard.append((details["name"], asyncio.get_running_loop()))

        async def on_chain_end(self, outputs, **details):
            await asyncio.sleep(0)
            heard.append(("end", asyncio.get_running_loop()))

    builder = one_node(lambda state: None).add_node("next", lambda state: None).add_edge("node", "next")
    await builder.compile(name="shop").ainvoke({"log": []}, {"callbacks": [Handler()]})
    loop = asyncio.get_running_loop()
    assert heard == [(name, loop) for name in ("shop", "node", "end", "next", "end", "end")]


def test_a_failing_handler_repeats_no_effect(driver, paid):
    class Failing(BaseCallbackHandler):
        raise_error = True

        def on_chain_end(self, outputs, **details):
            raise RuntimeError("The tracer is down.")

    def pay(state, runtime):
        runtime.effect("pay", lambda: paid.append(17))

    graph = one_node(pay).compile("memory:")
    with pytest.raises(RuntimeError, match="tracer is down"):
        driver.invoke(graph, {"log": []}, {**THREAD, "callbacks": [Failing()]})
    driver.invoke(graph, None, THREAD)
    assert len(paid) == 1


def test_a_traced_subgraph_is_not_taken_for_langgraphs(driver):
    pytest.importorskip("langgraph.pregel", reason="LangGraph is not installed. It needs Python 3.11.")
    graph = one_node(one_node(lambda state: {"log": [interrupt("Sure?")]}).compile()).compile("memory:")
    with tracing():
        driver.invoke(graph, {"log": []}, THREAD)
        assert driver.invoke(graph, Command(resume="yes"), THREAD) == {"log": ["yes"]}


class Names(BaseCallbackHandler):
    def __init__(self):
        self.inputs = {}

    def on_chain_start(self, serialized, inputs, **details):
        self.inputs[details["name"]] = inputs


def test_a_trace_policy_changes_only_what_tracers_record(driver):
    policy = TracePolicy(process_inputs=omit_payload, process_outputs=lambda update: {"keys": list(update)})
    graph = one_node(lambda state: {"log": [len(state["log"])]}, trace_policy=policy).compile()
    tracer, other = RunCollectorCallbackHandler(), Names()
    assert driver.invoke(graph, {"log": ["long"]}, {"callbacks": [tracer, other]}) == {"log": ["long", 1]}
    (node,) = tracer.traced_runs[0].child_runs
    assert (node.inputs, node.outputs) == ({}, {"keys": ["log"]})
    assert other.inputs["node"] == {"log": ["long"]}


def test_a_custom_event_needs_no_listener(driver):
    graph = one_node(lambda state: dispatch_custom_event("progress", 1)).compile()
    assert driver.invoke(graph, {"log": ["in"]}) == {"log": ["in"]}


def test_an_agent_in_a_traced_graph_is_a_subgraph(driver):
    builder = StateGraph(MessagesState).add_node("desk", ChatAgent(MockModel(["Hello."])).graph)
    with tracing() as tracer:
        state = driver.invoke(builder.add_edge(START, "desk").compile(), {"messages": ["Hi"]})
    assert state["messages"][-1].content == "Hello."
    (node,) = tracer.traced_runs[0].child_runs
    assert "model" in [step.name for step in node.child_runs[0].child_runs]


@pytest.mark.parametrize("slow_run", ["shop", "node", "route"])
async def test_a_cancellation_while_a_handler_hears_of_a_start_leaves_no_run_open(slow_run):
    is_hearing = asyncio.Event()

    class Slow(AsyncCallbackHandler):
        async def on_chain_start(self, serialized, inputs, **details):
            if details["name"] == slow_run:
                is_hearing.set()
                await asyncio.Event().wait()

    def route(state):
        return []

    tracer = RunCollectorCallbackHandler()
    tracer.run_inline = True  # As LangSmith's is.
    graph = one_node(lambda state: None).add_conditional_edges("node", route).compile(name="shop")
    running = asyncio.create_task(graph.ainvoke({"log": []}, {"callbacks": [tracer, Slow()]}))
    await is_hearing.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert outline(*tracer.traced_runs)[:2] == ("shop", "CancelledError")
    assert not tracer.run_map
