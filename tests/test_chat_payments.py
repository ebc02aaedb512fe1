"""A payment is made once, whatever processes click or die."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, sys
from agentcore import AgentCoreError, ChatAgent, Model, ToolCall, tool

class Clerk(Model):
    def generate(self, request):
        if len(request.messages) == 1:
            yield ToolCall(id="1", name="refund", args={"order": 17})
        else:
            yield " / ".join(message.text for message in request.messages if message.role == "tool")

@tool(approve=True)
def refund(order: int) -> str:
    with open("payments", "a") as payments:
        payments.write(f"{order}\\n")
    if action == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    return "Refunded."

action = sys.argv[1]
agent = ChatAgent(Clerk(), tools=[refund], checkpointer="sqlite:chats.db")
if action == "say":
    print(agent.chat("Refund order 17", thread="t").text)
else:
    [approval] = agent.pending("t")
    print("ready", flush=True)
    input()
    try:
        print(agent.approve(approval, thread="t").text)
    except AgentCoreError as error:
        print(type(error).__name__)
"""


@pytest.fixture
def start(tmp_path):
    def start(action):
        pipe = subprocess.PIPE
        command = [sys.executable, "-c", PROGRAM, action]
        process = subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe, text=True)
        assert action == "say" or process.stdout.readline() == "ready\n"
        return process

    assert start("say").communicate()[0] == "\n"
    return start


def test_processes_that_approve_at_once_pay_once(start, tmp_path):
    reviewers = [start("approve") for _ in range(3)]
    for reviewer in reviewers:
        print(file=reviewer.stdin, flush=True)
    outcomes = [reviewer.communicate()[0].strip() for reviewer in reviewers]
    outcomes.remove("Refunded.")
    assert set(outcomes) <= {"ResumeError", "ThreadBusyError"}
    assert (tmp_path / "payments").read_text() == "17\n"


def test_a_process_killed_inside_the_tool_is_not_followed_by_a_second_payment(start, tmp_path):
    first, second = start("crash"), start("approve")
    first.communicate("\n")
    assert first.returncode == -signal.SIGKILL
    assert second.communicate("\n")[0] == "ResumeError\n"
    assert "outcome is unknown" in start("say").communicate()[0]
    assert (tmp_path / "payments").read_text() == "17\n"
