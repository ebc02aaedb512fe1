"""A payment that was set aside is made at most once and is never lost unseen, wherever its process dies."""

import itertools
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from agentcore import ChatAgent, ResumeError, ToolCall, tool
from agentcore._agent.turn.inputs import Continue
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.testing import MockModel

from .dying import crashes

CUSTOMER = {"thread": "t", "may_approve": False}


def desk(saver, pay):
    @tool(approve=True)
    def refund(order: int) -> str:
        pay(order)
        return "Refunded."

    def answer(request):
        text = request.messages[-1].text
        return ToolCall(id="1", name="refund", args={"order": 17}) if text == "Refund 17" else "OK"

    return ChatAgent(MockModel(answer), tools=[refund], checkpointer=saver)


RECOVERIES = {
    "the turn is continued": lambda agent, approval: agent.chat(Continue(), thread="t"),
    "the same decision": lambda agent, approval: agent.approve(approval, by="ada"),
    "another reviewer": lambda agent, approval: agent.approve(approval, by="eve"),
    "a new message": lambda agent, approval: agent.chat("Hello?", **CUSTOMER),
}


@pytest.mark.parametrize("recover", RECOVERIES.values(), ids=RECOVERIES)
def test_a_decisions_turn_dies_after_each_of_its_writes(tmp_path, recover):
    outcomes = set()
    for writes in itertools.count(1):
        paid = []
        with SqliteSaver(tmp_path / f"{writes}.db") as saver:
            agent = desk(saver, paid.append)
            [approval] = agent.chat("Refund 17", **CUSTOMER).pending
            if not crashes(saver, writes, lambda: agent.approve(approval, by="ada")):  # noqa: B023
                break
            assert bool(agent.list_pending()) != bool(paid or agent.unknown("t"))
            with suppress(ResumeError):
                recover(agent, approval)
            for waiting in agent.list_pending():
                agent.approve(waiting)
            is_unknown = bool(agent.unknown("t"))
            assert paid == [17] or (is_unknown and paid == [])
            assert agent.chat("Thanks", **CUSTOMER).pending == ()
            outcomes.add(is_unknown)
    assert outcomes == {False, True}


def test_a_rejections_turn_dies_after_each_of_its_writes(tmp_path):
    for writes in itertools.count(1):
        with SqliteSaver(tmp_path / f"{writes}.db") as saver:
            agent = desk(saver, pytest.fail)
            [approval] = agent.chat("Refund 17", **CUSTOMER).pending
            if not crashes(saver, writes, lambda: agent.reject(approval)):  # noqa: B023
                break
            assert agent.list_pending() == list(agent.pending("t"))
            assert agent.reject(approval).pending == ()
            assert sum("was rejected" in message.text for message in agent.history("t")) == 1
    assert writes > 3


def test_the_turn_that_sets_it_aside_dies_after_each_of_its_writes(tmp_path):
    for writes in itertools.count(2):
        with SqliteSaver(tmp_path / f"{writes}.db") as saver:
            agent = desk(saver, pytest.fail)
            if not crashes(saver, writes, lambda: agent.chat("Refund 17", **CUSTOMER)):  # noqa: B023
                break
            assert agent.list_pending() == list(agent.pending("t"))
            [approval] = agent.chat(Continue(), **CUSTOMER).pending
            assert approval.is_set_aside and agent.list_pending() == [approval]
    assert writes > 4


REVIEWER = """
import os, signal, sys
from agentcore import AgentCoreError, ChatAgent, Middleware, tool
from agentcore.testing import MockModel

def die_at(place):
    if sys.argv[1] == place:
        os.kill(os.getpid(), signal.SIGKILL)

@tool(approve=True)
def refund(order: int) -> str:
    with open("payments", "a") as payments:
        payments.write(f"{order}\\n")
    die_at("inside")
    return "Refunded."

class Mortal(Middleware):
    def around_tool(self, call, proceed, turn):
        die_at("before")
        result = proceed(call)
        die_at("after")
        return result

agent = ChatAgent(MockModel("Paid."), tools=[refund], middleware=[Mortal()], checkpointer="sqlite:chats.db")
[approval] = agent.list_pending()
print("ready", flush=True)
input()
try:
    print(agent.approve(approval, by=str(os.getpid())).text)
except AgentCoreError as error:
    print(type(error).__name__)
"""


@pytest.fixture
def payments(tmp_path):
    path = tmp_path / "payments"
    path.touch()
    return path


@pytest.fixture
def agent(tmp_path, payments):
    def pay(order):
        payments.write_text(f"{payments.read_text()}{order}\n")

    with desk(f"sqlite:{tmp_path / 'chats.db'}", pay) as agent:
        agent.chat("Refund 17", **CUSTOMER)
        yield agent


def start_reviewer(folder, dies_at=""):
    pipe = subprocess.PIPE
    command = [sys.executable, "-c", REVIEWER, dies_at]
    process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True)
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("place", ["before", "inside", "after"])
def test_a_process_is_killed_around_the_payment(agent, tmp_path, payments, place):
    [approval] = agent.pending("t")
    reviewer = start_reviewer(tmp_path, place)
    reviewer.communicate("\n")
    assert reviewer.returncode == -signal.SIGKILL
    assert agent.list_pending() == ([approval] if place == "before" else [])

    reply = agent.chat(Continue(), thread="t")
    assert (reply.text, reply.pending, len(reply.unknown)) == ("OK", (), place == "inside")
    with pytest.raises(ResumeError, match="settled"):
        agent.approve(approval)
    assert payments.read_text() == "17\n"


def test_reviewers_who_approve_at_once_pay_once(agent, tmp_path, payments):
    reviewers = [start_reviewer(tmp_path) for _ in range(3)]
    for reviewer in reviewers:
        print(file=reviewer.stdin, flush=True)
    outcomes = [reviewer.communicate()[0].strip() for reviewer in reviewers]
    outcomes.remove("Paid.")
    assert set(outcomes) <= {"ResumeError", "ThreadBusyError"}
    assert payments.read_text() == "17\n"
