"""A thread that workers have run reads like one that ran in one process."""

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import END, START, StateGraph
from agentcore.types import Send
from agentcore_postgres import PostgresSaver

from .test_workers_jobs import THREAD, Log
from .threads import ThreadRuntime

pytestmark = pytest.mark.processes


def build(saver, **options):
    def pay(state, runtime):
        return {"log": [runtime.effect("transfer", lambda: "paid")]}

    inner = StateGraph(Log).add_node(pay).add_edge(START, "pay").compile()
    builder = StateGraph(Log).add_node("order", inner).add_node("greet", lambda state: {"log": ["hello"]})
    builder.add_node("close", lambda state: None).add_edge(["order", "greet"], "close")
    builder.add_conditional_edges(START, lambda state: ["greet", *[Send("order", {"log": []})] * 2])
    return builder.add_conditional_edges("greet", lambda state: END).compile(saver, **options)


def outline(steps):
    return [(step.kind, step.routes, [outline_of(task) for task in step.tasks]) for step in steps]


def outline_of(task):
    inner = [outline(subgraph.steps) for subgraph in task.subgraphs]
    return task.node, task.targets, task.read_writes(), [effect.result for effect in task.effects], inner


def test_workers_on_postgresql_record_the_same_routes_and_owners(postgres_url):
    local = InMemorySaver()
    build(local).invoke({"log": []}, THREAD)
    expected = local.read_steps("t").steps
    assert ("greet", END) in expected[2].routes and expected[2].tasks[1].subgraphs[0].steps[2].tasks[
        0
    ].effects

    with PostgresSaver(postgres_url) as saver:
        runtime = ThreadRuntime()
        runtime.graph = graph = build(saver, runtime=runtime)
        graph.invoke({"log": []}, THREAD)
        assert outline(saver.read_steps("t").steps) == outline(expected)
