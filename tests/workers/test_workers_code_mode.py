"""A script waits and goes on when workers run it, also when they are given each task twice."""

import sys

import pytest

from agentcore import ChatAgent, ToolCall, tool
from agentcore.testing import MockModel
from agentcore_code import code_mode

from .threads import ThreadRuntime

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="Code mode needs Python 3.11.")

SCRIPT = """
import asyncio, random
pay(1, random.random())
await asyncio.gather(refund(2, random.random()), pay(3))
pay(4)
"""


@pytest.mark.parametrize(
    ("sent", "orders", "told"),
    [
        ("approval", [1, 3, 2, 4], "Paid 4."),
        ("message", [1, 3], "pay(order=3) took effect"),
        ("review", [1, 3, 2], "Paid 2."),
    ],
)
def test_a_script_pays_once_on_workers(tmp_path, sent, orders, told):
    paid = []

    def pay(order: int, amount: float = 0) -> str:
        paid.append(order)
        return f"Paid {order}."

    def reply(request):
        results = [message.text for message in request.messages if message.role == "tool"]
        return results[-1] if results else ToolCall(id="1", name="run_code", args={"code": SCRIPT})

    runtime = ThreadRuntime(stutters=True)
    tools = [code_mode([pay, tool(pay, name="refund", approve=True)])]
    checkpointer = f"sqlite:{tmp_path / 'chats.db'}"
    with ChatAgent(MockModel(reply), tools=tools, checkpointer=checkpointer, runtime=runtime) as agent:
        runtime.serve(agent.graph)
        [approval] = agent.chat("Go", thread="t", may_approve=sent != "review").pending
        assert told in agent.chat("Stop" if sent == "message" else approval.approved(), thread="t").text
        runtime.join()
    assert paid == orders
