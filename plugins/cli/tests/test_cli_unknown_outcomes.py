"""`agentcore threads` on calls that were cut off, in a chat that has gone on since."""

import json

import pytest

from agentcore import ChatAgent, ToolCall, ToolContext, tool
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import MockModel


@pytest.fixture
def keys():
    """The idempotency key of each payment that was attempted."""
    return []


@pytest.fixture
def refund(keys):
    @tool(once_per="order")
    def refund(order: int, call: ToolContext) -> str:
        keys.append(call.idempotency_key)
        raise TimeoutError

    return refund


@pytest.fixture
def agent(command, refund):
    model = MockModel({"^Refund": ToolCall(id="1", name="refund", args={"order": 17}), "": "Okay."})
    with ChatAgent(model, name="shop", tools=[refund], checkpointer="sqlite:app.db") as agent:
        agent.chat("Refund", thread="t", user="ada")
        yield agent


@pytest.fixture
def threads(command):
    return lambda *arguments: command("threads", *arguments, "--db", "app.db")


def test_the_thread_is_listed_although_it_has_finished_and_shows_the_key(agent, threads, keys):
    agent.chat("Hello", thread="other", user="bob")
    agent.graph.checkpointer.ensure_thread("empty", {})

    listed = threads("list", "--unknown", "--json")
    [thread] = map(json.loads, listed.stdout.splitlines())
    assert (thread["thread_id"], thread["status"], listed.stderr) == ("t", "finished", "")
    assert (
        f"unknown:  refund:1, in an earlier turn (idempotency key {keys[0]})" in threads("show", "t").stdout
    )


def test_a_call_that_is_recorded_as_done_is_not_paid_again(agent, threads, keys):
    result = threads("reconcile", "t", keys[0], "--done", '"Receipt 1"', "--json")
    assert json.loads(result.stdout)["effect"]["idempotency_key"] == keys[0]
    assert threads("list", "--unknown").stdout == ""

    reply = agent.chat("Refund", thread="t", user="ada")
    assert (len(keys), reply.pending, reply.unknown) == (1, (), ())
    assert "Receipt 1" in reply.messages[-2].text


def test_a_call_that_is_recorded_as_not_done_may_run_again(agent, threads, keys):
    assert threads("reconcile", "t", "refund:1", "--not-done").returncode == 0
    agent.chat("Refund", thread="t", user="ada")
    assert len(keys) == 2


def test_a_wrong_key_settles_nothing(agent, threads):
    assert threads("reconcile", "t", "refund:2", "--not-done").returncode == 1
    assert len(agent.unknown("t")) == 1


def test_a_key_that_two_calls_share_is_refused(agent, threads, keys):
    agent.approve(agent.chat("Refund", thread="t", user="ada").pending[0])
    assert "Give an idempotency key" in threads("reconcile", "t", "refund:1", "--not-done").stderr
    assert len(agent.unknown("t")) == 2


def test_a_graph_around_an_agent_is_not_edited_as_a_chat(agent, threads, keys):
    builder = StateGraph(MessagesState).add_node("shop", agent.graph).add_edge(START, "shop")
    graph = builder.compile(agent.graph.checkpointer)
    config = {"configurable": {"thread_id": "outer"}}
    graph.invoke({"messages": [("user", "Refund")]}, config)
    before = graph.get_state(config)

    assert threads("reconcile", "outer", keys[1], "--not-done").returncode == 1
    assert graph.get_state(config) == before
