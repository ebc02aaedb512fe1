"""Whose context a run gets, and which agent may run a thread."""

from typing import Annotated

import pytest

from agentcore import ChatAgent, FromContext, Message, ToolCall, tool
from agentcore.testing import MockModel

ADA = {"customer": "ada"}


@pytest.fixture
def bank(shop):
    """Builds agents whose model calls the tool that a message names. Each call adds to `bank.served`."""

    @tool(approve=True)
    def credit(customer: Annotated[str, FromContext("customer")]) -> str:
        bank.served.append(customer)
        return "Credited."

    def balance(customer: Annotated[str, FromContext("customer")]) -> str:
        bank.served.append(customer)
        return "12.50"

    def teller(request):
        last = request.messages[-1]
        return ToolCall(id=str(len(request.messages)), name=last.text) if last.role == "user" else "Done."

    def bank(**settings):
        settings = {"name": "bank", "tools": [credit, balance], "checkpointer": shop.saver} | settings
        return ChatAgent(MockModel(teller), **settings)

    bank.served = []
    return bank


def test_a_thread_runs_with_its_users_context(bank, console):
    agent = bank(context_for=lambda user: {"customer": user})
    agent.chat("credit", thread="t", user="bob")
    visitor = console(agent=agent, context=ADA)

    visitor.submit("/decide", *visitor.forms("/inbox", "/decide"), action="approve")
    visitor.submit("/chat", {"thread": "t", "text": "balance"})
    visitor.submit("/chat", {"thread": "the operator's", "text": "balance"})
    assert bank.served == ["bob", "bob", "ada"]


def test_the_consoles_context_never_reaches_a_users_thread(bank, console):
    agent = bank()
    agent.chat("credit", thread="t", user="bob", context={"customer": "bob"})
    visitor = console(agent=agent, context=ADA)

    page = visitor.submit("/decide", *visitor.forms("/inbox", "/decide"), action="approve")
    assert "give the ChatAgent context_for=" in page
    assert "To answer here" in console(agent=agent.graph, context=ADA).read("/inbox")
    assert agent.pending("t")
    visitor.submit("/chat", {"thread": "t", "text": "balance"})
    assert bank.served == []


def test_open_calls_are_continued_through_the_agent(bank, console):
    events = []
    agent = bank(context_for=lambda user: {"customer": user}, sinks=[events.append])
    agent.chat("balance", thread="t", user="bob")
    asked = {"messages": [Message("user", "balance")]}
    config = {"configurable": {"thread_id": "t"}}
    agent.graph.invoke(asked, config, context={"customer": "bob"}, interrupt_before=["tools"])
    events.clear()
    visitor = console(agent=agent, context=ADA)

    visitor.submit("/continue", *visitor.forms("/thread", "/continue", id="t"))
    assert (bank.served, events[-1].text) == (["bob", "bob"], "Done.")


def test_a_threads_agent_and_user_are_shown_and_found(bank, console):
    bank().chat("credit", thread="t", user="<b>ob", context=ADA, metadata={"plan": "pro"})
    visitor = console(agent=bank())

    assert "t agent=bank user=<b>ob plan=pro credit" in visitor.read("/", q="bank <b>ob")
    assert "No thread matches" in visitor.read("/", q="agentcore")
    assert "Agent bank User <b>ob plan pro" in visitor.read("/timeline", id="t")
    assert "agent=bank user=<b>ob" in visitor.read("/inbox")
    assert "agent=bank user=<b>ob" in visitor.read("/chat", id="t")


def test_another_agents_thread_is_shown_and_not_run(bank, console):
    [approval] = bank().chat("credit", thread="t", context=ADA).pending
    visitor = console(agent=bank(name="mail"), context=ADA)

    for path in ("/inbox", "/thread", "/chat"):
        page = visitor.read(path, id="t")
        assert "To answer here" in page and "Approve" not in page and "Send" not in page
    forged = {"thread": "t", "id": approval.id, "digest": approval.digest, "action": "approve", "text": "Hi"}
    for action in ("/decide", "/chat"):
        assert "belongs to the agent 'bank'" in visitor.submit(action, forged)
    assert bank.served == []

    renamed = console(agent=bank(name="savings", aliases=["bank"]), context=ADA)
    renamed.submit("/decide", *renamed.forms("/inbox", "/decide"), action="approve")
    assert bank.served == ["ada"]
