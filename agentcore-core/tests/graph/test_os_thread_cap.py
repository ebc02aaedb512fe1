"""The cap on OS threads, and a system that refuses one. Most tests lower the cap, so that they are quick."""

import asyncio
import operator
import threading
import time
from typing import Annotated, TypedDict

import pytest

from agentcore import tool
from agentcore._concurrency import lanes, os_threads
from agentcore._runtime.drivers import pool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.func import entrypoint, task
from agentcore.graph import START, StateGraph
from agentcore.types import Send

CAP = 8
THREAD = {"configurable": {"thread_id": "1"}}


class Count(TypedDict):
    done: Annotated[int, operator.add]


def fan_out(action, width, saver=None):
    builder = StateGraph(Count).add_node("work", action)
    builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(width)])
    return builder.compile(saver)


class Gauge:
    """A blocking node that notes how many of its calls have overlapped."""

    def __init__(self):
        self.running = []
        self.most = 0

    def __call__(self, n):
        self.running.append(n)
        self.most = max(self.most, len(self.running))
        time.sleep(0.01)
        self.running.remove(n)
        return {"done": 1}


@pytest.fixture(autouse=True)
def low_cap(monkeypatch):
    monkeypatch.setattr(lanes, "DEFAULT_CAP", CAP)
    monkeypatch.setattr(lanes, "_RESERVE", 2)
    monkeypatch.setattr(os_threads.lanes, "_shortage_ends", 0.0)


@pytest.fixture
def allow_os_threads(monkeypatch):
    """Has the system start only so many more OS threads, as a container's limit on processes does."""
    start = threading.Thread.start
    permits = []

    def start_or_refuse(os_thread):
        if not permits:
            raise RuntimeError("can't start new thread")
        permits.pop()
        start(os_thread)

    def allow(count):
        monkeypatch.setattr(threading.Thread, "start", start_or_refuse)
        permits[:] = range(count)

    monkeypatch.setattr(os_threads, "_idle", [])
    monkeypatch.setattr(pool, "_monitor", pool._Monitor())
    return allow


def test_blocking_branches_keep_to_the_cap(driver):
    gauge = Gauge()
    assert driver.invoke(fan_out(gauge, 100), {}) == {"done": 100}
    assert 1 < gauge.most <= CAP + 1  # The caller's own OS thread works too.


def test_max_concurrency_raises_the_cap_for_as_long_as_its_run(driver):
    everyone = threading.Barrier(5 * CAP, timeout=30)
    graph = fan_out(lambda n: {"done": everyone.wait() >= 0}, 5 * CAP)
    assert driver.invoke(graph, {}, {"max_concurrency": 10 * CAP}) == {"done": 5 * CAP}

    gauge = Gauge()
    driver.invoke(fan_out(gauge, 100), {})
    assert gauge.most <= CAP + 1


@pytest.mark.parametrize("is_async", [False, True])
def test_a_graph_that_calls_itself_finishes_at_the_cap(is_async):
    def descend(depth):
        time.sleep(0.003)
        return call(depth - 1) if depth else {"done": 1}

    def call(depth):
        config = {"configurable": {"depth": depth}}
        return asyncio.run(graph.ainvoke({}, config)) if is_async else graph.invoke({}, config)

    def split(state, config):
        return [Send("descend", config["configurable"]["depth"])] * 5

    graph = StateGraph(Count).add_node(descend).add_conditional_edges(START, split).compile()
    assert call(2) == {"done": 125}


def test_tasks_keep_to_the_cap_and_may_wait_for_their_own_kind():
    gauge = Gauge()

    @task
    def leaf(n):
        return gauge(n)["done"]

    @task
    def tree(depth):
        return sum(each.result() for each in [tree(depth - 1) for _ in range(4)]) if depth else 1

    @entrypoint()
    def workflow(_):
        return sum(each.result() for each in list(map(leaf, range(50)))), tree(3).result()

    assert workflow.invoke(0) == (50, 64)
    assert gauge.most <= CAP


def test_a_slow_tool_at_the_cap_holds_up_no_other():
    release = threading.Event()
    slow = tool(lambda: release.wait(30), name="slow", description="Waits.")
    quick = tool(lambda: "done", name="quick", description="Answers.")

    async def main():
        waiting = asyncio.gather(*(slow.arun({}) for _ in range(5 * CAP)))
        await asyncio.sleep(0)
        answers = await asyncio.gather(*(quick.arun({}) for _ in range(5 * CAP)))
        release.set()
        return answers, await waiting

    assert asyncio.run(main()) == (["done"] * 5 * CAP, [True] * 5 * CAP)


def test_a_waiting_call_is_not_timed_and_is_never_made_once_it_is_cancelled():
    release = threading.Event()
    paid = []

    def pay(order: int):
        """Pay for an order."""
        paid.append(order) if order else release.wait(30)

    async def main():
        ahead = asyncio.gather(*(tool(pay).arun({"order": 0}) for _ in range(CAP)))
        cancelled = asyncio.ensure_future(tool(pay).arun({"order": 1}))
        timed = asyncio.ensure_future(tool(pay, timeout=0.5).arun({"order": 2}))
        await asyncio.sleep(0.6)
        assert not paid and not timed.done()
        cancelled.cancel()
        release.set()
        await asyncio.gather(ahead, timed)

    asyncio.run(main())
    assert paid == [2]


def test_sends_that_wait_only_for_the_journal_get_no_os_threads():
    class SlowSaver(InMemorySaver):
        def append_records(self, *arguments, **options):
            time.sleep(0.005)
            return super().append_records(*arguments, **options)

    def run():
        os_thread_ids = set()
        graph = fan_out(lambda n: os_thread_ids.add(threading.get_ident()), 20, SlowSaver())
        graph.invoke({}, THREAD)
        return len(os_thread_ids)

    assert any(run() == 1 for _ in range(5))  # On a busy machine, any task can look slow.


@pytest.mark.parametrize("count", [1, 3])
def test_a_run_finishes_on_the_os_threads_that_the_system_allows(driver, allow_os_threads, count):
    allow_os_threads(count)
    assert driver.invoke(fan_out(Gauge(), 20), {}) == {"done": 20}


def test_blocking_calls_need_no_other_os_thread_and_overlap_again_later(allow_os_threads):
    double = task(lambda n: 2 * n)
    allow_os_threads(0)
    assert fan_out(Gauge(), 5).invoke({}) == {"done": 5}
    assert len(list(fan_out(Gauge(), 5).stream({}))) == 5
    assert entrypoint()(lambda n: double(n).result()).invoke(2) == 4

    allow_os_threads(100)
    both = threading.Barrier(2, timeout=30)
    assert fan_out(lambda n: {"done": both.wait() >= 0}, 2).invoke({}) == {"done": 2}


def test_an_async_run_waits_for_an_os_thread_and_says_so_if_none_comes(allow_os_threads, monkeypatch):
    graph = fan_out(Gauge(), 2)

    async def once_allowed():
        asyncio.get_running_loop().call_later(0.1, allow_os_threads, 1)
        return await graph.ainvoke({})

    allow_os_threads(0)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="no more OS threads"):
        patch.setattr(os_threads, "_START_SECONDS", 0.1)
        asyncio.run(graph.ainvoke({}))
    assert asyncio.run(once_allowed()) == {"done": 2}
