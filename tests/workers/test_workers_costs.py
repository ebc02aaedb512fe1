"""What workers read grows no faster than the job, and what they remember never lets an effect repeat."""

import asyncio
import os
import threading
from contextlib import ExitStack
from itertools import cycle

import pytest

from agentcore import Budget, ChatAgent, Model, ToolCall, workers
from agentcore._journal.values.codec import encode
from agentcore._workers import planning
from agentcore._workers.relay import DEPENDENCIES, Relay
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Send, UnknownEffect, interrupt

from .test_workers_jobs import THREAD, ByHand, Log, one_node
from .test_workers_races import finish
from .threads import ThreadRuntime


class Counting(SqliteSaver):
    records_read = 0

    def scan_records(self, *arguments):
        for record in super().scan_records(*arguments):
            self.records_read += 1
            yield record


@pytest.fixture
def open_saver(tmp_path):
    """Savers share no memory, so each stands for a process."""
    with ExitStack() as savers:
        yield lambda name="db": savers.enter_context(Counting(tmp_path / name))


class TakingTurns(ThreadRuntime):
    """Gives each `plan` and each `perform` to the next of its graphs."""

    def __init__(self, *graphs):
        super().__init__()
        self.graphs = cycle(graphs)

    @property
    def graph(self):
        return next(self.graphs)

    @graph.setter
    def graph(self, graph):
        pass


def fan_out(node, saver, width):
    builder = StateGraph(Log).add_node("node", node)
    builder.add_conditional_edges(START, lambda state: [Send("node", n) for n in range(width)])
    return builder.compile(saver)


def pay(number, runtime):
    return {"log": [runtime.effect("pay", lambda: number)]}


def ask(number):
    return {"log": [interrupt(number)]}


@pytest.mark.parametrize("node", [pay, ask])
def test_a_task_reads_no_more_in_a_wide_step_than_in_a_narrow_one(open_saver, node, monkeypatch):
    monkeypatch.setattr(planning, "MAX_TASKS", 5)

    def records_for_a_task(width):
        savers = [open_saver(str(width)) for _ in range(3)]
        caller, *others = (fan_out(node, saver, width) for saver in savers)
        graph = caller.with_runtime(runtime := TakingTurns(*others))
        state = graph.invoke({}, THREAD)
        if questions := state.get("__interrupt__"):
            state = graph.invoke(Command(resume={each.id: each.value for each in questions}), THREAD)
        runtime.join()
        assert state == {"log": list(range(width))}
        assert savers[0].verify("t")
        return sum(saver.records_read for saver in savers[1:]) / width

    assert records_for_a_task(100) < 1.5 * records_for_a_task(10)


def test_a_task_of_a_wide_step_keeps_its_place_and_its_question(open_saver):
    def node(number, config):
        return {"log": [(config["metadata"]["langgraph_path"][1], number, interrupt(number))]}

    def outcome(graph):
        questions = graph.invoke({}, THREAD)["__interrupt__"]
        answers = {each.id: each.id for each in questions}
        return graph.invoke(Command(resume=answers, update={"log": ["steered"]}), THREAD)

    runtime = ThreadRuntime()
    remote = outcome(runtime.serve(fan_out(node, open_saver("remote"), 6)))
    runtime.join()
    assert remote == outcome(fan_out(node, open_saver("local"), 6))


def test_a_step_that_comes_in_parts_gives_out_again_a_task_whose_worker_was_lost(open_saver, monkeypatch):
    monkeypatch.setattr(planning, "MAX_TASKS", 2)
    tries = []

    async def node(number):
        tries.append(number)
        if len(tries) == 1:
            await asyncio.Event().wait()
        return {"log": [number]}

    async def lose_worker(task):
        performing = asyncio.ensure_future(workers.perform(graph, hand.job, task))
        while not tries:
            await asyncio.sleep(0.01)
        performing.cancel()

    graph = fan_out(node, open_saver(), 5)
    (hand := ByHand()).start(graph, {}, THREAD)
    first, _ = hand.plan(graph).tasks
    asyncio.run(lose_worker(first))
    assert (finish(hand, graph), tries) == ("finished", [0, 1, 2, 3, 4, 0])
    assert graph.get_state(THREAD).values == {"log": [0, 1, 2, 3, 4]}


class Persistent(Model):
    """Calls its tool as many times as the user says."""

    def generate(self, request):
        steps = int(next(each.text for each in request.messages if each.role == "user"))
        taken = sum(each.role == "tool" for each in request.messages)
        yield ToolCall(id=str(taken), name="look_up", args={"page": taken}) if taken < steps else "Done."


def look_up(page: int) -> str:
    """Fails on every other page."""
    if page % 2:
        raise KeyError(page)
    return f"{page} " * 500


@pytest.mark.parametrize("processes", [1, 3])
def test_a_step_reads_no_more_in_a_long_turn_than_in_a_short_one(open_saver, processes):
    def agent(saver, runtime=None):
        return ChatAgent(
            Persistent(), tools=[look_up], checkpointer=saver, runtime=runtime, budget=Budget(steps=60)
        )

    def records_for_a_step(steps):
        savers = [open_saver(str(steps)) for _ in range(processes)]
        runtime = TakingTurns(*(agent(saver).graph for saver in savers))
        reply = agent(open_saver(str(steps)), runtime).chat(str(steps), thread="t")
        runtime.join()
        assert reply.text == "Done."
        assert [error.args for error in reply.errors] == [(page,) for page in range(1, steps, 2)]
        return sum(saver.records_read for saver in savers) / steps

    assert records_for_a_step(50) < 1.2 * records_for_a_step(5)


def test_a_stragglers_dependencies_do_not_hide_newer_ones(open_saver):
    relay = Relay(open_saver(), "t", "ab" * 32)
    relay.open(())

    def put(packed, after):
        relay.put(DEPENDENCIES, encode([after.sequence, packed]))
        return relay.latest_dependencies()

    first = put("the caller's", after=relay.latest_dependencies())
    second = put("a failure", after=first)
    assert second.packed == ["a failure"]
    assert put("a straggler's", after=first).packed == ["a failure", "a straggler's"]


@pytest.mark.parametrize(("is_cut_off", "status"), [(False, "finished"), (True, "paused")])
def test_a_process_that_has_read_the_step_finds_what_another_paid_since(open_saver, is_cut_off, status):
    payments, entered, woken = [], threading.Event(), threading.Event()

    def stall_once():
        if not entered.is_set():
            entered.set()
            woken.wait()

    def node(number, runtime):
        runtime.effect("pay", lambda: payments.append(number) or (number and is_cut_off and stall_once()))
        if number:
            stall_once()
            runtime.effect("tip", lambda: payments.append("tip"))

    here, there = fan_out(node, open_saver(), 3), fan_out(node, open_saver(), 3)
    (hand := ByHand()).start(here, {}, THREAD)
    first, second, _ = hand.plan(here).tasks
    hand.perform(here, first)
    (straggler := threading.Thread(target=hand.perform, args=(there, second))).start()
    entered.wait()
    hand.perform(here, second)
    woken.set()
    straggler.join()

    assert payments == ([0, 1] if is_cut_off else [0, 1, "tip"])
    assert finish(hand, here) == status
    assert [type(each.value) for each in here.get_state(THREAD).interrupts] == [UnknownEffect] * is_cut_off


def test_a_process_notices_that_the_database_lost_records_which_it_has_seen(open_saver):
    payments = []

    def node(number, runtime):
        runtime.effect("pay", lambda: number and payments.append(number))

    saver = open_saver()
    here, there = fan_out(node, saver, 3), fan_out(node, open_saver(), 3)
    (hand := ByHand()).start(here, {}, THREAD)
    first, second, _ = hand.plan(here).tasks
    before_crash = list(saver.read_records("t"))
    hand.perform(here, first)
    saver.replace_records("t", before_crash)
    hand.perform(there, second)  # Its records get the sequence numbers of the lost ones.

    with pytest.raises(JournalError, match="lost recent records"):
        hand.perform(here, second)
    assert (finish(hand, here), payments) == ("finished", [1, 2])


def test_of_two_tasks_that_use_one_session_at_once_only_one_runs(tmp_path):
    ran, both_have_read = [], threading.Barrier(2)

    class Meeting(SqliteSaver):
        def scan_records(self, thread, namespace, upto=None):
            records = list(super().scan_records(thread, namespace, upto))
            if namespace.startswith("node") and len(waited) < 2:
                waited.append(namespace)
                both_have_read.wait(30)
            return iter(records)

    async def call(number):
        return await inner.ainvoke({})

    waited = []
    inner = one_node(lambda state: ran.append(1), True)
    with Meeting(tmp_path / "db") as saver:
        graph = (runtime := ThreadRuntime()).serve(fan_out(call, saver, 2))
        with pytest.raises(ThreadBusyError, match="Two tasks use the subgraph session"):
            graph.invoke({}, THREAD)
        runtime.join()
    assert ran == [1]


def test_a_subgraph_on_workers_keeps_a_large_value_that_siblings_have_written_around(open_saver):
    everyone = threading.Barrier(3, timeout=30)

    def write_much(state, runtime):
        everyone.wait()  # So that each task's records land between those of its siblings.
        return {"text": runtime.effect("fetch", lambda: os.urandom(100_000).hex())}

    inner = StateGraph(dict).add_sequence([write_much, ("copy", lambda state: {"copy": state["text"][1:]})])
    inner = inner.add_edge(START, "write_much").compile()
    graph = fan_out(
        lambda _: {"log": [len(inner.invoke({"text": os.urandom(100_000).hex()}))]}, open_saver(), 3
    )

    ThreadRuntime().serve(graph).invoke({}, THREAD)

    states = [each.read_values() for each in open_saver().read_checkpoints("t") if each.namespace]
    assert sum("copy" in state for state in states) == 3
