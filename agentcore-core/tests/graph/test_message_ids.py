"""The ids of an input's messages: from a run's id, and on a fork."""

import uuid

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import START, MessagesState, StateGraph, add_messages
from agentcore.types import Command, Overwrite

THREAD = {"configurable": {"thread_id": "1"}}
RUN = uuid.UUID(int=17)


@pytest.fixture
def graph():
    builder = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("assistant", "Hello")]})
    return builder.add_edge(START, "reply").compile(InMemorySaver())


def ids(result):
    return [message.id for message in result["messages"]]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_fork_from_an_input_keeps_its_messages_ids(graph, durability):
    question, reply = ids(graph.invoke({"messages": "Hi"}, THREAD))
    *_, first = graph.get_state_history(THREAD)

    again, other_reply = ids(graph.invoke(None, first.config, durability=durability))
    assert again == question
    assert other_reply != reply
    assert graph.replay(THREAD).departure is None


def test_a_run_id_names_the_inputs_messages_once(graph, caplog):
    config = {"configurable": {"thread_id": "1", "run_id": str(RUN)}}
    assert ids(graph.invoke({"messages": "Hi"}, config))[0] == str(uuid.uuid5(RUN, "input:messages:0"))

    assert len(set(ids(graph.invoke({"messages": "Hi again"}, config)))) == 4
    assert "reuses" in caplog.text
    assert graph.replay(THREAD).departure is None


def test_a_run_id_in_the_metadata_names_nothing_even_in_a_replay(graph):
    graph.invoke({"messages": "Hi"}, {**THREAD, "metadata": {"run_id": str(RUN)}})
    assert graph.replay(THREAD).departure is None


@pytest.mark.parametrize(
    "write", [Overwrite(["New"]), {"__overwrite__": ["New"]}, {"type": "__overwrite__", "value": ["New"]}]
)
def test_each_spelling_of_an_overwrite_replaces_the_conversation(graph, write):
    graph.invoke({"messages": "Hi"}, THREAD)
    assert [each.text for each in graph.invoke({"messages": write}, THREAD)["messages"]] == ["New", "Hello"]
    result = graph.invoke(Command(update={"messages": write}), THREAD)
    assert [each.text for each in result["messages"]] == ["New"]


def test_a_replacement_drops_no_message_that_shares_its_id():
    old = [{"role": "user", "content": text, "id": "1"} for text in ("a", "b")]
    merged = add_messages(old, {"role": "user", "content": "c", "id": "1"})
    assert [each.text for each in merged] == ["a", "c"]
