"""An agent over the real openai SDK, with real SQLite files."""

import json
import runpy
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from agentcore import ChatAgent, ChatPromptTemplate, CutShortError, Usage, tool

EXAMPLE = Path(__file__).parent.parent / "examples" / "support_agent.py"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop():
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE orders AS SELECT 17 AS id, 24.5 AS price")


async def test_an_agent_answers_from_a_database(provider, shop):
    provider.calls("sqlite_query", {"sql": "SELECT price FROM orders"}, text="I'll look.").says("24", ".50")
    with ChatAgent("openai:test", tools=["sqlite:shop.db"]) as agent:
        events = [event async for event in agent.astream("What did order 17 cost?")]
    assert [event for event in events if isinstance(event, str)] == ["I'll look.", "24", ".50"]
    result = provider.requests[1]["messages"][-1]
    assert (result["tool_call_id"], json.loads(result["content"])["rows"]) == ("call_1", [[24.5]])


def test_an_approval_continues_a_thread_with_its_variables(provider, shop):
    paid = []

    @tool(approve=True)
    def refund(order_id: int, amount: float) -> str:
        """Pay an order back."""
        paid.append((order_id, amount))

    def make_agent():
        return ChatAgent(
            "openai:MODEL",
            prompt=ChatPromptTemplate.from_messages([("system", "You help the customers of {shop}.")]),
            tools=[refund, "sqlite:shop.db"],
            checkpointer="sqlite:chats.db",
        )

    provider.calls("refund", {"order_id": 17, "amount": 24.5}).says("Refunded.")
    with make_agent() as agent:
        reply = agent.chat("Refund order 17", thread="t1", variables={"shop": "Acme"})
    with make_agent() as agent:
        reply = agent.approve(reply.pending[0], thread="t1")
    assert (reply.text, reply.usage, paid) == ("Refunded.", Usage(20, 10), [(17, 24.5)])
    assert provider.requests[1]["messages"][0]["content"] == "You help the customers of Acme."
    assert provider.key.encode() not in Path("chats.db").read_bytes()


def test_a_call_that_was_cut_short_never_runs(provider):
    def move(amount: int):
        pytest.fail(f"Moved {amount}.")

    call = {"index": 0, "id": "1", "function": {"name": "move", "arguments": '{"amount": 12'}}
    provider.streams({"tool_calls": [call]}, finish="length").says("How much?")
    agent = ChatAgent("openai:test", tools=[move])
    with pytest.raises(CutShortError):
        agent.chat("Move 1250", thread="t")
    assert agent.chat("Move 1250", thread="t").text == "How much?"


def test_the_support_example_refunds_after_an_approval(provider, monkeypatch, capsys):
    provider.calls("refund", {"order_id": 17, "amount": 24.5}).says("It is on its way.")
    for arguments in (["say", "Refund order 17"], ["approve"]):
        monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "openai:test", *arguments])
        runpy.run_path(EXAMPLE, run_name="__main__")
    waiting, done = capsys.readouterr().out.splitlines()
    assert waiting == "Waiting for approval: refund {'order_id': 17, 'amount': 24.5}"
    assert done == "It is on its way."
    with closing(sqlite3.connect("shop.db")) as shop:
        assert shop.execute("SELECT id, refunded FROM orders").fetchall() == [(17, 24.5), (18, 0)]
