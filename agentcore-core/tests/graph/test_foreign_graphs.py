"""A graph that LangGraph itself has built cannot be a part of a checkpointed one."""

import asyncio
import subprocess
import sys
from typing import TypedDict

import pytest

from agentcore.func import entrypoint, task
from agentcore.graph import START, StateGraph

theirs = pytest.importorskip("langgraph.graph", reason="LangGraph is not installed. It needs Python 3.11.")

REFUSAL = "built with LangGraph"


class Order(TypedDict):
    order: int


@pytest.fixture
def foreign(paid):
    builder = theirs.StateGraph(Order).add_node("charge", lambda state: paid.append(state["order"]))
    return builder.add_edge(START, "charge").compile()


def one_node(action, saver=None):
    return StateGraph(Order).add_node("node", action).add_edge(START, "node").compile(saver)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda graph: graph,
        lambda graph: graph.with_config(tags=["shop"]),
        lambda graph: graph.bind(),
        lambda graph: graph.with_retry(),
        lambda graph: (lambda state: state) | graph | (lambda state: state),
        lambda graph: one_node(one_node(graph)),
    ],
    ids=["bare", "configured", "bound", "retried", "in a sequence", "in subgraphs"],
)
def test_as_a_node_it_is_refused_when_compiling(foreign, wrap):
    with pytest.raises(TypeError, match=f"Node 'node' runs a graph that was {REFUSAL}"):
        one_node(wrap(foreign), "memory:")


@pytest.mark.parametrize(
    "call",
    [
        lambda graphs: lambda state: graphs["shop"].invoke(state),
        lambda graphs: lambda state, config: graphs["shop"].invoke(state, config),
        lambda graphs: lambda state: [*graphs["shop"].stream(state, {"tags": ["shop"]})][-1],
        lambda graphs: lambda state: one_node(graphs["shop"]).invoke(state),
    ],
    ids=["invoked", "with the config", "streamed", "in a subgraph"],
)
def test_called_by_a_node_it_is_refused_before_it_runs(driver, saver, thread, foreign, paid, call):
    with pytest.raises(TypeError, match=REFUSAL):
        driver.invoke(one_node(call({"shop": foreign}), saver), {"order": 17}, thread)
    assert paid == []


def test_awaited_by_an_entrypoint_it_is_refused_before_it_runs(saver, thread, foreign, paid):
    @entrypoint(saver)
    async def workflow(order):
        return await foreign.ainvoke(order)

    with pytest.raises(TypeError, match=REFUSAL):
        asyncio.run(workflow.ainvoke({"order": 17}, thread))
    assert paid == []


def test_it_runs_where_nothing_claims_to_save_its_steps(saver, foreign, paid):
    graphs = [
        one_node(foreign),
        one_node(one_node(foreign, False), saver),
        one_node(lambda state, runtime: runtime.effect("shop", lambda: foreign.invoke(state)), saver),
        one_node(lambda state: task(lambda: foreign.invoke(state), name="shop")().result(), saver),
    ]
    for order, graph in enumerate(graphs):
        graph.invoke({"order": order}, {"configurable": {"thread_id": order}})
    assert paid == [0, 1, 2, 3]


def test_looking_for_one_imports_nothing():
    program = """
import sys
from agentcore.graph import START, StateGraph
builder = StateGraph(dict).add_node("node", lambda state, config: None).add_edge(START, "node")
builder.compile("memory:").invoke({}, {"configurable": {"thread_id": "1"}})
sys.exit(any(name.startswith(("langgraph", "langchain")) for name in sys.modules))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
