"""A large value costs its thread's later turns nothing, and no list grows past the limit."""

import operator
import random
import tracemalloc
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import Attachment, Capabilities, ChatAgent, Message, Model, ToolCall
from agentcore._journal import pruning
from agentcore._journal.values import codec, deltas
from agentcore._journal.values.images import Image
from agentcore._journal.values.kinds import dump
from agentcore._runtime.recording import recorder
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import UnstorableValueError
from agentcore.graph import START, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}
MB = 1 << 20
DATA = random.Random(0).randbytes(4 * MB)


def allocated_by(action):
    """The most memory that it takes at once. Reading, encoding, comparing or hashing a value copies it."""
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Terse(Model):
    capabilities = Capabilities(files=True)

    def generate(self, request):
        yield (
            ToolCall(name="look_up", args={}, id="1")
            if request.messages[-1].content == "Look it up"
            else "Noted."
        )


def look_up():
    """Look it up."""
    return "Found. " * 50


class Document(TypedDict):
    content: str | bytes
    count: int


def counter(saver, action=lambda state: {"count": state["count"] + 1}):
    return StateGraph(Document).add_node("count", action).add_edge(START, "count").compile(saver)


def test_later_turns_leave_an_attachment_alone(tmp_path):
    def later_turns():
        agent.chat("Hi", thread="t")
        agent.regenerate("t")
        agent.chat("Look it up", thread="t")
        saver.delete_thread("other")
        agent.chat("Bye", thread="t")

    attachment = Attachment.from_bytes(DATA, "application/pdf")
    with SqliteSaver(tmp_path / "db") as saver:
        agent = ChatAgent(Terse(), tools=[look_up], checkpointer=saver)
        agent.chat("Look it up", thread="other")
        agent.chat("Read this", thread="t", attachments=[attachment])
        assert allocated_by(later_turns) < len(DATA) / 2
        messages = agent.history("t")
    with SqliteSaver(tmp_path / "db") as saver:
        agent = ChatAgent(Terse(), tools=[look_up], checkpointer=saver)
        assert agent.history("t") == messages
        assert messages[0].parts[1].url == attachment.url
        agent.chat("I am back", thread="t")
        assert allocated_by(later_turns) < len(DATA) / 2


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("make", [lambda: DATA * 9, DATA.hex], ids=["36 MB of bytes", "str"])
def test_later_runs_leave_a_large_key_alone(tmp_path, make, durability):
    content = make()
    with SqliteSaver(tmp_path / "db") as saver:
        graph = counter(saver)
        graph.invoke({"content": content, "count": 0}, THREAD)
        assert allocated_by(lambda: graph.invoke({}, THREAD, durability=durability)) < MB
        assert graph.get_state(THREAD).values == {"content": content, "count": 2}


def test_processes_that_take_turns_read_a_large_key_once(tmp_path):
    with SqliteSaver(tmp_path / "db") as one, SqliteSaver(tmp_path / "db") as other:
        graphs = [counter(one), counter(other)]
        graphs[0].invoke({"content": DATA, "count": 0}, THREAD)
        for graph in graphs * 4:  # A scan reads a few records more than it is asked for.
            graph.invoke({}, THREAD)
        assert allocated_by(lambda: [graph.invoke({}, THREAD) for graph in graphs]) < MB
        assert graphs[0].get_state(THREAD).values == {"content": DATA, "count": 11}


item = st.text(max_size=60) | st.builds(Message, st.just("user"), st.text(max_size=9)) | st.builds(list)
edit = st.tuples(st.integers(0, 6), st.integers(0, 6), st.lists(item, max_size=6))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(edit, max_size=8))
def test_a_large_list_can_be_edited_near_its_end(edits):
    items = ["x" * deltas.LARGE, *"abcdefghijklm"]
    image = Image()
    changes = [(image.update({"items": items}), Image)]
    for distance, removed, inserted in edits:
        before = image.copy()
        at = max(0, len(items) - distance)
        items[at : at + removed] = inserted
        changes.append((image.update({"items": items}), Image))
        assert Image.replay(changes[-1:], 0, before).values() == {"items": items}
    assert Image.replay(changes, 0).snapshot() == image.snapshot() == {"items": codec.encode(items)}


class Pile(TypedDict):
    items: Annotated[list, operator.add]


@pytest.fixture
def limit_of_1_mb(monkeypatch):
    monkeypatch.setattr(codec, "MAX_BYTES", MB)
    for module in (codec, deltas, pruning, recorder):
        monkeypatch.setattr(module, "encode", codec.make_encoder(dump, sorts_maps=False))


def test_a_list_is_refused_at_the_limit_and_one_that_is_past_it_can_be_pruned(limit_of_1_mb, monkeypatch):
    chunk = bytes(220_000)
    saver = InMemorySaver()
    builder = StateGraph(Pile).add_node("add", lambda state: {"items": [chunk]})
    graph = builder.add_edge(START, "add").compile(saver)
    for _ in range(4):
        graph.invoke({}, THREAD)
    with pytest.raises(UnstorableValueError, match="key 'items': it takes more than 1 MB"):
        graph.invoke({}, THREAD)
    assert len(graph.get_state(THREAD).values["items"]) == 4

    with monkeypatch.context() as first_release:
        first_release.setattr(deltas, "check_size", lambda size: None)
        graph.invoke(None, THREAD)
    assert saver.prune_thread("t")
    assert graph.get_state(THREAD).values["items"] == [chunk] * 5
    graph.update_state(THREAD, {"items": {"__overwrite__": []}})
    assert graph.get_state(THREAD).values["items"] == []


def test_keys_that_pass_the_limit_only_together_get_their_snapshot(limit_of_1_mb):
    text = random.Random(0).randbytes
    saver = InMemorySaver()
    graph = StateGraph(dict).add_node("idle", lambda state: None).add_edge(START, "idle").compile(saver)
    for key in "abc" * 8:
        state = graph.invoke({key: text(400_000)}, THREAD)
    assert any(len(record.body) > MB for record in saver.read_records("t"))
    assert saver.prune_thread("t")
    assert graph.get_state(THREAD).values == state
