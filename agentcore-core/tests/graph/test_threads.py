import operator
from typing import Annotated, TypedDict

import pytest

from agentcore.errors import InvalidUpdateError, ThreadBusyError, UnknownNodeError
from agentcore.graph import END, START, StateGraph
from agentcore.types import Command, Send, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def says(word):
    return lambda state: {"log": [word]}


def chain(saver, **options):
    builder = StateGraph(Log).add_sequence([("a", says("a")), ("b", says("b"))])
    return builder.add_edge(START, "a").compile(saver, **options)


def test_history_has_the_input_and_every_step(saver, thread):
    graph = chain(saver)
    graph.invoke({"log": [0]}, {**thread, "metadata": {"user": "ann"}})
    history = list(graph.get_state_history(thread))
    assert [
        (each.metadata["step"], each.metadata["source"], each.next, each.values["log"]) for each in history
    ] == [
        (2, "loop", (), [0, "a", "b"]),
        (1, "loop", ("b",), [0, "a"]),
        (0, "loop", ("a",), [0]),
        (-1, "input", (START,), []),
    ]
    assert [each.parent_config for each in history] == [*(each.config for each in history[1:]), None]
    assert history[1].tasks[0].result == {"log": ["b"]} and history[1].metadata["user"] == "ann"
    assert graph.get_state(history[1].config) == history[1]
    assert list(graph.get_state_history(thread, before=history[0].config, limit=1)) == [history[1]]
    assert list(graph.get_state_history(thread, filter={"source": "input"})) == [history[3]]
    assert saver.get(thread)["channel_values"] == {"log": [0, "a", "b"]}


def test_exit_durability_saves_only_the_last_checkpoint(saver, thread):
    graph = chain(saver)
    for _ in range(2):
        graph.invoke({}, thread, durability="exit")
    assert [each.values["log"] for each in graph.get_state_history(thread)] == [[*"abab"], [*"ab"]]


def test_secrets_in_the_config_stay_out_of_checkpoints(saver):
    config = {"configurable": {"thread_id": 7, "model": "small", "openai_api_key": "sk-1", "Token": "sk-2"}}
    graph = chain(saver)
    graph.invoke({}, config)
    assert graph.get_state(config).metadata["model"] == "small"
    assert not any(b"sk-" in record.body for record in saver.read_records("7"))


def test_a_checkpointer_needs_a_thread_and_a_thread_a_checkpointer(saver, thread):
    with pytest.raises(ValueError, match="thread_id"):
        chain(saver).invoke({})
    with pytest.raises(ValueError, match="checkpointer"):
        chain(None).get_state(thread)
    assert chain(saver).get_state(thread).values == {}


def test_after_a_failure_only_the_unfinished_tasks_run(driver, saver, thread):
    calls = []

    def flaky(state):
        calls.append("flaky")
        if calls.count("flaky") == 1:
            raise ConnectionError("down")
        return {"log": ["flaky"]}

    async def steady_async(state):
        return steady(state)

    def steady(state):
        calls.append("steady")
        return {"log": ["steady"]}

    builder = StateGraph(Log).add_node(flaky).add_edge(START, "flaky").add_edge(START, "steady")
    graph = builder.add_node("steady", steady if type(driver).__name__ == "Sync" else steady_async).compile(
        saver
    )
    with pytest.raises(ConnectionError):
        driver.invoke(graph, {}, thread)
    assert graph.get_state(thread).tasks[0].error == "ConnectionError('down')"
    assert driver.invoke(graph, None, thread) == {"log": ["flaky", "steady"]}
    assert calls.count("steady") == 1


def test_an_edit_acts_as_a_nodes_result(saver, thread):
    graph = chain(saver, interrupt_before=["a"])
    graph.invoke({}, thread)
    config = graph.update_state(thread, {"log": ["edit"]}, as_node="a")
    assert graph.get_state(thread).config == config and graph.get_state(thread).next == ("b",)
    assert graph.invoke(None, thread) == {"log": ["edit", "b"]}


def test_an_edit_as_end_clears_what_is_next(saver, thread):
    graph = chain(saver, interrupt_before=["b"])
    graph.invoke({}, thread)
    graph.update_state(thread, None, as_node=END)
    assert graph.invoke(None, thread) == {"log": ["a"]}


def test_an_edit_in_a_paused_step_neither_loses_nor_repeats_its_finished_tasks(saver, thread):
    calls = []

    def work(item):
        answer = interrupt(item) if item == "ask" else calls.append(item)
        return {"log": [answer or item]}

    builder = StateGraph(Log).add_node(work).add_node("after", says("after")).add_edge("work", "after")
    graph = builder.add_conditional_edges(
        START, lambda _: [Send("work", "ask"), Send("work", "pay")]
    ).compile(saver)
    graph.invoke({}, thread)
    graph.update_state(thread, {"log": ["edit"]})
    assert graph.get_state(thread).next == ("work",)
    assert graph.invoke(Command(resume="yes"), thread) == {"log": ["pay", "edit", "yes", "after"]}
    assert calls == ["pay"]


def test_an_edit_is_the_way_out_of_writes_that_conflict(saver, thread):
    builder = StateGraph(dict).add_node("a", lambda _: {"x": 1}).add_node("b", lambda _: {"x": 2})
    graph = builder.add_edge(START, "a").add_edge(START, "b").compile(saver)
    with pytest.raises(InvalidUpdateError):
        graph.invoke({"x": 0}, thread)
    assert graph.get_state(thread).values == {"x": 0}
    graph.update_state(thread, {"x": 3}, as_node="a")
    assert graph.invoke(None, thread) == {"x": 3}


def test_running_from_an_old_checkpoint_forks(driver, saver, thread):
    graph = chain(saver)
    graph.invoke({}, thread)
    end, before_b, *_ = graph.get_state_history(thread)
    assert driver.invoke(graph, None, graph.update_state(before_b.config, {"log": ["edit"]})) == {
        "log": ["a", "edit", "b"]
    }
    assert driver.invoke(graph, None, before_b.config) == {"log": ["a", "b"]}
    assert [each.metadata["source"] for each in graph.get_state_history(thread, limit=4)] == [
        *("loop", "fork", "loop", "update")
    ]
    assert graph.get_state(end.config) == end


def test_a_renamed_node_is_an_error_and_the_old_graph_still_resumes(saver, thread):
    def build(name):
        return (
            StateGraph(Log)
            .add_node(name, lambda _: {"log": [interrupt("?")]})
            .add_edge(START, name)
            .compile(saver)
        )

    build("review").invoke({}, thread)
    with pytest.raises(UnknownNodeError, match="'review'"):
        build("check").invoke(Command(resume=1), thread)
    assert build("review").invoke(Command(resume=1), thread) == {"log": [1]}


def test_a_second_writer_is_refused_while_a_task_runs(saver, thread):
    def intrude(state):
        with pytest.raises(ThreadBusyError):
            chain(saver).invoke({}, thread)
        return {"log": ["refused"]}

    graph = StateGraph(Log).add_node(intrude).add_edge(START, "intrude").compile(saver)
    assert graph.invoke({}, thread) == {"log": ["refused"]}


def test_a_suspended_stream_gives_way_and_cannot_go_on(saver, thread):
    graph = chain(saver)
    stream = graph.stream({}, thread)
    assert next(stream) == {"a": {"log": ["a"]}}
    assert graph.invoke(None, thread) == {"log": ["a", "b"]}
    with pytest.raises(ThreadBusyError, match="took over"):
        next(stream)


@pytest.mark.parametrize("mode", ["updates", ["updates", "custom"]])
async def test_a_thread_can_be_resumed_inside_its_streams_loop(saver, thread, mode):
    child = (
        StateGraph(Log).add_node("ask", lambda _: {"log": [interrupt("?")]}).add_edge(START, "ask").compile()
    )
    graph = StateGraph(Log).add_node("child", child).add_edge(START, "child").compile(saver)
    results = []
    for _ in graph.stream({}, thread, stream_mode=mode, subgraphs=True):
        results = results or [graph.invoke(Command(resume=1), thread)]
    saver.delete_thread("t")
    async for _ in graph.astream({}, thread, stream_mode=mode, subgraphs=True):
        results[1:] = results[1:] or [await graph.ainvoke(Command(resume=2), thread)]
    assert results == [{"log": [1]}, {"log": [2]}]


@pytest.mark.parametrize(("breakpoints", "pending"), [(["tool"], ()), ([], ("tool",))])
def test_an_edit_withdraws_its_nodes_sends_only_until_their_step_has_begun(
    saver, thread, breakpoints, pending
):
    builder = StateGraph(Log).add_node("model", lambda _: Command(goto=Send("tool", "pay?")))
    graph = builder.add_node("tool", lambda call: interrupt(call)).add_edge(START, "model").compile(saver)
    graph.invoke({}, thread, interrupt_before=breakpoints)
    graph.update_state(thread, {"log": ["no call after all"]})
    assert graph.get_state(thread).next == pending


def test_a_state_that_was_saved_with_keys_goes_on_as_one_dict(saver, thread):
    def graph_over(schema):
        return StateGraph(schema).add_node("a", lambda state: {"b": 2}).add_edge(START, "a").compile(saver)

    graph_over(dict).invoke({"a": 1}, thread)
    whole = graph_over(Annotated[dict, operator.or_])
    assert whole.get_state(thread).values == {"a": 1, "b": 2}
    whole.invoke({"c": 3}, thread)
    assert whole.get_state(thread).values == {"a": 1, "b": 2, "c": 3}
