"""Trying again asks the model, runs no tool, and changes no thread."""

import html
import re
import threading

import pytest

from agentcore import ChatAgent, ContextWindow, ModelError
from agentcore.testing import MockModel
from agentcore_console._chat.trials import OS_THREAD_NAME


def starting_points(visitor):
    return list(map(html.unescape, re.findall(r'href="(/try.*?)"', visitor.get("/thread?id=t").text)))


def try_from(visitor, address, **edits):
    """Returns the words of the newest try."""
    assert visitor.submit(address, edits) == ""
    for os_thread in threading.enumerate():
        if os_thread.name == OS_THREAD_NAME:
            os_thread.join()
    return re.split(r"Try \d+ ", visitor.words(visitor.get(address)))[1]


@pytest.fixture
def visitor(shop, console):
    """Has a thread with one turn, in which a refund was approved. No try may change that."""
    shop.agent.approve(shop.agent.chat("look up 2, refund 3", thread="t").pending[0])
    before = shop.saver.verify("t")
    yield console(agent=shop.agent)
    assert shop.saver.verify("t") == before
    assert [info.id for info in shop.saver.list_threads()] == ["t"]
    assert shop.refunds == [3]


def test_calls_are_answered_from_the_record_or_said_to_be_missing_from_it(visitor):
    message = starting_points(visitor)[0]
    words = try_from(visitor, message)
    assert words.startswith("Nothing was edited.")
    assert words.count("from the record") == 2
    assert "assistant Refunded order 3." in words

    words = try_from(visitor, message, text="look up 9, look up 2")
    assert re.search("not in the record .* from the record .* assistant Order 2 was delivered.", words)
    assert "would wait for approval" in try_from(visitor, message, text="refund 4")
    assert "The message is empty" in visitor.submit(message, {"text": " "})


def test_a_reply_is_asked_for_again_and_a_result_can_be_edited(visitor):
    _, calling, _, refunded, answer = starting_points(visitor)
    assert try_from(visitor, calling).count("from the record") == 2
    assert try_from(visitor, answer).startswith("Nothing was edited. assistant Refunded order 3.")
    assert "assistant The bank refused." in try_from(visitor, refunded, text="The bank refused.")


def test_the_model_gets_what_it_got_then_with_only_the_edit(shop, console):
    model = MockModel("Noted. " * 40)
    agent = ChatAgent(
        model,
        prompt=lambda context: f"Serve {context}.",
        context_for=str.title,
        window=ContextWindow(1200, summarize=MockModel("They talked.")),
        checkpointer=shop.saver,
    )
    for number in range(14):
        agent.chat(f"Fact {number}. " * 20, thread="t", user="ada")
    _, *sent = [each.text for each in model.requests[-2].messages]
    assert "They talked." in sent[0]
    visitor = console(agent=agent)
    address = starting_points(visitor)[-4]
    assert "Serve Ada." in visitor.words(visitor.get(address))
    try_from(visitor, address, instructions="Be curt.")
    assert [each.text for each in model.requests[-1].messages] == ["Be curt.", *sent]


def test_a_failure_shows_with_its_try_and_without_the_agent_none_is_offered(shop, console):
    agent = ChatAgent(MockModel(["Hello.", ModelError("The model is down.")]), checkpointer=shop.saver)
    agent.chat("Hi", thread="t")
    visitor = console(agent=agent)
    address = starting_points(visitor)[0]
    assert "The model is down." in try_from(visitor, address)
    assert "no such message" in visitor.read("/try", id="t", at="2", message="7")
    reader = console()
    assert starting_points(reader) == []
    assert "needs the agent's code" in reader.submit(address, {})


def test_a_deleted_threads_tries_are_not_shown_with_the_next_thread_of_its_name(shop, console):
    shop.agent.chat("My password is XYLOGRAPH", thread="t")
    visitor = console(agent=shop.agent)
    address = starting_points(visitor)[0]
    assert "XYLOGRAPH" in try_from(visitor, address)

    shop.saver.delete_thread("t")
    shop.agent.chat("Hello", thread="t")

    assert starting_points(visitor)[0] == address
    assert "XYLOGRAPH" not in visitor.get(address).text
