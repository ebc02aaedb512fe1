"""What a tool tells a reviewer of a call, and what it knows of its turn."""

import asyncio

import pytest

from agentcore import ChatAgent, ToolCall, ToolContext, ToolError, event_to_dict, tool
from agentcore.testing import MockModel


def model_that_calls(name, **args):
    def reply(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else ToolCall(id="c1", name=name, args=args)

    return MockModel(reply)


class Shop:
    def __init__(self):
        self.price = 10
        self.paid = []

        @tool(approve=True, preview=self.preview)
        def buy(count: int) -> str:
            self.paid.append(count * self.price)
            return "Bought."

        self.agent = ChatAgent(model_that_calls("buy", count=2), tools=[buy], checkpointer="memory:")

    def preview(self, arguments):
        if isinstance(self.price, Exception):
            raise self.price
        return f"It costs {arguments['count'] * self.price}."


@pytest.mark.parametrize("is_async", [False, True])
def test_an_approval_has_its_preview_which_is_made_only_once(is_async):
    shop = Shop()
    agent = shop.agent
    reply = asyncio.run(agent.achat("Buy", thread="t")) if is_async else agent.chat("Buy", thread="t")
    [approval] = agent.pending("t")
    assert approval.preview == event_to_dict(reply.pending[0])["preview"] == "It costs 20."

    shop.price = 11
    assert agent.approve(approval).text == "Bought."
    shop.price = ToolError("Sold out.")
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ToolError("Sold out."), "Error: Sold out."),
        (KeyError("sk-secret"), "Error: The preview of buy raised KeyError, so it did not run."),
    ],
)
def test_nobody_is_asked_about_a_call_whose_preview_raises(error, text):
    shop = Shop()
    shop.price = error
    reply = shop.agent.chat("Buy", thread="t")
    assert (reply.text, reply.pending, shop.paid) == (text, (), [])


@pytest.mark.parametrize(
    ("price", "edit", "paid"), [(10, None, [20]), (99, None, []), (10, {"count": 1}, [10])]
)
def test_a_call_that_was_set_aside_runs_only_as_it_was_shown(price, edit, paid):
    shop = Shop()
    shop.agent.chat("Buy", thread="t", may_approve=False)
    [approval] = shop.agent.pending("t")
    shop.price = price
    reply = shop.agent.approve(approval, args=edit)
    assert shop.paid == paid
    assert ("has changed since it was shown" in reply.text) == (not paid)


def test_a_turns_id_is_its_messages_across_an_approval_and_in_an_inner_agent():
    @tool(approve=True)
    def which_turn(call: ToolContext) -> str:
        return call.turn_id

    inner = ChatAgent(model_that_calls("which_turn"), tools=[which_turn], name="inner")
    agent = ChatAgent(
        model_that_calls("inner", request="Go"), tools=[inner.as_tool()], checkpointer="memory:"
    )

    told = [agent.approve(agent.chat(text, thread="t").pending[0]).text for text in ("One", "Two")]
    assert told == [message.id for message in agent.history("t") if message.role == "user"]
    assert ToolContext().turn_id is None
