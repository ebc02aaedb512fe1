"""Sequential tools and rival handoffs keep the model's order, across approvals, crashes and workers."""

import asyncio
import itertools
import threading
import time
from typing import Annotated

import pytest

from agentcore import (
    Budget,
    ChatAgent,
    Command,
    FromContext,
    Message,
    Middleware,
    OutcomeUnknownError,
    ToolCall,
    ToolError,
    ToolResult,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.prebuilt import ToolNode, create_react_agent
from agentcore.testing import MockModel

from .durability.dying import crashes
from .workers.threads import ThreadRuntime

THREAD = {"configurable": {"thread_id": "t"}}


class Shop:
    """Tools that note when they start and end. A call's id is its place in the reply."""

    def __init__(self):
        self.log = []
        pair = threading.Barrier(2, timeout=20)

        def work(n):
            self.log.append(f"+{n}")
            time.sleep(0.005)  # Long enough for a call that ran beside it to show.
            self.log.append(f"-{n}")
            return f"Did {n}."

        def meet(n: int) -> str:
            pair.wait()  # It passes only beside another call.
            return work(n)

        def look(n: int) -> str:
            return work(n)

        def pay(n: int, customer: Annotated[str, FromContext("customer")]) -> str:
            return work(n)

        def lose(n: int) -> str:
            work(n)
            raise OutcomeUnknownError

        self.tools = [
            tool(meet),
            tool(look),
            tool(look, name="write", sequential=True),
            tool(pay, sequential=True, approve=True),
            tool(lose, sequential=True),
        ]


def calling(*names):
    """A model that makes these calls for "Go", and refuses a history that a provider would refuse."""
    calls = [
        ToolCall(id=str(n), name=name, args={} if name.startswith("transfer") else {"n": n})
        for n, name in enumerate(names)
    ]

    def reply(request):
        waiting = []
        for message in request.messages:
            if message.role == "tool":
                assert message.tool_call_id == waiting.pop(0)
            else:
                assert not waiting
                waiting = [call.id for call in message.tool_calls]
        assert not waiting
        return calls if request.messages[-1].text == "Go" else "Done."

    return MockModel(reply)


def results(messages):
    return [message.text for message in messages if message.role == "tool"]


def one_by_one(*numbers):
    return [f"{edge}{n}" for n in numbers for edge in "+-"]


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=["sync", "async", "workers"])
def way(request):
    return request.param


@pytest.fixture
def deploy(way, tmp_path):
    """Makes an agent or a react graph on the test's database, and gives the function that sends to it."""
    runtime = ThreadRuntime(stutters=True)

    def deploy(make, model, **options):
        if make is ChatAgent:
            agent = make(model, checkpointer=saver, runtime=runtime if way == "workers" else None, **options)
            runtime.graph = agent.graph
            send, asend, where = agent.chat, agent.achat, {"thread": "t"}
        else:
            graph = make(model, checkpointer=saver, **options)
            graph = runtime.serve(graph) if way == "workers" else graph
            send, asend, where = graph.invoke, graph.ainvoke, {"config": THREAD}

        def sending(input, customer="ada"):
            keywords = {**where, "context": {"customer": customer}}
            return asyncio.run(asend(input, **keywords)) if way == "async" else send(input, **keywords)

        return sending

    with SqliteSaver(tmp_path / "db") as saver:
        yield deploy
        runtime.join()


def check_batches(log):
    """For the calls meet, meet, write, write, meet, meet."""
    assert set(log[:4]) == set(one_by_one(0, 1))
    assert log[4:8] == one_by_one(2, 3)
    assert set(log[8:]) == set(one_by_one(4, 5))


def test_a_sequential_call_runs_alone_and_the_others_still_in_parallel(shop, deploy):
    send = deploy(ChatAgent, calling("meet", "meet", "write", "write", "meet", "meet"), tools=shop.tools)
    assert results(send("Go").messages) == [f"Did {n}." for n in range(6)]
    check_batches(shop.log)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_react_agent_keeps_that_order(shop, deploy, version):
    model = calling("meet", "meet", "write", "write", "meet", "meet")
    deploy(create_react_agent, model, tools=shop.tools, version=version)({"messages": ["Go"]})
    check_batches(shop.log)


def test_a_langchain_tool_asks_for_it_in_its_metadata(shop):
    from langchain_core.tools import StructuredTool

    write = StructuredTool.from_function(
        shop.tools[1].function, description="-", metadata={"sequential": True}
    )
    calls = [ToolCall(id=str(n), name="look", args={"n": n}) for n in range(3)]
    ToolNode([write]).invoke([Message("assistant", tool_calls=calls)])
    assert shop.log == one_by_one(0, 1, 2)


def test_later_calls_wait_for_each_decision(shop, deploy):
    def send(input):  # Each time to a new agent, as after a restart.
        return deploy(ChatAgent, calling("look", "pay", "pay", "look"), tools=shop.tools)(input)

    [first] = send("Go").pending
    assert shop.log == one_by_one(0)
    [second] = send(first.approved()).pending
    assert shop.log == one_by_one(0, 1)
    assert send(second.rejected()).text == "Done."
    assert shop.log == one_by_one(0, 1, 3)


def test_a_react_agents_later_calls_wait_for_each_decision(shop, deploy):
    send = deploy(create_react_agent, calling("look", "pay", "pay", "look"), tools=shop.tools)
    [first] = send({"messages": ["Go"]})["__interrupt__"]
    assert shop.log == one_by_one(0)
    [second] = send(Command(resume={first.id: first.value.approved()}))["__interrupt__"]
    assert shop.log == one_by_one(0, 1)
    send(Command(resume={second.id: second.value.rejected()}))
    assert shop.log == one_by_one(0, 1, 3)


def test_a_new_message_withdraws_the_calls_that_wait_their_turn(shop, deploy):
    send = deploy(ChatAgent, calling("look", "pay", "write"), tools=shop.tools)
    send("Go")
    reply = send("Never mind")
    assert (reply.text, reply.unknown, shop.log) == ("Done.", (), one_by_one(0))


def test_an_input_to_the_graph_withdraws_them_too(shop):
    agent = ChatAgent(calling("look", "pay", "write"), tools=shop.tools, checkpointer="memory:")
    for text in ("Go", "Never mind"):
        agent.graph.invoke({"messages": [text]}, THREAD, context={"customer": "ada"})
    assert [call.name for call in agent.unknown("t")] == ["pay"]
    assert shop.log == one_by_one(0)


def test_no_queued_call_runs_for_another_customer_who_rejects(shop, deploy):
    send = deploy(ChatAgent, calling("pay", "write"), tools=shop.tools)
    reply = send(send("Go").pending[0].rejected(), customer="eve")
    assert "someone else" in results(reply.messages)[1]
    assert shop.log == []


def test_nothing_starts_after_a_call_that_may_still_be_running(shop, deploy):
    reply = deploy(ChatAgent, calling("lose", "lose", "look"), tools=shop.tools)("Go")
    assert [call.id for call in reply.unknown] == ["0"]
    assert shop.log == one_by_one(0)


@pytest.mark.parametrize("then", ["Go", "Never mind"])
def test_after_a_crash_anywhere_no_call_repeats_or_jumps_the_queue(then):
    finished = 0
    for writes in itertools.count(1):
        shop, saver = Shop(), InMemorySaver()
        agent = ChatAgent(calling("write", "look", "write"), tools=shop.tools[1:3], checkpointer=saver)
        if not crashes(saver, writes, lambda: agent.chat("Go", thread="t")):  # noqa: B023
            break
        before = list(shop.log)
        reply = agent.chat(then, thread="t")
        assert reply.text == "Done."
        assert shop.log == one_by_one(0, 1, 2)[: len(shop.log)]
        if then == "Go" and not reply.unknown:
            assert shop.log == one_by_one(0, 1, 2)
            finished += 0 < len(before) < 6
        else:
            assert shop.log == before
        assert agent.graph.replay(THREAD).departure is None
    assert writes > 6 and (finished or then != "Go")


def team(**options):
    """The arguments of an agent that can hand off to two others."""
    return {"handoffs": [ChatAgent(calling(), name=name) for name in ("billing", "returns")], **options}


def test_the_first_of_two_handoffs_wins_and_the_other_is_told(deploy):
    model = calling("transfer_to_billing", "transfer_to_returns")
    reply = deploy(ChatAgent, model, **team(budget=Budget(repairs=0)))("Go")
    assert reply.agent == "billing"
    assert results(reply.messages) == [
        "The conversation is now with billing.",
        "Error: An earlier call has handed the conversation to billing, so this did not.",
    ]


def test_the_winner_holds_across_an_approval(shop, deploy):
    model = calling("transfer_to_returns", "pay", "transfer_to_billing", "look")
    send = deploy(ChatAgent, model, **team(tools=shop.tools))
    reply = send(send("Go").pending[0].approved())
    assert (reply.agent, shop.log) == ("returns", one_by_one(1, 3))
    assert "to returns, so this did not" in results(reply.messages)[2]


def test_a_handoff_that_middleware_refuses_leaves_the_way_to_the_next():
    class Closed(Middleware):
        def around_tool(self, call, proceed, turn):
            if call.name == "transfer_to_billing":
                raise ToolError("Billing is closed.")
            return proceed(call)

    model = calling("transfer_to_billing", "transfer_to_returns", "transfer_to_returns")
    *events, reply = ChatAgent(model, **team(middleware=[Closed()])).stream("Go")
    assert reply.agent == "returns"
    assert [event.is_error for event in events if isinstance(event, ToolResult)] == [True, False, True]


def test_the_winner_holds_across_a_crash_anywhere():
    for writes in itertools.count(1):
        saver = InMemorySaver()
        agent = ChatAgent(calling("transfer_to_billing", "transfer_to_returns"), **team(checkpointer=saver))
        if not crashes(saver, writes, lambda: agent.chat("Go", thread="t")):  # noqa: B023
            break
        reply = agent.chat("Go", thread="t")
        assert reply.agent == "billing"
        assert [message.status for message in reply.messages[1:3]] == ["success", "error"]
    assert writes > 3
