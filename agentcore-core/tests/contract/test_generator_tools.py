"""A tool whose function returns before it has done its work: the work is done within the call."""

import asyncio
import dataclasses
import functools
import itertools
import sqlite3
import threading

import pytest

from agentcore import ChatAgent, OutcomeUnknownError, ToolCall, ToolContext, ToolError, tool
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
    message = answer(tool_of([lambda: "a", raising(ToolError("No stock."))]))
    assert (message.status, message.text) == ("error", "Error: No stock.")


def test_a_lost_answer_has_the_unknown_outcome_that_it_has_in_a_function(tool_of, answer):
    lost = raising(ConnectionResetError())
    assert answer(tool_of([lambda: "a", lost])).text == answer(tool(lost, name="work")).text


@pytest.mark.parametrize(("is_safe", "error"), [(True, ToolError), (False, OutcomeUnknownError)])
def test_a_timeout_ends_it(tool_of, is_safe, error):
    with pytest.raises(error, match="did not finish"):
        tool_of(itertools.repeat(int), timeout=0.01, safe_to_repeat=is_safe).run({})


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_cancelled_generator_is_closed(is_async):
    started, closed = threading.Event(), threading.Event()

    def count():
        try:
            while True:
                yield started.set()
        finally:
            closed.set()

    async def acount():
        try:
            while True:
                yield started.set()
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
