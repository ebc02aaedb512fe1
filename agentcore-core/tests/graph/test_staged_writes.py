import operator
from typing import Annotated, TypedDict

import pytest

from agentcore.func import task
from agentcore.graph import END, START, StateGraph
from agentcore.runtime import get_runtime
from agentcore.types import Command, RetryPolicy, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def graph_of(node, saver=None, **options):
    return StateGraph(Log).add_node("node", node, **options).add_edge(START, "node").compile(saver)


def test_writes_commit_in_their_order_and_before_the_result(driver):
    @task
    def in_a_task():
        get_runtime().write({"log": ["task"]})

    def node(state, runtime):
        runtime.write({"log": ["first"]})
        runtime.effect("inside", lambda: runtime.write({"log": ["effect"]}))
        in_a_task().result()
        assert state["log"] == ["input"]
        assert runtime.effect("look", lambda: runtime.read("log")) == ["input", "first", "effect", "task"]
        return {"log": ["result"]}

    assert driver.invoke(graph_of(node), {"log": ["input"]})["log"][1:] == [
        "first",
        "effect",
        "task",
        "result",
    ]


def test_a_router_sees_its_nodes_writes():
    routed = []
    builder = StateGraph(Log).add_node("node", lambda state, runtime: runtime.write({"log": ["a"]}))
    builder.add_edge(START, "node").add_conditional_edges("node", lambda state: routed.append(state) or END)
    assert builder.compile().invoke({}) == {"log": ["a"]}
    assert routed == [{"log": ["a"]}]


def test_a_finished_effects_writes_come_back_once_after_a_pause(driver, saver, thread, paid):
    def node(state, runtime):
        runtime.effect("pay", lambda: paid.append(17) or runtime.write({"log": ["paid"]}))
        return {"log": [interrupt("Go on?")]}

    graph = graph_of(node, saver)
    assert driver.invoke(graph, {"log": []}, thread)["log"] == []
    assert driver.invoke(graph, Command(resume="yes"), thread) == {"log": ["paid", "yes"]}
    assert paid == [17]


def test_a_failed_attempts_writes_are_dropped():
    def node(state, runtime):
        attempt = runtime.execution_info.node_attempt
        runtime.write({"log": [attempt]})
        if attempt == 1:
            raise ConnectionError

    policy = RetryPolicy(initial_interval=0, jitter=False)
    assert graph_of(node, retry_policy=policy).invoke({}) == {"log": [2]}


def test_a_write_after_the_node_has_ended_is_refused():
    kept = []
    graph_of(lambda state, runtime: kept.append(runtime)).invoke({})
    with pytest.raises(RuntimeError, match="would be lost"):
        kept[0].write({"log": ["late"]})
