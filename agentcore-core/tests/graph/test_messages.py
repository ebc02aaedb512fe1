import subprocess
import sys

import pytest
from langchain_core import messages as langchain

from agentcore import Message
from agentcore.graph import START, MessagesState, StateGraph, add_messages
from agentcore.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage

A, B = Message("user", "a", id="a"), Message("assistant", "b", id="b")


def contents(messages):
    return [message.content for message in messages]


def test_a_known_id_replaces_in_place():
    assert contents(add_messages([A, B], [Message("user", "c"), Message("user", "new a", id="a")])) == [
        "new a",
        "b",
        "c",
    ]


@pytest.mark.parametrize("remove", [RemoveMessage, langchain.RemoveMessage])
def test_messages_can_be_removed(remove):
    assert add_messages([A, B], remove(id="a")) == [B]
    assert add_messages([A], [A, remove(id=REMOVE_ALL_MESSAGES), B]) == [B]
    with pytest.raises(ValueError, match="'c'"):
        add_messages([A, B], remove(id="c"))


def test_shorthands_become_langchains_messages_where_that_is_installed():
    merged = add_messages(
        "hi", [("ai", "a"), {"role": "system", "content": "s"}, langchain.AIMessageChunk("c"), A]
    )
    assert [type(each).__name__ for each in merged] == [
        *("HumanMessage", "AIMessage", "SystemMessage", "AIMessage", "Message")
    ]
    assert all(message.id for message in merged)


def test_shorthands_stay_with_a_conversation_that_starts_with_our_message(saver, thread):
    graph = echo(saver)
    graph.invoke({"messages": [A, "and b"]}, thread)
    messages = graph.invoke({"messages": [("user", "c")]}, thread)["messages"]
    assert [type(each) for each in messages] == [Message] * 5


def printed_by(*lines):
    program = "\n".join(["import sys", "from agentcore.graph import add_messages", *lines])
    return subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()


@pytest.mark.processes
def test_a_shorthand_gets_the_same_class_before_and_after_langchain_is_imported():
    show = "print(type(add_messages([], 'hi')[0]).__name__)"
    assert printed_by(show, "import langchain_core.messages", show) == ["HumanMessage"] * 2


@pytest.mark.processes
@pytest.mark.parametrize(
    "start",
    [
        pytest.param("sys.modules['langchain_core'] = None; first = 'hi'", id="without langchain-core"),
        pytest.param("from agentcore import Message; first = Message('user', 'hi')", id="after one of ours"),
    ],
)
def test_our_messages_need_no_other_import(start):
    assert printed_by(
        start,
        "print([(type(m).__name__, m['role']) for m in add_messages(first, {'role': 'ai', 'content': ''})])",
        "heavy = ['langchain_core', 'asyncio', 'sqlite3', 'msgpack', 'pydantic', 'pluggy']",
        "print([name for name in heavy if sys.modules.get(name)])",
    ) == ["[('Message', 'user'), ('Message', 'assistant')]", "[]"]


def echo(saver=None):
    builder = StateGraph(MessagesState).add_node(
        "echo", lambda _: {"messages": [{"role": "ai", "content": "ok"}]}
    )
    return builder.add_edge(START, "echo").compile(saver)


def test_an_update_has_the_id_that_the_state_gets(saver, thread):
    graph = echo(saver)
    [update] = graph.stream({"messages": "hi"}, thread)
    assert update["echo"]["messages"][0]["id"] == graph.get_state(thread).values["messages"][1].id


def test_equal_turns_get_new_ids_on_a_thread_and_in_a_history_passed_back(saver, thread):
    graph, history = echo(saver), []
    for _ in range(3):
        on_thread = graph.invoke({"messages": "hi"}, thread)["messages"]
        history = echo().invoke({"messages": [*history, "hi"]})["messages"]
    assert contents(on_thread) == contents(history) == ["hi", "ok"] * 3


@pytest.mark.parametrize(
    "make", [lambda id: Message("user", "", id=id), lambda id: langchain.AIMessage("", id=id)]
)
def test_any_message_of_a_long_conversation_can_be_replaced_and_none_stays_without_an_id(make):
    chat = [make(str(n)) for n in range(600)]
    for n in range(0, 600, 7):
        merged = add_messages(chat, new := make(str(n)))
        assert len(merged) == 600 and merged[n] is new
    merged = add_messages([*chat, make(""), make(None)], make("new"))
    assert len({message.id for message in merged} - {"", None}) == 603
