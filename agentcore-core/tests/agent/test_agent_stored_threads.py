"""fixtures/chat-v1.db is what `fill` wrote, in version 1 of the journal. Every release must continue it."""

import shutil
from pathlib import Path

import pytest

from agentcore import Budget, ChatAgent, ContextWindow, OutcomeUnknownError, Prices, ToolCall, Usage, tool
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


@pytest.mark.parametrize("is_fresh", [False, True])
def test_a_stored_chat_opens_whole_and_goes_on(tmp_path, paid, is_fresh):
    path = tmp_path / "chats.db"
    fill(path) if is_fresh else shutil.copy(Path(__file__).parent / "fixtures" / "chat-v1.db", path)
    with desk(path, paid) as agent:
        assert len(agent.history("t")) == 26
        assert agent.chat("Note 0. " * 20, thread="t", request_id="0").text == "OK"
        [approval] = agent.pending("t")
        reply = agent.approve(approval)
        departure = agent.graph.replay({"configurable": {"thread_id": "t"}}).departure
    # The reply to the call that was cut off had other words when the fixture was made.
    assert departure is None if is_fresh else departure.reason == "It wrote other values for 'messages'."
    assert "cut off" in approval.note
    assert (reply.agent, reply.history[0].text, paid) == ("billing", "Hello", [5])
    assert [call.args for call in reply.unknown] == [{"amount": 13}]
    assert len(reply.history) < 28 and reply.cost == reply.usage.total_tokens >= 20
