"""A tool whose function returns before it has done its work: the work is done within the call."""

import asyncio
import dataclasses
import functools
import itertools
import sqlite3
import threading
import time

import pytest

from agentcore import ChatAgent, OutcomeUnknownError, ToolCall, ToolContext, ToolError, tool
from agentcore.errors import yielded_before
from agentcore.prebuilt import create_react_agent
from agentcore.testing import MockModel


def as_generator(steps):
    def work():
        for step in steps:
            yield step()

    return work


def as_async_generator(steps):
    async def work():
        for step in steps:
            yield step()

    return work


def decorated(function):
    return functools.wraps(function)(lambda: function())


def returned_by_coroutine(function):
    async def work():
        return function()

    return work


def as_awaitable(steps):
    class Later:
        def __await__(self):
            for step in steps:
                yield from asyncio.sleep(0).__await__()
                results.append(step())
            return results

    results = []
    return lambda: Later()


KINDS = {
    "generator": as_generator,
    "async generator": as_async_generator,
    "decorated generator": lambda steps: decorated(as_generator(steps)),
    "decorated async generator": lambda steps: decorated(as_async_generator(steps)),
    "generator from a coroutine": lambda steps: returned_by_coroutine(as_generator(steps)),
    "async generator from a coroutine": lambda steps: returned_by_coroutine(as_async_generator(steps)),
    "map": lambda steps: lambda: map(lambda step: step(), steps),  # noqa: C417
    "awaitable": as_awaitable,
    "awaitable from a coroutine": lambda steps: returned_by_coroutine(as_awaitable(steps)),
}


@pytest.fixture(params=KINDS)
def tool_of(request):
    """Makes a tool that takes these steps, each a function."""
    return lambda steps, **options: tool(KINDS[request.param](steps), name="work", **options)


@pytest.fixture(params=["blocking", "async"])
def answer(request):
    """Gives the tool message that an agent's model gets for one call."""

    def chat(made):
        agent = ChatAgent(MockModel([ToolCall(id="1", name=made.name), "Done."]), tools=[made])
        reply = agent.chat("Go") if request.param == "blocking" else asyncio.run(agent.achat("Go"))
        return reply.messages[1]

    return chat


def raising(error):
    def step():
        raise error

    return step


def test_it_runs_and_the_model_reads_all_that_it_gives(tool_of, answer):
    message = answer(tool_of([lambda: "a", lambda: 2]))
    assert (message.status, message.text.replace(" ", "")) == ("success", '["a",2]')


def test_its_failure_is_a_failure(tool_of, answer):
    message = answer(tool_of([raising(ToolError("No stock."))]))
    assert (message.status, message.text) == ("error", "Error: No stock.")


def test_a_lost_answer_has_the_unknown_outcome_that_it_has_in_a_function(tool_of, answer):
    lost = raising(ConnectionResetError())
    assert answer(tool_of([lambda: "a", lost])).text.startswith(answer(tool(lost, name="work")).text)


@pytest.mark.parametrize(("is_safe", "error"), [(True, ToolError), (False, OutcomeUnknownError)])
def test_a_timeout_ends_it(tool_of, is_safe, error):
    with pytest.raises(error, match="did not finish"):
        tool_of(itertools.repeat(lambda: time.sleep(0.001)), timeout=0.01, safe_to_repeat=is_safe).run({})


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_cancelled_generator_is_closed(is_async):
    started, closed = threading.Event(), threading.Event()

    def count():
        try:
            while True:
                yield started.set()
                time.sleep(0.001)
        finally:
            closed.set()

    async def acount():
        try:
            while True:
                yield started.set()
                await asyncio.sleep(0.001)
        finally:
            closed.set()

    running = asyncio.ensure_future(tool(acount if is_async else count).arun({}))
    await asyncio.to_thread(started.wait)
    running.cancel()
    assert await asyncio.to_thread(closed.wait, 30)
    await asyncio.wait([running])
    assert running.cancelled()


def test_what_a_generator_returns_comes_last_and_it_can_report_progress():
    def send(call: ToolContext):
        call.progress("Half")
        yield "Queued."
        return "Sent."

    reports = []
    context = ToolContext(on_progress=lambda message, _: reports.append(message))
    assert (tool(send).run({}, context), reports) == (["Queued.", "Sent."], ["Half"])


def test_a_cursor_is_read_on_the_os_thread_that_made_it():
    made = tool(lambda: sqlite3.connect(":memory:").execute("select 1"), name="rows")
    assert dataclasses.replace(made, timeout=30).run({}) == [(1,)]


@pytest.mark.parametrize("kind", [as_generator, as_async_generator])
@pytest.mark.parametrize(
    ("error", "told"),
    [
        (ToolError("Card declined."), "Card declined."),
        (KeyError("SECRET"), "unexpected error"),
        (ConnectionResetError("SECRET"), "outcome is unknown"),
    ],
)
def test_the_model_reads_what_it_yielded_before_it_failed(kind, answer, error, told):
    message = answer(tool(kind([lambda: "paid 1", lambda: "paid 2", raising(error)])))
    assert message.status == "error"
    assert told in message.text
    assert message.text.endswith('["paid 1", "paid 2"]')
    assert "SECRET" not in message.text


def test_a_tool_node_tells_it_too():
    work = tool(as_generator([lambda: "paid 1", raising(ToolError("Card declined."))]))
    graph = create_react_agent(MockModel([ToolCall(id="1", name="work"), "Done."]), [work])
    assert graph.invoke({"messages": ["Pay"]})["messages"][2].content.endswith('["paid 1"]')


@pytest.mark.parametrize(("invoices", "tries", "waiting"), [([1], 1, 1), ([], 2, 0)])
def test_an_action_that_is_half_done_is_repeated_only_by_a_person(invoices, tries, waiting):
    @tool(once_per="order")
    def pay(order: int):
        begun.append(order)
        for invoice in invoices:
            yield f"paid {invoice}"
        raise ToolError("Card declined.")

    begun = []
    calls = [ToolCall(id=id, name="pay", args={"order": 7}) for id in "12"]
    agent = ChatAgent(MockModel([*calls, "Done."]), tools=[pay], checkpointer="memory:")
    reply = agent.chat("Pay", thread="t")

    assert (len(begun), len(reply.pending)) == (tries, waiting)
    assert "Card declined." in reply.messages[1].text
    assert ("paid 1" in reply.messages[1].text) is bool(invoices)
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None


@pytest.mark.parametrize(
    ("kind", "item", "count"),
    [(as_generator, 0, 100_001), (as_async_generator, {"page": ["x" * 10**6]}, 64)],
)
def test_an_endless_generator_is_stopped(kind, item, count):
    with pytest.raises(ToolError, match=f"stopped after {count:,} items") as caught:
        tool(kind(itertools.repeat(lambda: item))).run({})
    assert len(yielded_before(caught.value)) == count


def test_a_dict_that_is_yielded_again_keeps_each_of_its_states():
    @tool
    def count():
        progress = {"done": []}
        for number in range(2):
            progress["done"].append(number)
            yield progress

    assert count.run({}) == [{"done": [0]}, {"done": [0, 1]}]
