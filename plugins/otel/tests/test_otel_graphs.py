"""The shape of traces: parents, times and ends."""

import asyncio
import gc
import operator
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated, TypedDict

import pytest
from opentelemetry.trace import StatusCode

from agentcore import START, Command, Invocation, Send, StateGraph, flush_observers, observe
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.func import entrypoint, task
from agentcore.runtime import get_runtime
from agentcore.testing import MockModel
from agentcore.types import RetryPolicy, interrupt


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]


def graph_of(name="main", checkpointer=None, retry_policy=None, **nodes):
    """Its nodes run side by side."""
    builder = StateGraph(State)
    for key, node in nodes.items():
        builder.add_node(key, node, retry_policy=retry_policy).add_edge(START, key)
    return builder.compile(checkpointer, name=name)


def asking(name):
    def node(state):
        MockModel("Hi", name=name).invoke("Hello")

    return node


@pytest.fixture(params=["sync", "async"])
def run(request, traces):
    def invoke(graph, input=None, config=None):
        arguments = input or {"log": []}, config
        if request.param == "sync":
            return graph.invoke(*arguments, observers=[traces.observer])
        return asyncio.run(graph.ainvoke(*arguments, observers=[traces.observer]))

    return invoke


def test_branches_and_subgraphs_nest_under_the_applications_span(traces, run):
    together = threading.Barrier(2)

    def branch(name):
        return lambda state: (together.wait(60), asking(name)(state))[1]

    graph = graph_of(a=branch("first"), b=graph_of("inner", c=branch("second")))
    with traces.tracer.start_as_current_span("request"):
        run(graph)
    main = "request > invoke_workflow main"
    assert traces.paths() == [
        "request",
        main,
        f"{main} > node a",
        f"{main} > node a > chat first",
        f"{main} > node b",
        f"{main} > node b > invoke_workflow inner",
        f"{main} > node b > invoke_workflow inner > node c",
        f"{main} > node b > invoke_workflow inner > node c > chat second",
    ]
    assert len({span.context.trace_id for span in traces.spans}) == 1


def test_each_send_has_its_own_span(traces, run):
    builder = StateGraph(State).add_node("work", asking("m"))
    builder.add_conditional_edges(START, lambda state: [Send("work", {}) for _ in range(3)])
    run(builder.compile())
    parents = {span.parent.span_id for span in traces.named("chat m")}
    assert parents == {span.context.span_id for span in traces.named("node work")}
    assert len(parents) == 3


@pytest.mark.parametrize("has_threads", [False, True])
def test_runs_at_once_keep_apart(traces, run, has_threads):
    together = threading.Barrier(3)

    def node(state):
        together.wait(60)
        asking(state["log"][0])(state)
        together.wait(60)

    graph = graph_of(checkpointer=InMemorySaver() if has_threads else None, a=node)

    def request(name):
        with traces.tracer.start_as_current_span(name):
            run(graph, {"log": [name]}, {"configurable": {"thread_id": name}} if has_threads else None)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(request, "xyz"))
    chats = [path for path in traces.paths() if "chat" in path]
    assert chats == [f"{name} > invoke_workflow main > node a > chat {name}" for name in "xyz"]


def test_spans_have_the_times_of_the_work(traces):
    seen = []
    graph_of(a=asking("m")).invoke({}, observers=[traces.observer, seen.append])
    spans = {(span.start_time, span.end_time) for span in traces.spans}
    assert spans == {(each.started_ns, each.ended_ns) for each in seen if each.ended_ns}


@pytest.mark.parametrize("has_outer_span", [True, False])
def test_a_span_opened_in_a_node_is_the_parent_unless_that_splits_the_trace(traces, has_outer_span):
    def node(state):
        with traces.tracer.start_as_current_span("mine"):
            asking("m")(state)

    def run():
        graph_of(a=node).invoke({}, observers=[traces.observer])

    (traces.tracer.start_as_current_span("request")(run) if has_outer_span else run)()
    (chat,), (mine,), (node_span,) = map(traces.named, ["chat m", "mine", "node a"])
    parent, linked = (mine, node_span) if has_outer_span else (node_span, mine)
    assert (chat.parent, [link.context for link in chat.links]) == (parent.context, [linked.context])


def test_each_attempt_of_a_node_has_a_span(traces, run):
    failures = [ConnectionError(), ConnectionError()]

    def flaky(state):
        asking("m")(state)
        if failures:
            raise failures.pop()

    run(graph_of(retry_policy=RetryPolicy(initial_interval=0, jitter=False), a=flaky))
    assert traces.statuses("node a") == ["failed", "failed", "done"]
    assert [span.parent for span in traces.named("chat m")] == [s.context for s in traces.named("node a")]
    assert traces.statuses("invoke_workflow main") == ["done"]


def test_a_failure_shows_its_type_and_not_its_text(traces, run):
    with pytest.raises(KeyError):
        run(graph_of(a=graph_of("inner", b=lambda state: {}["SECRET"])))
    outcomes = [(span.status.status_code, span.attributes["error.type"]) for span in traces.spans]
    assert outcomes == [(StatusCode.ERROR, "KeyError")] * 4
    assert "SECRET" not in traces.exported_text()


def test_a_pause_is_no_error_and_recalled_work_has_no_span(traces, run):
    def node(state):
        get_runtime().effect("pay:17", lambda: "paid")
        interrupt("Go on?")

    graph, config = graph_of(checkpointer=InMemorySaver(), a=node), {"configurable": {"thread_id": "t"}}
    run(graph, config=config)
    run(graph, Command(resume="yes"), config)
    assert traces.statuses("invoke_workflow main") == traces.statuses("node a") == ["paused", "done"]
    assert [span.attributes["agentcore.effect.name"] for span in traces.named("effect")] == ["pay:17"]
    assert {span.status.status_code for span in traces.spans} == {StatusCode.UNSET}
    assert {span.attributes["gen_ai.conversation.id"] for span in traces.spans} == {"t"}


def test_a_task_is_an_effect(traces):
    @task
    def summarize():
        asking("m")({})

    @entrypoint()
    def flow(input):
        summarize().result()

    with observe(traces.observer):
        flow.invoke(1)
    assert traces.paths()[-1] == "invoke_workflow flow > node flow > effect summarize > chat m"


async def test_cancelling_ends_every_span(traces):
    started = asyncio.Event()

    async def node(state):
        async for _ in MockModel("One two", delay=0).astream("Hi"):
            started.set()
            await asyncio.Event().wait()

    running = asyncio.create_task(
        graph_of(a=graph_of("inner", b=node)).ainvoke({}, observers=[traces.observer])
    )
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    assert [span.attributes["agentcore.status"] for span in traces.spans] == ["cancelled"] * 5
    assert {span.status.status_code for span in traces.spans} == {StatusCode.UNSET}


async def test_a_thread_that_outlives_its_run_stays_in_the_trace(traces):
    started, release, finished = threading.Event(), threading.Event(), threading.Event()

    def stuck():
        started.set()
        release.wait(60)
        try:
            asking("late")({})
        finally:
            finished.set()

    graph = graph_of(a=lambda state: get_runtime().effect("stuck", stuck))
    running = asyncio.create_task(graph.ainvoke({}, observers=[traces.observer]))
    await asyncio.to_thread(started.wait, 60)
    running.cancel()
    await asyncio.wait([running])
    assert traces.statuses("effect stuck") == ["cancelled"]
    release.set()
    await asyncio.to_thread(finished.wait, 60)
    assert traces.paths()[-1] == "invoke_workflow main > node a > effect stuck > chat late"


def test_a_stream_that_is_left_ends_its_run(traces):
    builder = StateGraph(State).add_sequence([("a", asking("m")), ("b", asking("m"))]).add_edge(START, "a")
    stream = builder.compile(name="main").stream({}, observers=[traces.observer])
    next(stream)
    stream.close()
    assert traces.statuses("invoke_workflow main") == ["cancelled"]


def test_the_observer_keeps_neither_graphs_nor_models_alive(traces):
    model = MockModel("Hi")
    gone = weakref.ref(model)
    with observe(traces.observer):
        model.invoke("Hello")
    del model
    assert flush_observers(60)
    deadline = time.monotonic() + 60
    while gone() and time.monotonic() < deadline:
        gc.collect()
    assert gone() is None


def test_missed_events_leak_nothing(traces, monkeypatch):
    monkeypatch.setattr("agentcore_otel._spans._MAX_OPEN", 1)
    first = Invocation(id="1", parent_id=None, stage="node", name="a", thread=None, started_ns=1)
    second = replace(first, id="2", started_ns=2)
    never_started = replace(first, id="3", started_ns=3, ended_ns=4, status="done")
    for invocation in (first, second, never_started, replace(second, ended_ns=5, status="done")):
        traces.observer(invocation)
    assert traces.statuses("node a") == ["unknown", "done", "done"]


@pytest.mark.processes
def test_the_global_provider_gets_the_last_spans_before_exit():
    program = """if True:
        import sys, agentcore
        from agentcore.testing import MockModel
        agentcore.default_registry.observers.require("otel"), agentcore.flush_observers
        assert "opentelemetry" not in sys.modules
        agent = agentcore.ChatAgent(MockModel("Hi"), observers=["otel:"])

        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        provider = TracerProvider()
        provider.add_span_processor(export.BatchSpanProcessor(export.ConsoleSpanExporter()))
        trace.set_tracer_provider(provider)
        sys.setswitchinterval(1)  # The program may end before the observer's thread has had a turn.
        for _ in range(20):
            agent.chat("Hello")
    """
    exported = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert exported.count('"name": "invoke_agent agent"') == 20
