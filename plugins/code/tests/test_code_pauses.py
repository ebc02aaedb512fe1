"""A script that is paused, stopped or replayed takes the same path, and pays once."""

import threading
from dataclasses import replace

import pytest

from agentcore import ChatAgent, ToolCall, Usage
from agentcore.runs import Runner
from agentcore.testing import MockModel, rehearse

RESTLESS = """
import asyncio, datetime, os, random, time

def sample():
    now = datetime.datetime.now(datetime.timezone.utc)
    return f"{random.random()} {time.time()} {now} {datetime.date.today()} {os.urandom(4)} {set('abcdef')}"

async def serve(order):
    await asyncio.sleep(0.001)
    await pay(order, sample())
    return await (refund if order % 4 == 0 else pay)(order + 100, sample())

orders = list(range(8))
random.shuffle(orders)
len(await asyncio.gather(*[serve(order) for order in orders]))
"""


@pytest.fixture
def refund(pay):
    return replace(pay, name="refund", needs_approval=True)


async def test_clocks_random_numbers_and_parallel_calls_are_the_same_after_a_pause(
    agent_for, pay, refund, payments
):
    agent = agent_for(RESTLESS, pay, refund)
    reply = await agent.achat("Go")
    assert len(reply.pending) == 2
    while reply.pending:
        reply = await agent.aapprove(reply.pending[-1])
    assert reply.text == "8"
    assert sorted(payments) == [*range(8), *range(100, 108)]


def test_a_script_catches_a_rejection_and_goes_on(agent_for, pay, refund, payments):
    agent = agent_for("try: refund(1)\nexcept RuntimeError as error: print(error)\npay(2)", pay, refund)
    reply = agent.reject(agent.chat("Go").pending[0], "Too late.")
    assert reply.text == 'The call was rejected, and did not run. The reason: Too late.\n{"paid": 2}'
    assert payments == [2]


def test_a_script_cannot_catch_a_lost_answer_and_try_again(agent_for, payments):
    def wire(order: int) -> None:
        payments.append(order)
        raise TimeoutError

    reply = agent_for("for _ in range(3):\n  try: wire(1)\n  except BaseException: pass", wire).chat("Go")
    assert [(call.name, call.args) for call in reply.unknown] == [("wire", {"order": 1})]
    assert payments == [1]


def test_a_script_goes_on_after_an_inner_agents_approval(agent_for, pay, refund, payments):
    model = MockModel([[ToolCall(id="1", name="refund", args={"order": 2}), Usage(5000, 1)], "17"])
    clerk = ChatAgent(model, tools=[refund], name="clerk")
    agent = agent_for("[pay(1), clerk('Refund it.'), pay(3)][1:2]", pay, clerk.as_tool())
    reply = agent.approve(agent.chat("Go").pending[0])
    assert reply.text == '["17"]'
    assert 5000 < reply.usage.input_tokens < 10_000
    assert payments == [1, 2, 3]


def test_a_rehearsal_answers_a_scripts_calls_and_runs_none(agent_for, pay, payments):
    with rehearse(lambda call: {"paid": 41}, real_tools=["run_code"]):
        assert agent_for("pay(1)['paid'] + 1", pay).chat("Go").text == "42"
    assert not payments


def test_a_thread_with_a_script_replays_without_calling_anything(agent_for, pay, refund, payments, tmp_path):
    options = {"checkpointer": f"sqlite:{tmp_path / 'chats.db'}"}
    with agent_for(
        "import random\npay(1, str(random.random())), refund(2)", pay, refund, options=options
    ) as agent:
        agent.approve(agent.chat("Go", thread="t").pending[0])
        assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None
    assert payments == [1, 2]


def test_a_stop_lets_the_running_payment_end_and_starts_no_other(agent_for, pay, payments, tmp_path):
    has_begun, may_end = threading.Event(), threading.Event()

    def slow_pay(order: int) -> None:
        has_begun.set()
        assert may_end.wait(30)
        payments.append(order)

    options = {"checkpointer": f"sqlite:{tmp_path / 'chats.db'}"}
    with agent_for("slow_pay(1)\npay(2)", slow_pay, pay, options=options) as agent, Runner(agent) as runner:
        run = runner.start("Go", thread="t")
        assert has_begun.wait(30)
        runner.stop(run)
        may_end.set()
        assert list(runner.follow(run))[-1].data.run.status == "stopped"
        assert (payments, agent.unknown("t")) == ([1], ())
        assert "slow_pay(order=1) took effect" in agent.regenerate("t").text
        assert payments == [1]


@pytest.mark.parametrize(("may_approve", "edited"), [(True, "A B"), (False, "A b")])
def test_what_a_scripts_tools_have_noted_outlasts_its_wait(
    agent_for, tmp_path, monkeypatch, may_approve, edited
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    prices = tmp_path / "project/prices.txt"
    prices.parent.mkdir()
    prices.write_text("a b")
    code = "read_file('prices.txt')\nedit_file('prices.txt', 'a', 'A')\nedit_file('prices.txt', 'b', 'B')"
    with agent_for(code, f"files:{prices.parent}") as agent:  # It edits only a file that it has read.
        reply = agent.chat("Go", thread="t", may_approve=may_approve)
        while reply.pending:
            reply = agent.approve(reply.pending[0])
    assert prices.read_text() == edited
