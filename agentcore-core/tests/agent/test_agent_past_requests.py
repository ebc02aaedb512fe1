"""A past request is built again only as far as its digests prove it."""

from dataclasses import replace

import pytest

from agentcore import ChatAgent, ContextWindow, Message, Middleware
from agentcore.chat_state import instructions_for, rebuild_request
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel, rehearse


def look_up(order: int) -> str:
    """Find an order."""
    return "Delivered."


def last_call(saver):
    """The record of the thread's last model call, and its step."""
    return saver.read_model_calls("t")[-1], saver.read_steps("t").steps[-1]


def test_the_parts_are_those_that_the_model_got_also_after_a_summary():
    saver, model = InMemorySaver(), MockModel("Noted. " * 40)
    window = ContextWindow(1200, summarize=MockModel("They talked."))
    agent = ChatAgent(model, prompt="Be brief.", tools=[look_up], window=window, checkpointer=saver)
    for number in range(20):
        agent.chat(f"Fact {number}. " * 20, thread="t")
    instructions, *messages = model.requests[-1].messages
    assert "They talked." in messages[0].text

    found = rebuild_request(*last_call(saver), agent)
    assert found.instructions == instructions.text == "Be brief."
    assert [tool.name for tool in found.tools] == ["look_up"]
    assert [each.text for each in found.messages] == [each.text for each in messages]

    for other in (None, agent.variant(prompt="Be long.", tools=[])):
        partly = rebuild_request(*last_call(saver), other)
        assert (partly.instructions, partly.tools, partly.messages) == (None, None, found.messages)


def test_a_prompt_from_the_context_is_found_only_with_that_context():
    saver = InMemorySaver()
    agent = ChatAgent(MockModel(), prompt=lambda context: f"Help {context['name']}.", checkpointer=saver)
    agent.chat("Hi", thread="t", context={"name": "Ada"})
    found = [
        rebuild_request(*last_call(saver), agent, context=context).instructions
        for context in ({"name": "Ada"}, {"name": "Bob"}, None)
    ]
    assert found == ["Help Ada.", None, None]


def test_messages_that_middleware_has_changed_are_not_claimed():
    class Redact(Middleware):
        def around_model(self, request, proceed, turn):
            return proceed(replace(request, messages=[Message("user", "[redacted]")]))

    saver = InMemorySaver()
    agent = ChatAgent(MockModel(), middleware=[Redact()], checkpointer=saver)
    agent.chat("My card is 4242.", thread="t")
    assert rebuild_request(*last_call(saver), agent).messages is None


@pytest.mark.parametrize(("text", "roles"), [("Be long.", ["system", "user"]), ("", ["user"])])
def test_a_rehearsal_can_send_other_instructions(text, roles):
    model = MockModel()
    agent = ChatAgent(model, prompt="Be brief.", name="clerk")
    assert instructions_for(agent, {}) == ("clerk", "Be brief.")
    with rehearse(print, instructions={"clerk": text}):
        agent.chat("Hi")
    agent.chat("Hi")
    rehearsed, real = model.requests
    assert [each.role for each in rehearsed.messages] == roles
    assert rehearsed.messages[0].text == (text or "Hi")
    assert real.messages[0].text == "Be brief."
