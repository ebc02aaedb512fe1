"""A thread outlives its history, its graph's names, and its writers."""

import asyncio
import operator
import threading
from typing import Annotated, TypedDict

import pytest

from agentcore._journal.pruning import prune
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import InvalidUpdateError, ResumeError, ThreadBusyError, UnknownNodeError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Send, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def checkout(saver, payments, *, name="pay", schema=Log, **options):
    def pay(state, runtime):
        runtime.effect("pay", lambda: payments.append(runtime.idempotency_key))
        return {"visits": state.get("visits", 0) + 1, "answer": interrupt("mail it?")}

    session = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(True)
    builder = StateGraph(schema).add_node(
        name, lambda _: {"log": [session.invoke({"note": "x" * 200})["visits"]]}, **options
    )
    builder.add_node("pack", lambda _: {"log": ["packed"]}).add_node("ship", lambda _: {"log": ["shipped"]})
    builder.add_conditional_edges(START, lambda _: [Send(name, 0), "pack"])
    return builder.add_edge([name, "pack"], "ship").compile(saver)


def test_a_pruned_thread_goes_on_and_repeats_nothing(saver, thread):
    payments = []
    graph = checkout(saver, payments)
    graph.invoke({}, thread)
    graph.invoke(Command(resume=1), thread)
    assert prune(saver, "t") > 0
    graph.invoke({}, thread)
    graph.update_state(thread, {"log": ["edit"]})
    before = graph.get_state(thread)
    assert prune(saver, "t") > 0 and prune(saver, "t") == 0
    assert next(graph.get_state_history(thread))._replace(next=before.next) == before._replace(
        parent_config=None
    )
    with pytest.raises(ResumeError, match="continue with None"):  # What the edit replaced is gone.
        graph.invoke(Command(resume=2), thread)
    graph.invoke(None, thread)
    assert graph.invoke(Command(resume=2), thread) == {
        "log": ["packed", 1, "shipped", "packed", "edit", 2, "shipped"]
    }
    assert len(set(payments)) == len(payments) == 2
    assert graph.replay(thread).departure is None


def test_pruning_keeps_an_open_question(saver, thread):
    graph = checkout(saver, payments := [])
    [question] = graph.invoke({}, thread)["__interrupt__"]
    prune(saver, "t")
    assert graph.invoke(Command(resume={question.id: 1}), thread) == {"log": ["packed", 1, "shipped"]}
    assert len(payments) == 1


def test_a_renamed_node_keeps_its_question_its_effects_and_its_session(saver, thread):
    payments = []
    [question] = checkout(saver, payments).invoke({}, thread)["__interrupt__"]
    with pytest.raises(UnknownNodeError, match=r"aliases=\['pay'\]"):
        checkout(saver, payments, name="charge").invoke(None, thread)
    renamed = checkout(saver, payments, name="charge", aliases=["pay"])
    assert renamed.get_state(thread).next == ("charge",)
    assert renamed.invoke(Command(resume={question.id: 1}), thread) == {"log": ["packed", 1, "shipped"]}
    renamed.invoke({}, thread)
    again = checkout(saver, payments, name="bill", aliases=["pay", "charge"])
    assert again.invoke(Command(resume=1), thread)["log"][-2] == len(payments) == 2


def test_a_key_can_be_added_to_the_state_and_dropped_and_brought_back(saver, thread):
    class Wider(Log):
        tags: Annotated[list, operator.add]

    def run(schema, input):
        return (
            StateGraph(schema)
            .add_node("a", lambda _: None)
            .add_edge(START, "a")
            .compile(saver)
            .invoke(input, thread)
        )

    run(Log, {"log": [1]})
    assert run(Wider, {"tags": ["new"]}) == {"log": [1], "tags": ["new"]}
    assert run(Log, {"log": [2]}) == {"log": [1, 2]}
    assert run(Wider, {"log": [3]}) == {"log": [1, 2, 3], "tags": ["new"]}


def test_the_index_has_each_threads_status_and_metadata(saver):
    def node(state):
        assert saver.get_thread(state["log"][0]).status == "running"
        return {"paused": lambda: interrupt("?"), "failed": lambda: 1 / 0}.get(state["log"][0], dict)()

    graph = (
        StateGraph(Log).add_sequence([node, ("end", lambda _: None)]).add_edge(START, "node").compile(saver)
    )
    for status in ("finished", "paused", "failed", "stopped"):
        stream = graph.stream(
            {"log": [status]}, {"thread_id": status, "metadata": {"is_ok": status == "finished"}}
        )
        try:
            next(stream) if status == "stopped" else list(stream)
        except ZeroDivisionError:
            assert status == "failed"
        stream.close()
        assert [info.id for info in saver.find_threads(status=status)] == [status]
    assert [info.id for info in saver.find_threads(metadata={"is_ok": False})] == [
        "stopped",
        "failed",
        "paused",
    ]


def test_a_writer_may_wait_for_its_turn(saver, thread):
    started, release = threading.Event(), threading.Event()
    graph = (
        StateGraph(Log)
        .add_node("a", lambda _: (started.set(), release.wait(30), None)[2])
        .add_edge(START, "a")
        .compile(saver)
    )
    holder = threading.Thread(target=graph.invoke, args=({"log": [1]}, thread))
    holder.start()
    started.wait()
    with pytest.raises(ThreadBusyError):
        graph.invoke({"log": ["refused"]}, thread, wait_if_busy=0.01)
    threading.Timer(0.05, release.set).start()
    assert graph.invoke({"log": [2]}, thread, wait_if_busy=30) == {"log": [1, 2]}
    holder.join()


async def test_coroutines_that_wait_all_get_their_turn(saver, thread):
    async def node(state):
        await asyncio.sleep(0)

    graph = StateGraph(Log).add_node(node).add_edge(START, "node").compile(saver)
    await asyncio.gather(*(graph.ainvoke({"log": [n]}, thread, wait_if_busy=30) for n in range(8)))
    assert sorted(graph.get_state(thread).values["log"]) == list(range(8))


def test_a_session_below_a_called_subgraph_is_read_from_its_file(tmp_path, thread):
    def nested(saver):
        inner = StateGraph(Log).add_node("ask", lambda _: {"log": [interrupt("sure?")]})
        middle = StateGraph(Log).add_node("in", inner.add_edge(START, "ask").compile(True))
        outer = StateGraph(Log).add_node("mid", middle.add_edge(START, "in").compile())
        return outer.add_edge(START, "mid").compile(saver)

    with SqliteSaver(tmp_path / "db") as saver:
        nested(saver).invoke({"log": ["x" * 2000]}, thread)
    with SqliteSaver(tmp_path / "db") as saver:
        assert nested(saver).invoke(Command(resume="yes"), thread)["log"][-2:] == ["x" * 2000, "yes"]


def test_a_finished_thread_outlives_the_node_that_ran_last(saver, thread):
    def graph_of(name):
        return StateGraph(Log).add_node(name, lambda _: {"log": [name]}).add_edge(START, name).compile(saver)

    graph_of("old").invoke({}, thread)
    graph = graph_of("new")
    assert [each.next for each in graph.get_state_history(thread)] == [(), ("old",), (START,)]
    with pytest.raises(InvalidUpdateError, match="old ran last, and is gone"):
        graph.update_state(thread, {"log": ["edit"]})
    assert graph.invoke({}, thread) == {"log": ["old", "new"]}
