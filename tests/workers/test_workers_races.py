"""Workers, callers and the database, each failing or stalling between two writes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

from agentcore import workers
from agentcore._journal.log import entries
from agentcore._journal.log.storage import relay_of
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError, WorkerError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt
from agentcore_swarm import Agent, RunStatus, Swarm

from .test_workers_jobs import THREAD, ByHand, Log, one_node
from .threads import ThreadRuntime


class Died(BaseException):
    """Stands for the end of the process: from then on, it writes nothing."""


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        yield saver


def before_next(saver, method, act):
    def once(*arguments, **keywords):
        delattr(saver, method)
        act()
        return getattr(saver, method)(*arguments, **keywords)

    setattr(saver, method, once)


def outage():
    raise JournalError("The database is away.")


@contextmanager
def dying_after(saver, is_last):
    """The block's process lives until it has appended a record that `is_last` accepts."""
    append, put, written = saver.append_records, saver.put_thread, []

    def while_alive(write):
        def guarded(*arguments, **keywords):
            if any(map(is_last, written)):
                raise Died
            written.extend(arguments[1] if write is append else ())
            return write(*arguments, **keywords)

        return guarded

    saver.commit_together = lambda commits: False  # So that it can die between any two writes.
    saver.append_records, saver.put_thread = while_alive(append), while_alive(put)
    with pytest.raises(Died):
        yield
    del saver.append_records, saver.put_thread, saver.commit_together


class Scripted(ByHand):
    """Works on each job as the next script says, before its caller first looks."""

    def __init__(self, *scripts):
        self.scripts = [*scripts]

    def submit(self, job):
        self.job = job
        self.scripts.pop(0)()


def finish(hand, graph):
    while (step := hand.plan(graph)).tasks:
        for task in step.tasks:
            hand.perform(graph, task)
    return step.status


def two_nodes(first, second, saver=None, **options):
    builder = StateGraph(Log).add_node("first", first).add_node("second", second)
    return builder.add_edge(START, "first").add_edge("first", "second").compile(saver, **options)


@pytest.mark.parametrize("tidy", ["delete_thread", "prune_thread"])
def test_a_stalled_worker_pays_nothing_after_its_threads_records_have_gone(saver, tidy):
    payments, entered, woken = [], threading.Event(), threading.Event()

    def pay(state, runtime):
        if not entered.is_set():
            entered.set()
            woken.wait()
        runtime.effect("pay", lambda: payments.append(1))

    graph = one_node(pay, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    (only,) = hand.plan(graph).tasks
    (straggler := threading.Thread(target=hand.perform, args=(graph, only))).start()
    entered.wait()
    assert finish(hand, graph) == "finished"
    getattr(saver, tidy)("t")
    records = [*saver.read_records("t")]
    woken.set()
    straggler.join()
    assert (payments, [*saver.read_records("t")]) == ([1], records)


def test_a_worker_that_stalls_inside_the_write_of_its_intent_pays_nothing(saver):
    payments, tries = [], []

    def take_over_and_delete():
        with ThreadPoolExecutor() as pool:
            assert pool.submit(finish, hand, graph).result() == "finished"
        saver.delete_thread("t")

    def pay(state, runtime):
        if not tries:
            tries.append(before_next(saver, "append_records", take_over_and_delete))
        runtime.effect("pay", lambda: payments.append(1))

    graph = one_node(pay, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    hand.perform(graph, *hand.plan(graph).tasks)
    assert payments == [1]


def test_a_stalled_planner_writes_nothing_to_a_deleted_thread(saver):
    stalls = [True]

    def route(state):
        if stalls and stalls.pop():
            saver.reclaim_thread("t")
            saver.delete_thread("t")
        return "node"

    builder = StateGraph(Log).add_node("node", lambda state: None)
    graph = builder.add_conditional_edges(START, route).compile(saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    assert (hand.plan(graph).status, saver.last_record("t")) == ("gone", None)


def test_a_task_that_was_claimed_while_its_job_stopped_pays_nothing(saver):
    payments, entered, woken = [], threading.Event(), threading.Event()

    def pay(state, runtime):
        entered.set()
        woken.wait()
        runtime.effect("pay", lambda: payments.append(1))

    graph = one_node(pay, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    late = threading.Thread(target=hand.perform, args=(graph, *hand.plan(graph).tasks))
    before_next(saver, "put_thread", lambda: (late.start(), entered.wait()))
    workers.stop(graph, hand.job, "stopped")
    woken.set()
    late.join()
    assert payments == []


def test_a_job_ends_although_the_database_refused_its_first_ending(saver):
    graph = one_node(lambda state: None, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    hand.perform(graph, *hand.plan(graph).tasks)
    before_next(saver, "put_thread", outage)
    with pytest.raises(JournalError):
        hand.plan(graph)
    assert hand.plan(graph).status == saver.get_thread("t").status == "finished"


def test_a_job_that_ends_before_start_returns_leaves_no_context_behind(saver):
    graph = one_node(lambda state: None, saver)
    (hand := Scripted(lambda: finish(hand, graph))).start(graph, {}, THREAD, context="sk-secret")
    assert saver.last_record(relay_of("t")) is None


def test_a_caller_does_not_take_an_earlier_jobs_ending_for_its_own(saver):
    graph = one_node(lambda state: {"log": ["ran"]}, saver)
    stalled, woken = threading.Event(), threading.Event()
    straggler = threading.Thread(target=lambda: hand.plan(graph))

    def end_twice():
        hand.perform(graph, *hand.plan(graph).tasks)
        before_next(saver, "put_thread", lambda: (stalled.set(), woken.wait()))
        straggler.start()
        stalled.wait()
        hand.plan(graph)

    remote = graph.with_runtime(hand := Scripted(end_twice, lambda: (woken.set(), straggler.join())))
    assert remote.invoke({}, THREAD) == {"log": ["ran"]}
    with pytest.raises(WorkerError, match="continue it with None"):
        remote.invoke({}, THREAD)
    assert graph.invoke(None, THREAD) == {"log": ["ran", "ran"]}


def test_a_caller_sits_out_an_outage_of_the_database(saver):
    looked = threading.Event()
    graph = one_node(lambda state: {"log": ["ran"]}, saver)
    worker = threading.Thread(target=lambda: (looked.wait(), finish(hand, graph)))

    def go_away():
        before_next(saver, "get_thread", lambda: (looked.set(), outage()))
        worker.start()

    hand = Scripted(go_away)
    try:
        assert graph.with_runtime(hand).invoke({}, THREAD) == {"log": ["ran"]}
    finally:
        worker.join()


@pytest.mark.parametrize("write", range(1, 8))
def test_a_write_that_the_database_refuses_is_tried_again(saver, write):
    payments, writes, append = [], count(1), saver.append_records

    def refuse_one(thread, records, durable):
        return outage() if next(writes) == write else append(thread, records, durable=durable)

    graph = one_node(lambda state, runtime: runtime.effect("pay", lambda: payments.append(1)), saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    saver.append_records = refuse_one
    with pytest.raises(JournalError):
        finish(hand, graph)
    is_result_lost = write == 4  # After the checkpoint, the claim and the intent.
    assert (finish(hand, graph), payments) == ("paused" if is_result_lost else "finished", [1])


def test_a_try_that_fails_after_another_has_finished_does_not_fail_a_later_step(saver):
    tries = count()

    def first(state):
        if next(tries) == 0:
            with ThreadPoolExecutor() as pool:
                pool.submit(hand.perform, graph, only).result()
            raise SystemExit

    graph = two_nodes(first, lambda state: interrupt("Go?"), saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    (only,) = hand.plan(graph).tasks
    hand.perform(graph, only)
    assert finish(hand, graph) == "paused"


def test_a_breakpoint_holds_when_its_planner_and_then_a_cancellation_are_cut_off(saver):
    ran = []
    graph = two_nodes(lambda state: None, ran.append, saver, interrupt_before=["second"])
    (hand := ByHand()).start(graph, {}, THREAD)
    hand.perform(graph, *hand.plan(graph).tasks)
    with dying_after(saver, lambda record: record.kind == entries.BREAKPOINT):
        hand.plan(graph)
    with dying_after(saver, lambda record: record.kind == entries.CLAIM):
        workers.stop(graph, hand.job, "stopped")
    assert (finish(hand, graph), ran) == ("paused", [])


@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["second"]}, {"interrupt_after": ["first"]}])
@pytest.mark.parametrize(
    "is_last",
    [
        lambda record: record.kind == entries.CHECKPOINT and b"said first" in record.body,
        lambda record: record.kind == entries.TASK and not record.namespace,
    ],
    ids=["the checkpoint", "the pause"],
)
def test_a_subgraphs_breakpoint_holds_when_its_worker_dies_after_saving(saver, breakpoint, is_last):
    ran = []
    inner = two_nodes(lambda state: {"log": ["said first"]}, ran.append, **breakpoint)
    graph = one_node(one_node(inner, None), saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    with dying_after(saver, is_last):
        hand.perform(graph, *hand.plan(graph).tasks)
    assert (finish(hand, graph), ran) == ("paused", [])
    hand.start(graph, None, THREAD)
    assert (finish(hand, graph), len(ran)) == ("finished", 1)


def test_a_task_whose_pause_was_saved_does_not_run_again(saver):
    tries = []
    graph = one_node(lambda state: {"log": [tries.append(1) or interrupt("Go?")]}, saver)
    (hand := ByHand()).start(graph, {}, THREAD)
    with dying_after(saver, lambda record: record.kind == entries.TASK):
        hand.perform(graph, *hand.plan(graph).tasks)
    assert (finish(hand, graph), tries) == ("paused", [1])
    hand.start(graph, Command(resume="yes"), THREAD)
    assert finish(hand, graph) == "finished"


@pytest.fixture
def orphaned(saver):
    """A swarm whose run "r" was dispatched, and has then lost its caller and its job."""
    swarm = Swarm("Refund order 17", repository=saver, runtime=(runtime := ThreadRuntime()))
    runtime.serve(swarm.add(Agent("lead", role="lead")).graph)
    (hand := ByHand()).start(swarm.graph, {}, {"configurable": {"thread_id": "r"}})
    while "agent" not in (tasks := hand.plan(swarm.graph).tasks).values():
        hand.perform(swarm.graph, *tasks)
    yield swarm
    runtime.join()


def test_a_swarm_run_that_lost_its_job_is_stopped_and_resumes(orphaned):
    assert orphaned.result("r").status is RunStatus.STOPPED
    assert orphaned.resume("r").status is RunStatus.COMPLETED


def test_a_swarm_run_that_lost_its_job_can_be_cancelled(orphaned):
    result = orphaned.cancel("r")
    assert (result.status, result.contributions) == (RunStatus.CANCELLED, ())


def test_a_swarm_run_whose_job_is_being_submitted_is_running(saver):
    seen = []

    class Slow(ThreadRuntime):
        def submit(self, job):
            seen.append(swarm.result("r").status)
            super().submit(job)

    swarm = Swarm("Refund order 17", repository=saver, runtime=(runtime := Slow()))
    runtime.serve(swarm.add(Agent("lead", role="lead")).graph)
    swarm.run(run_id="r")
    runtime.join()
    assert seen == [RunStatus.RUNNING]
