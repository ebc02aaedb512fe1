import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest

from agentcore.errors import InvalidUpdateError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Send, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Count(TypedDict):
    count: Annotated[int, operator.add]


def chain(*actions, schema=Log, checkpointer=None):
    builder = StateGraph(schema).add_sequence([(f"n{index}", action) for index, action in enumerate(actions)])
    return builder.add_edge(START, "n0").compile(checkpointer)


def test_a_child_passes_up_its_whole_output(driver):
    assert driver.invoke(chain(chain(lambda _: {"log": ["c"]})), {"log": [0]}) == {"log": [0, 0, "c"]}


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize(("checkpointer", "starts"), [(None, 1), (True, 1), (False, 2)])
def test_a_paused_child_resumes_midway_unless_it_saves_nothing(
    driver, saver, thread, checkpointer, starts, durability
):
    calls = []
    child = chain(lambda _: calls.append(1), lambda _: {"log": [interrupt("?")]}, checkpointer=checkpointer)
    graph = chain(chain(lambda state: child.invoke(state)), checkpointer=saver)
    assert driver.invoke(graph, {}, thread, durability=durability)["__interrupt__"][0].value == "?"
    assert driver.invoke(graph, Command(resume="yes"), thread, durability=durability) == {"log": ["yes"]}
    assert len(calls) == starts


def counting_parent(saver):
    child = chain(lambda _: {"count": 1}, schema=Count, checkpointer=True)
    return chain(lambda _: {"log": [child.invoke({})["count"]]}, checkpointer=saver)


def test_a_persistent_child_keeps_its_state_across_calls_on_a_thread(saver, thread):
    graph = counting_parent(saver)
    assert [graph.invoke({}, thread)["log"][-1] for _ in range(3)] == [1, 2, 3]
    assert graph.invoke({}, {"configurable": {"thread_id": "other"}}) == {"log": [1]}


def test_a_fork_takes_a_persistent_child_back_too(saver, thread):
    graph = counting_parent(saver)
    for _ in range(3):
        graph.invoke({}, thread)
    before_calls = [each.config for each in graph.get_state_history(thread) if each.next == ("n0",)][::-1]
    assert graph.invoke(None, before_calls[1]) == {"log": [1, 2]}
    assert graph.invoke({}, thread) == {"log": [1, 2, 3]}
    assert graph.invoke(None, before_calls[0]) == {"log": [1]}


def test_a_paused_childs_state_can_be_read_and_edited(saver, thread):
    child = chain(lambda _: {"log": ["c"]}, lambda state: {"log": [interrupt("?"), len(state["log"])]})
    graph = chain(child, checkpointer=saver)
    graph.invoke({}, thread)
    inner = graph.get_state(thread, subgraphs=True).tasks[0].state
    assert (inner.values, inner.next) == ({"log": ["c"]}, ("n1",))
    graph.update_state(graph.get_state(thread).tasks[0].state, {"log": ["edit"]})
    [question] = graph.invoke(None, thread)["__interrupt__"]
    assert graph.invoke(Command(resume={question.id: "yes"}), thread) == {"log": ["c", "edit", "yes", 2]}


def test_an_answer_after_an_edit_of_a_child_reaches_its_node(saver, thread):
    graph = chain(chain(lambda _: {"log": [interrupt("?")]}), checkpointer=saver)
    graph.invoke({}, thread)
    graph.update_state(graph.get_state(thread).tasks[0].state, {"log": ["edit"]})
    assert graph.invoke(Command(resume="yes"), thread) == {"log": ["edit", "yes"]}


def test_a_thread_can_run_again_from_a_childs_checkpoint(saver, thread):
    calls = []
    graph = chain(
        chain(lambda _: calls.append("first"), lambda _: calls.append("second")), checkpointer=saver
    )
    graph.invoke({"log": []}, thread)
    child = next(each.tasks[0].state for each in graph.get_state_history(thread) if each.next == ("n0",))
    graph.invoke(None, next(each.config for each in graph.get_state_history(child) if each.next == ("n1",)))
    assert calls == ["first", "second", "second"]


def test_a_config_makes_a_call_on_another_thread_a_subgraph(saver, thread):
    child = chain(lambda _: {"log": [interrupt("?")]})

    def call(state, config):
        with ThreadPoolExecutor() as pool:
            return pool.submit(child.invoke, state, config).result()

    graph = chain(call, checkpointer=saver)
    graph.invoke({}, thread)
    assert graph.invoke(Command(resume=1), thread) == {"log": [1]}


def test_a_call_with_a_thread_of_its_own_is_no_subgraph(saver, thread):
    other, own = (
        chain(lambda _: {"log": ["other"]}, checkpointer=saver),
        {"configurable": {"thread_id": "own"}},
    )
    chain(lambda _: other.invoke({}, own), checkpointer=saver).invoke({}, thread)
    assert other.get_state(own).values == {"log": ["other"]}


def test_every_command_for_the_parent_applies(driver):
    child = StateGraph(Log).add_node(
        "leave", lambda word: Command(graph=Command.PARENT, update={"log": [word]}, goto="z")
    )
    child.add_conditional_edges(START, lambda _: [Send("leave", "x"), Send("leave", "y")])
    builder = StateGraph(Log).add_node("child", child.compile()).add_node("z", lambda _: {"log": ["z"]})
    assert driver.invoke(builder.add_edge(START, "child").compile(), {}) == {"log": [*"xyz"]}
    with pytest.raises(InvalidUpdateError, match="no parent"):
        driver.invoke(child.compile(), {})


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_finished_child_does_not_run_again_when_its_caller_asks(saver, thread, durability):
    calls = []
    child = chain(lambda _: calls.append(1) or {"log": ["child"]})
    graph = chain(lambda _: {"log": [*child.invoke({})["log"], interrupt("?")]}, checkpointer=saver)
    graph.invoke({}, thread, durability=durability)
    assert graph.invoke(Command(resume=1), thread, durability=durability) == {"log": ["child", 1]}
    assert calls == [1]


@pytest.mark.parametrize("names", [("outer", "inner"), ("außen", "inner"), ("outer", "内")])
def test_a_namespace_names_each_node_and_task_on_the_way(names):
    def place(state, config):
        return {"namespace": config["configurable"]["checkpoint_ns"]}

    child = StateGraph(dict).add_node(names[1], place).add_edge(START, names[1]).compile()
    graph = StateGraph(dict).add_node(names[0], child).add_edge(START, names[0]).compile()
    parts = [part.split(":") for part in graph.invoke({})["namespace"].split("|")]
    assert [(name, len(task)) for name, task in parts] == [(name, 36) for name in names]
