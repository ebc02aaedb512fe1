"""Neither a job's async caller nor its workers wait for the database on their event loop."""

import asyncio
import threading
from dataclasses import replace

import pytest

from agentcore import ChatAgent, workers
from agentcore._journal.log.storage import relay_of
from agentcore._journal.log.writer import has_writer
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Send, interrupt

from . import app
from .meeting import eventually
from .test_workers_jobs import THREAD, ByHand, Log, one_node
from .threads import ThreadRuntime

METHODS = (
    *("append_records", "replace_records", "last_record", "scan_records", "read_records"),
    *("put_thread", "get_thread", "try_lock", "unlock", "read_heads", "lock_heads", "commit_together"),
)


@pytest.fixture
def saver(tmp_path):
    """A checkpointer that fails when it is used on a running event loop, and then fails the test too."""
    on_loop = []

    def check(name):
        if asyncio._get_running_loop():
            on_loop.append(name)
            raise AssertionError(f"{name} was called on the event loop.")

    def guarded(name, method):
        def call(*arguments, **keywords):
            check(name)
            return method(*arguments, **keywords)

        def scan(*arguments):
            check(name)
            for record in method(*arguments):
                yield record
                check(name)

        return scan if name in ("scan_records", "read_records") else call

    with SqliteSaver(tmp_path / "db") as saver:
        for name in METHODS:
            setattr(saver, name, guarded(name, getattr(saver, name)))
        yield saver
    assert on_loop == []


@pytest.fixture(params=[False, True], ids=["once", "twice"])
def runtime(saver, request):
    yield (runtime := ThreadRuntime(stutters=request.param))
    runtime.join()


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_run_with_effects_subgraphs_and_pauses(saver, runtime, durability):
    payments = []

    async def choose():
        return 2

    async def route(state, runtime):
        return [Send("order", {"log": [n]}) for n in range(await runtime.aeffect("choose", choose))]

    async def pay(state, runtime):
        async def transfer():
            payments.append(state["log"][0])

        runtime.stream_writer("paying")
        await runtime.aeffect("pay", transfer)
        return {"log": [interrupt("Ship it?")]}

    builder = StateGraph(Log).add_node("order", one_node(pay, None)).add_node("ship", lambda state: None)
    builder.add_conditional_edges(START, route).add_edge("order", "ship")
    graph = runtime.serve(builder.compile(saver, interrupt_before=["ship"]))

    async def main():
        options = {"stream_mode": "custom", "subgraphs": True, "durability": durability}
        assert [chunk async for _, chunk in graph.astream({}, THREAD, **options)] == ["paying"] * 2
        questions = (await graph.aget_state(THREAD)).interrupts
        await graph.ainvoke(Command(resume={each.id: "yes" for each in questions}), THREAD)
        assert (await graph.aget_state(THREAD)).next == ("ship",)
        finished = await graph.ainvoke(None, THREAD)
        assert await graph.ainvoke(None, THREAD) == finished  # This one needs no job.
        return finished

    assert asyncio.run(main()) == {"log": [0, "yes", 1, "yes"]}
    assert sorted(payments) == [0, 1]


def test_a_run_that_fails(saver, runtime):
    async def fail(state):
        raise KeyError("no such order")

    with pytest.raises(KeyError, match="no such order"):
        asyncio.run(runtime.serve(one_node(fail, saver)).ainvoke({}, THREAD))
    assert saver.get_thread("t").status == "failed"


def test_an_agents_turn(saver, runtime):
    agent = ChatAgent(app.Clerk(), tools=[app.stumble], checkpointer=saver, runtime=runtime)
    runtime.serve(agent.graph)
    reply = asyncio.run(agent.achat("stumble", thread="t"))
    assert [repr(error) for error in reply.errors] == ["KeyError('no such order')"]


def test_an_async_node_runs_on_the_loop_that_performs_it(saver):
    loops = []

    async def node(state):
        loops.append(asyncio.get_running_loop())

    async def work(job):
        step = await workers.plan(graph, job)
        await workers.perform(graph, replace(job, checkpoint=step.checkpoint), *step.tasks)
        return asyncio.get_running_loop()

    graph = one_node(node, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    assert [asyncio.run(work(hand.job))] == loops


def test_an_async_effect_starts_only_once_its_intent_is_stored(saver):
    had_intent = []

    async def node(state, runtime):
        async def transfer():
            had_intent.append(b"started" in stored[-1].body)

        await runtime.aeffect("pay", transfer)

    def append_records(thread, records, durable):
        is_stored = append(thread, records, durable=durable)
        stored.extend(records)
        return is_stored

    graph = one_node(node, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    stored, append, saver.append_records = [], saver.append_records, append_records
    hand.perform(graph, *hand.plan(graph).tasks)
    assert had_intent == [True]


class Recording(ByHand):
    def __init__(self):
        self.calls = []

    def submit(self, job):
        self.calls.append("submit")

    def cancel(self, graph_name, thread):
        self.calls.append("cancel")


@pytest.mark.parametrize("stalls_in", ["get_thread", "lock_heads", "replace_records", "submit"])
def test_a_caller_cancelled_during_a_stall_leaves_no_lock_and_no_job(saver, stalls_in):
    entered, woken = threading.Event(), threading.Event()
    runtime = Recording()
    stalled = runtime if stalls_in == "submit" else saver
    method = getattr(stalled, stalls_in)

    def stall(*arguments):
        entered.set()
        woken.wait(30)
        return method(*arguments)

    async def main():
        calling = asyncio.ensure_future(graph.with_runtime(runtime).ainvoke({}, THREAD))
        await asyncio.to_thread(entered.wait)
        calling.cancel()
        with pytest.raises(asyncio.CancelledError):
            await calling

    graph = one_node(lambda state: {"log": ["ran"]}, saver)
    setattr(stalled, stalls_in, stall)
    asyncio.run(main())  # It returns although the call is still stalled.
    woken.set()

    eventually(lambda: "cancel" in runtime.calls and not has_writer(saver, "t"))
    assert runtime.calls == ["submit"] * (stalls_in == "submit") + ["cancel"]
    assert (saver.get_thread("t").status, saver.last_record(relay_of("t"))) == ("stopped", None)
    assert graph.invoke(None, THREAD) == {"log": ["ran"]}
