"""A script outlives its process, wherever that is killed."""

import runpy
import signal
import subprocess
import sys
from collections import Counter

import pytest

pytestmark = pytest.mark.processes

SHOP = '''
import os, signal, sys
from pathlib import Path
from typing import Annotated
from agentcore import ChatAgent, FromContext, ToolCall, tool
from agentcore.testing import MockModel
from agentcore_code import code_mode

SCRIPT = """
import asyncio, random, time
await asyncio.gather(pay(1, random.random()), pay(2, time.time()))
refund(3, random.random())
check(4)
await asyncio.gather(pay(5, random.random()), pay(6, time.time()))
"Finished."
"""
FOLDER = Path(__file__).parent
fatal_order = None

def check(order: int) -> None:
    if order == fatal_order:
        os.kill(os.getpid(), signal.SIGKILL)

def pay(order: int, amount: float, customer: Annotated[str, FromContext("customer")]) -> None:
    with open(FOLDER / "payments", "a") as payments:
        payments.write(f"{order}\\n")
    check(order)

def reply(request):
    results = [message.text for message in request.messages if message.role == "tool"]
    return results[-1] if results else ToolCall(id="1", name="run_code", args={"code": SCRIPT})

agent = ChatAgent(
    MockModel(reply),
    tools=[code_mode([pay, tool(pay, name="refund", approve=True), tool(check, safe_to_repeat=True)])],
    checkpointer=f"sqlite:{FOLDER / 'chats.db'}",
    context_for=lambda user: {"customer": user},
)
if __name__ == "__main__":
    fatal_order = int(sys.argv[1])
    [approval] = agent.chat("Go", thread="t", user="bob").pending
    check(0)
    agent.approve(approval)
'''


@pytest.fixture
def killed_at(tmp_path):
    """Has another process run the script and die at an order, and gives an agent in this one."""
    agents = []

    def killed_at(order):
        (tmp_path / "shop.py").write_text(SHOP)
        process = subprocess.run([sys.executable, tmp_path / "shop.py", str(order)], check=False)
        assert process.returncode == -signal.SIGKILL
        agents.append(runpy.run_path(str(tmp_path / "shop.py"))["agent"])
        return agents[-1]

    yield killed_at
    for agent in agents:
        agent.close()


@pytest.fixture
def paid_orders(tmp_path):
    def paid_orders():
        counts = Counter(map(int, (tmp_path / "payments").read_text().split()))
        assert set(counts.values()) == {1}
        return sorted(counts)

    return paid_orders


def test_a_script_that_waits_for_approval_finishes_in_another_process(killed_at, paid_orders):
    agent = killed_at(0)
    assert paid_orders() == [1, 2]
    [approval] = agent.pending("t")
    assert agent.approve(approval).text == "Finished."
    assert paid_orders() == [1, 2, 3, 5, 6]


@pytest.mark.parametrize("sent", ["message", "decision"])
def test_a_script_that_is_killed_between_payments_goes_on(killed_at, paid_orders, sent):
    agent = killed_at(4)
    assert (paid_orders(), agent.unknown("t")) == ([1, 2, 3], ())
    [decision] = agent.graph.checkpointer.read_thread("t").answers
    assert agent.chat("Go" if sent == "message" else decision, thread="t").text == "Finished."
    assert paid_orders() == [1, 2, 3, 5, 6]


def test_a_payment_that_a_kill_cuts_off_is_unknown_and_never_repeated(killed_at, paid_orders):
    agent = killed_at(3)
    [call] = agent.unknown("t")
    assert (call.name, call.args["order"]) == ("refund", 3)

    reply = agent.regenerate("t")
    first, second, third = reply.text.splitlines()[-3:]
    assert first.startswith("- pay(order=1") and "took effect" in first and "took effect" in second
    assert third.startswith("- refund(order=3") and "outcome is unknown" in third
    assert reply.unknown == (call,)

    agent.reconcile(call, "It was paid.", thread="t")
    reply = agent.chat("And now?", thread="t")
    assert reply.text.endswith("It was paid.") and not reply.unknown
    assert paid_orders() == [1, 2, 3]


def test_a_script_goes_on_once_its_cut_off_effect_is_reconciled(killed_at, paid_orders):
    agent = killed_at(3)
    saver = agent.graph.checkpointer
    [effect] = saver.read_thread("t").unknown_effects
    saver.reconcile("t", effect, done=True)
    assert agent.regenerate("t").text == "Finished."
    assert paid_orders() == [1, 2, 3, 5, 6]
