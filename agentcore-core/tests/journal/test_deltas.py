import operator
import random
from functools import partial
from typing import Annotated, TypedDict

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from agentcore import Message
from agentcore._journal.values.images import Image
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, MessagesState, Send, StateGraph, add_messages

THREAD = {"configurable": {"thread_id": "t"}}


def one_node(schema, action, saver):
    return StateGraph(schema).add_node("node", action).add_edge(START, "node").compile(saver)


item = st.integers() | st.text(max_size=80) | st.lists(st.integers(), max_size=3)
edit = st.tuples(st.sampled_from("ab"), st.integers(0, 40), st.integers(0, 3), st.lists(item, max_size=20))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(edit, max_size=8))
def test_replaying_deltas_gives_every_state(edits):
    image, state, deltas = Image(), {"a": [], "b": []}, []
    for key, at, removed, inserted in [("a", 0, 0, []), ("b", 0, 0, []), *edits]:
        state[key][at : at + removed] = inserted
        deltas.append((image.update({key: state[key]}), Image))
    assert Image.replay(deltas, 0).values() == image.values() == state


def test_changing_an_object_later_never_changes_history():
    class Nested(TypedDict):
        rows: Annotated[list, operator.iadd]

    def scribble(state):
        for row in state["rows"]:
            row.append("x")
        return {"rows": [[]]}

    graph = one_node(Nested, scribble, InMemorySaver())
    for _ in range(2):
        graph.invoke({}, THREAD)["rows"].append("caller's")
    ends = [each.values["rows"] for each in graph.get_state_history(THREAD) if not each.next]
    assert ends == [[["x"], []], [[]]]


def chat_on_disk(path, turns):
    """The bytes on disk after a chat of 400-byte messages."""
    text = random.Random(0).randbytes
    with SqliteSaver(path) as saver:
        graph = one_node(MessagesState, lambda _: {"messages": Message("ai", text(200).hex())}, saver)
        for _ in range(turns):
            last = graph.invoke({"messages": Message("user", text(200).hex())}, THREAD)
    with SqliteSaver(path) as saver:
        assert one_node(MessagesState, len, saver).get_state(THREAD).values == last
    return path.stat().st_size


def test_a_chats_storage_grows_with_its_text(tmp_path):
    short, long = chat_on_disk(tmp_path / "short", 200), chat_on_disk(tmp_path / "long", 2000)
    assert short < 1_000_000 and long < 12 * short


@pytest.mark.parametrize(
    "grow",
    [
        lambda value, text: {"log": [*value.get("log", ()), {"text": text}]},
        lambda value, text: {**value, text[:8]: text},
        lambda value, text: {"window": [*value.get("window", ())[-40:], [text]]},
    ],
    ids=["nested list", "dict", "sliding window"],
)
def test_a_mutable_value_stores_only_its_difference(grow):
    saver, text = InMemorySaver(), random.Random(0).randbytes
    graph = one_node(dict, lambda state: {"value": grow(state.get("value", {}), text(100).hex())}, saver)
    for _ in range(200):
        graph.invoke({}, THREAD)
    assert sum(len(record.body) for record in saver.read_records("t")) < 200 * 1500
    last, before = list(graph.get_state_history(THREAD, limit=2))
    assert before.tasks[0].result == last.values


def test_a_long_thread_is_read_from_its_last_snapshot(tmp_path):
    class Counting(SqliteSaver):
        reads = 0

        def scan_records(self, *place):
            for record in super().scan_records(*place):
                self.reads += 1
                yield record

    def counter(saver):
        builder = StateGraph(int).add_node("add", lambda n: n + 1).add_edge(START, "add")
        return builder.add_conditional_edges("add", lambda n: "add" if n < 3000 else []).compile(saver)

    with SqliteSaver(tmp_path / "db") as writer, Counting(tmp_path / "db") as reader:
        counter(writer).invoke(0, THREAD)
        assert counter(reader).get_state(THREAD).values == 3000
        assert reader.reads < 200


class Chat(pydantic.BaseModel):
    messages: Annotated[list, add_messages]


@pytest.mark.parametrize("schema", [MessagesState, Chat])
@pytest.mark.parametrize("make_message", [partial(Message, "ai"), AIMessage], ids=["ours", "langchain's"])
def test_passing_the_state_to_subgraphs_and_sends_stores_it_once(tmp_path, schema, make_message):
    def build(saver):
        def reply(state):
            return {"messages": make_message(text(200).hex())}

        builder = StateGraph(schema).add_node("child", one_node(schema, one_node(schema, reply, None), None))
        builder.add_conditional_edges(START, lambda state: Send("child", state))
        return builder.compile(saver)

    text, sizes = random.Random(0).randbytes, []
    with SqliteSaver(tmp_path / "db") as saver, SqliteSaver(tmp_path / "db") as reader:
        graph = build(saver)
        for turns in (20, 40):
            for _ in range(turns):
                last = graph.invoke({"messages": make_message(text(200).hex())}, THREAD)
            sizes.append(sum(len(record.body) for record in saver.read_records("t")))
        assert sizes[1] < 4 * sizes[0]
        call = next(
            each.tasks[0] for each in build(reader).get_state_history(THREAD) if each.next == ("child",)
        )
        child_end, *_, child_start = build(reader).get_state_history(call.state)
        assert call.result == child_end.values == last
        assert child_start.tasks[0].result == {"messages": last["messages"][:-1]}


@pytest.mark.parametrize("has_fork", [False, True])
def test_a_page_of_history_is_a_slice_of_it_and_skips_what_is_newer(has_fork):
    class Counting(InMemorySaver):
        reads = 0

        def scan_records(self, *place):
            for record in super().scan_records(*place):
                self.reads += 1
                yield record

    builder = StateGraph(int).add_node("add", lambda n: n + 1).add_edge(START, "add")
    builder.add_conditional_edges("add", lambda n: "add" if n < 300 else [])
    graph = builder.compile(saver := Counting())
    graph.invoke(0, THREAD)
    if has_fork:
        graph.invoke(None, list(graph.get_state_history(THREAD))[-9].config)
    history = list(graph.get_state_history(THREAD))
    for at in (0, 150, len(history) - 10):
        saver.reads = 0
        page = graph.get_state_history(THREAD, before=history[at].config, limit=3)
        assert list(page) == history[at + 1 : at + 4]
    assert has_fork or saver.reads < 20
