import asyncio
import operator
import threading
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from agentcore import Message, Model
from agentcore.errors import ThreadBusyError
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.types import GraphOutput, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(*actions, schema=Log, checkpointer=None):
    builder = StateGraph(schema).add_sequence([(f"n{index}", action) for index, action in enumerate(actions)])
    return builder.add_edge(START, "n0").compile(checkpointer)


def test_updates_and_values_follow_the_steps(driver):
    graph = chain(lambda _: {"log": [1]}, lambda _: None)
    assert driver.stream(graph, {"log": [0]}, stream_mode=["values", "updates"]) == [
        ("values", {"log": [0]}),
        ("updates", {"n0": {"log": [1]}}),
        ("values", {"log": [0, 1]}),
        ("updates", {"n1": None}),
    ]


def test_a_child_streams_only_when_asked(driver):
    graph = chain(chain(lambda state, writer: writer("deep")))
    assert driver.stream(graph, {}, stream_mode="custom") == []
    [((namespace,), chunk)] = driver.stream(graph, {}, stream_mode="custom", subgraphs=True)
    assert namespace.startswith("n0:") and chunk == "deep"


def test_debug_has_checkpoints_and_tasks_in_order(driver, saver, thread):
    events = driver.stream(chain(lambda _: {"log": [1]}, checkpointer=saver), {}, thread, stream_mode="debug")
    assert [(event["step"], event["type"]) for event in events] == [
        *((-1, "checkpoint"), (0, "checkpoint"), (1, "task"), (1, "task_result"), (1, "checkpoint"))
    ]
    assert events[3]["payload"]["result"] == {"log": [1]}


def test_version_2_has_one_shape(driver):
    graph = chain(lambda _: interrupt("?"))
    output = driver.invoke(graph, {"log": [0]}, version="v2")
    assert output == GraphOutput({"log": [0]}, output.interrupts) and output.interrupts[0].value == "?"
    first, last = driver.stream(graph, {"log": [0]}, stream_mode="values", version="v2")
    assert (
        first == {"type": "values", "ns": (), "data": {"log": [0]}, "interrupts": ()} and last["interrupts"]
    )


def test_chunks_that_came_before_an_error_are_delivered():
    def fail(state, writer):
        writer("last words")
        raise ValueError("failed")

    stream = chain(fail).stream({}, stream_mode="custom")
    assert next(stream) == "last words"
    with pytest.raises(ValueError, match="failed"):
        next(stream)


async def test_a_chunk_arrives_while_its_node_still_runs():
    heard = threading.Event()

    def speak(state, writer):
        writer("hello")
        writer(heard.wait(10))
        heard.clear()

    graph = chain(speak)
    assert [heard.set() or chunk for chunk in graph.stream({}, stream_mode="custom")] == ["hello", True]
    heard.clear()
    assert [heard.set() or chunk async for chunk in graph.astream({}, stream_mode="custom")] == [
        "hello",
        True,
    ]


def test_a_quick_branchs_update_does_not_wait_for_a_slow_one():
    heard = threading.Event()
    builder = (
        StateGraph(Log)
        .add_node("a_slow", lambda _: {"log": [heard.wait(10)]})
        .add_node("b_quick", lambda _: None)
    )
    stream = builder.add_edge(START, "a_slow").add_edge(START, "b_quick").compile().stream({})
    assert [heard.set() or chunk for chunk in stream] == [{"b_quick": None}, {"a_slow": {"log": [True]}}]


@pytest.mark.parametrize("mode", ["updates", "custom"])
async def test_no_step_starts_before_the_consumer_asks(mode):
    ran = []
    graph = chain(lambda state, writer: writer(1), lambda state: ran.append("second"))
    stream, async_stream = graph.stream({}, stream_mode=mode), graph.astream({}, stream_mode=mode)
    next(stream), await anext(async_stream)
    await asyncio.sleep(0.05)
    assert ran == []
    stream.close(), await async_stream.aclose()


def test_a_langchain_model_streams_its_tokens_under_invoke(driver):
    def answer(state):
        quiet = GenericFakeChatModel(messages=iter(["hidden"]), tags=["nostream"])
        quiet.invoke("hi")
        return {
            "messages": GenericFakeChatModel(messages=iter([AIMessage("two words")])).invoke(
                state["messages"]
            )
        }

    chunks = driver.stream(chain(answer, schema=MessagesState), {"messages": "hi"}, stream_mode="messages")
    assert [(token.content, about["langgraph_node"]) for token, about in chunks] == [
        *(("two", "n0"), (" ", "n0"), ("words", "n0"))
    ]


def test_our_own_model_streams_its_tokens_and_its_reply_is_not_repeated(driver):
    class Words(Model):
        def generate(self, request):
            yield from ("two ", "words")

    graph = chain(
        lambda state: {"messages": Words().invoke(state["messages"])},
        lambda state: {"messages": [*state["messages"], Message("assistant", "new")]},
        schema=MessagesState,
    )
    chunks = driver.stream(graph, {"messages": Message("user", "hi")}, stream_mode="messages")
    assert [message.content for message, _ in chunks] == ["two ", "words", "new"]


def test_a_misspelt_mode_or_option_gets_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'updates'"):
        next(chain(len).stream({}, stream_mode="update"))
    with pytest.raises(TypeError, match="Did you mean 'subgraphs'"):
        chain(len).invoke({}, subgraph=True)


def test_print_mode_prints_and_changes_no_result(driver, capsys):
    assert driver.invoke(chain(lambda _: {"log": [1]}), {}, print_mode="updates") == {"log": [1]}
    assert capsys.readouterr().out == "[updates] {'n0': {'log': [1]}}\n"


async def break_out_of_stream(graph, input, thread, started):
    async for _ in graph.astream(input, thread, stream_mode="custom"):
        break


async def break_out_of_events(graph, input, thread, started):
    async for _ in graph.astream_events(input, thread):
        await started.wait()
        break


async def cancel_without_waiting(graph, input, thread, started):
    call = asyncio.create_task(graph.ainvoke(input, thread))
    await started.wait()
    call.cancel()


@pytest.mark.parametrize("leave", [break_out_of_stream, break_out_of_events, cancel_without_waiting])
async def test_a_thread_is_free_right_after_its_run_was_left_inside_a_node(saver, thread, leave):
    started = asyncio.Event()

    async def answer(state, writer):
        if state["log"] == ["first"]:
            writer("token")
            started.set()
            await asyncio.Event().wait()
        return {"log": ["answer"]}

    graph = chain(answer, checkpointer=saver)
    await leave(graph, {"log": ["first"]}, thread, started)
    assert await graph.ainvoke({"log": ["second"]}, thread) == {"log": ["first", "second", "answer"]}


async def test_a_call_that_is_made_twice_at_once_runs_once_however_quick_it_is(saver, thread):
    async def answer(state):
        return {"log": ["answer"]}

    graph = chain(answer, checkpointer=saver)
    calls = [graph.ainvoke({"log": []}, thread) for _ in range(2)]
    first, second = await asyncio.gather(*calls, return_exceptions=True)
    assert (first, type(second)) == ({"log": ["answer"]}, ThreadBusyError)


def test_an_invoked_graph_streams_only_the_keys_of_its_output(driver):
    class WithDraft(Log):
        draft: str

    builder = StateGraph(WithDraft, output_schema=Log).add_node("write", lambda _: {"log": [1], "draft": "x"})
    child = builder.add_edge(START, "write").compile()
    modes = ["updates", "values"]
    shown = [("updates", {"write": {"log": [1]}}), ("values", {"log": [1]})]
    assert driver.invoke(child, {}, stream_mode=modes)[-2:] == shown
    chunks = driver.stream(chain(child), {}, stream_mode=modes, subgraphs=True)
    assert [(mode, chunk) for namespace, mode, chunk in chunks if namespace][-2:] == shown
    assert driver.stream(child, {}) == [{"write": {"log": [1], "draft": "x"}}]
