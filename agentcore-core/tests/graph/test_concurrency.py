"""Overlap and stopping. Barriers and events show them, so no test depends on how fast the machine is."""

import asyncio
import gc
import operator
import signal
import sys
import threading
import time
import weakref
from typing import Annotated, TypedDict

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import RunCancelled
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Send, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def fan_out(action, width, saver=None, **options):
    builder = StateGraph(Log).add_node("work", action)
    return builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(width)]).compile(
        saver, **options
    )


def test_100_blocking_branches_overlap(driver):
    barrier = threading.Barrier(100, timeout=30)
    graph = fan_out(lambda n: {"log": [(barrier.wait(), n)[1]]}, 100)
    assert driver.invoke(graph, {}) == {"log": list(range(100))}
    assert len(driver.stream(graph, {})) == 100


def test_worker_count_caps_a_step(driver):
    barrier, running, most = threading.Barrier(3, timeout=30), [], []

    def work(n):
        running.append(n)
        barrier.wait()
        most.append(len(running))
        running.remove(n)

    driver.invoke(fan_out(work, 9, worker_count=3), {})
    assert max(most) == 3


async def test_a_thousand_async_runs_overlap():
    arrived, everyone = [], asyncio.Event()

    async def wait_for_all(n):
        arrived.append(n)
        if len(arrived) == 1000:
            everyone.set()
        await everyone.wait()
        return {"log": [n]}

    graph = fan_out(wait_for_all, 1)
    assert await asyncio.gather(*(graph.ainvoke({}) for _ in range(1000))) == [{"log": [0]}] * 1000


async def test_a_failure_cancels_its_async_siblings():
    cancelled = []

    async def work(n):
        try:
            await (asyncio.sleep(0) if n == 0 else asyncio.Event().wait())
        except asyncio.CancelledError:
            cancelled.append(n)
            raise
        raise ValueError("first")

    with pytest.raises(ValueError, match="first"):
        await fan_out(work, 3).ainvoke({})
    assert cancelled == [1, 2]


async def test_a_loop_that_never_suspends_can_be_cancelled():
    async def spin(state):
        return Command(goto="spin")

    graph = StateGraph(Log).add_node(spin).add_edge(START, "spin").compile()
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(graph.ainvoke({}, {"recursion_limit": 10**12}), 0.05)


class Stuck:
    """A node whose branch 1 blocks the first time, and then tries to pay."""

    def __init__(self):
        self.started, self.release, self.ended = threading.Event(), threading.Event(), threading.Event()
        self.calls, self.late = [], []

    def __call__(self, n, runtime):
        self.calls.append(n)
        if n == 1 and not self.started.is_set():
            self.started.set()
            runtime.stream_writer("stuck")
            self.release.wait(60)
            try:
                runtime.effect("pay", lambda: self.late.append("paid"))
            except RunCancelled:
                self.late.append("refused")
            self.ended.set()
            return {"log": ["late"]}
        return {"log": [n]}

    def check_abandoned(self, graph, thread):
        assert not self.ended.is_set()
        assert graph.invoke(None, thread) == {"log": [0, 1]}
        self.release.set()
        assert self.ended.wait(10) and self.late == ["refused"]
        assert graph.get_state(thread).values == {"log": [0, 1]}
        assert sorted(self.calls) == [0, 1, 1]


def test_closing_a_stream_abandons_a_blocked_node(saver, thread):
    graph = fan_out(stuck := Stuck(), 2, saver)
    stream = graph.stream({}, thread, stream_mode="custom")
    next(stream)
    stream.close()
    stuck.check_abandoned(graph, thread)


async def test_cancelling_ainvoke_abandons_a_blocked_node(saver, thread):
    graph = fan_out(stuck := Stuck(), 2, saver, worker_count=1)
    run = asyncio.ensure_future(graph.ainvoke({}, thread))
    await asyncio.to_thread(stuck.started.wait)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    stuck.check_abandoned(graph, thread)


async def test_cancelling_returns_even_if_the_node_ignores_it(saver, thread):
    started, release = asyncio.Event(), asyncio.Event()

    async def deaf(n):
        started.set()
        try:
            await release.wait()
        except asyncio.CancelledError:
            await release.wait()
        return {"log": [n]}

    graph = fan_out(deaf, 1, saver)
    run = asyncio.ensure_future(graph.ainvoke({}, thread))
    await started.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    release.set()
    assert await graph.ainvoke(None, thread) == {"log": [0]}


def test_ctrl_c_abandons_a_blocked_worker(saver, thread):
    stuck = Stuck()

    def work(n, runtime):
        if n == 0:
            stuck.started.wait(30)  # So branch 1 is on a worker.
        return stuck(n, runtime)

    def press_ctrl_c_once_branch_0_is_saved():
        while graph.get_state(thread).values.get("log") != [0]:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    graph = fan_out(work, 2, saver)
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=press_ctrl_c_once_branch_0_is_saved, daemon=True).start()
        graph.invoke({}, thread)
    stuck.check_abandoned(graph, thread)


def test_a_signal_stops_a_loop_that_never_enters_python():
    graph = StateGraph(Log).add_node("a", dict.clear).add_edge(START, "a").add_edge("a", "a").compile()
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            graph.invoke({}, {"recursion_limit": 10**12})
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_20000_calls_leak_nothing():
    def work(n, config, runtime):
        if n == 2:
            raise ValueError
        return {"log": [interrupt(n) if n else [n]]}

    def step(index):
        width = index % 3 + 1
        try:
            return list(graphs[width].stream({})) if index % 2 else graphs[width].invoke({})
        except ValueError:
            return None

    graphs = {width: fan_out(work, width) for width in (1, 2, 3)}
    sizes = []
    for calls in (1000, 20_000):
        for index in range(calls):
            step(index)
        gc.collect()
        sizes.append((len(gc.get_objects()), sys.getallocatedblocks(), sys.getrefcount(work)))
    # The number of idle workers varies. A leak in any of the six kinds of call would add over 3,000.
    assert all(after - before < 2000 for before, after in zip(*sizes, strict=True))


def test_a_graph_that_its_own_node_refers_to_is_collected():
    class Agent:
        def __init__(self):
            self.graph = fan_out(self.work, 1, InMemorySaver())

        def work(self, n, config):
            self.config = config

    agent = Agent()
    agent.graph.invoke({}, {"configurable": {"thread_id": "t"}})
    gone = weakref.ref(agent)
    del agent
    gc.collect()
    assert gone() is None


def test_a_collection_while_the_kernel_releases_values_is_safe():
    class Collects:
        def __del__(self):
            gc.collect()

    builder = StateGraph(dict).add_node("drop", lambda value: None).add_node("end", lambda state: None)
    builder.add_conditional_edges(START, lambda _: [Send("drop", [Collects()]) for _ in range(3)])
    assert builder.add_edge("drop", "end").compile().invoke({"n": 1}) == {"n": 1}


def test_a_sync_node_that_has_been_quick_still_leaves_the_loop_free_when_it_blocks():
    released = threading.Event()
    builder = StateGraph(dict).add_edge(START, "work")
    builder.add_node("work", lambda state: {"n": state["n"] + 1 if state["n"] < 50 else released.wait(30)})
    builder.add_conditional_edges("work", lambda state: [] if isinstance(state["n"], bool) else "work")

    async def main():
        async for state in builder.compile().astream({"n": 0}, stream_mode="values"):
            if state["n"] == 50:
                asyncio.get_running_loop().call_later(0.01, released.set)
        return state["n"]

    assert asyncio.run(main()) is True
