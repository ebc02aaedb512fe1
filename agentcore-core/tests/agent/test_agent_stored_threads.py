"""fixtures/chat-v*.db is what `fill` wrote, in each version of the journal. Every release continues it."""

import shutil
from pathlib import Path
from typing import Annotated

import pytest

from agentcore import (
    Budget,
    ChatAgent,
    ContextWindow,
    FromContext,
    OutcomeUnknownError,
    Prices,
    ToolCall,
    Usage,
    tool,
)
from agentcore.errors import ResumeError
from agentcore.testing import MockModel


def desk(path, paid):
    @tool(approve=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        if amount == 13:
            raise OutcomeUnknownError
        return "Paid."

    def answer(request):
        last = request.messages[-1]
        is_payment = last.role == "user" and last.text.isdecimal()
        return [
            ToolCall(id="", name="pay", args={"amount": int(last.text)}) if is_payment else "OK",
            Usage(9, 1),
        ]

    return ChatAgent(
        MockModel([ToolCall(id="1", name="transfer_to_billing")]),
        handoffs=[ChatAgent(MockModel(answer), name="billing", tools=[pay])],
        window=ContextWindow(400, 300, summarize=MockModel("Notes.")),
        budget=Budget(prices=Prices(input=1e6, output=1e6)),
        checkpointer=f"sqlite:{path}",
    )


def fill(path):
    with desk(path, []) as agent:
        agent.chat("Hello", thread="t", protect=True)
        for turn in range(8):
            agent.chat(f"Note {turn}. " * 20, thread="t", request_id=str(turn))
        agent.approve(agent.chat("12", thread="t").pending[0], args={"amount": 13})
        agent.chat("5", thread="t")


@pytest.mark.parametrize("version", [1, 2, None])
def test_a_stored_chat_opens_whole_and_goes_on(tmp_path, paid, version):
    path = tmp_path / "chats.db"
    shutil.copy(Path(__file__).parent / "fixtures" / f"chat-v{version}.db", path) if version else fill(path)
    with desk(path, paid) as agent:
        assert len(agent.history("t")) == 26
        assert agent.chat("Note 0. " * 20, thread="t", request_id="0").text == "OK"
        [approval] = agent.pending("t")
        reply = agent.approve(approval)
        departure = agent.graph.replay({"configurable": {"thread_id": "t"}}).departure
    # The reply to the call that was cut off had other words when the first fixture was made.
    assert departure is None if version != 1 else departure.reason == "It wrote other values for 'messages'."
    assert "cut off" in approval.note
    assert (reply.agent, reply.history[0].text, paid) == ("billing", "Hello", [5])
    assert [call.args for call in reply.unknown] == [{"amount": 13}]
    assert len(reply.history) < 28 and reply.cost == reply.usage.total_tokens >= 20


def bank(path, paid):
    @tool(approve=True, once_per="order")
    def refund(order: int, customer: Annotated[str, FromContext("customer")]) -> str:
        paid.append((customer, order))
        return f"Refunded {order}."

    def answer(request):
        last = request.messages[-1]
        return (
            ToolCall(id="1", name="refund", args={"order": last.text}) if last.role == "user" else last.text
        )

    return ChatAgent(
        MockModel(answer),
        tools=[refund],
        name="bank",
        context_for=lambda user: {"customer": user},
        checkpointer=f"sqlite:{path}",
    )


def fill_bank(path):
    """It wrote fixtures/actions-v2.db."""
    with bank(path, []) as agent:
        agent.approve(agent.chat("17", thread="t", user="bob").pending[0])
        agent.chat("18", thread="t")


@pytest.mark.parametrize("is_fixture", [True, False])
def test_stored_owners_actions_and_bound_approvals_hold(tmp_path, paid, is_fixture):
    path = tmp_path / "bank.db"
    if is_fixture:
        shutil.copy(Path(__file__).parent / "fixtures" / "actions-v2.db", path)
    else:
        fill_bank(path)
    with bank(path, paid) as agent:
        [approval] = agent.pending("t")
        with pytest.raises(ResumeError, match="another 'customer'"):
            agent.approve(approval, context={"customer": "ada"})
        agent.approve(approval)
        assert agent.chat("17", thread="t").text.endswith("Refunded 17.")
    assert paid == [("bob", 18)]
