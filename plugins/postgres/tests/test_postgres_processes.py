import multiprocessing
import os
import signal
import time
from contextlib import suppress

import pytest

from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Reconciled, interrupt
from agentcore_postgres import PostgresSaver, PostgresStore

pytestmark = [pytest.mark.processes, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

THREAD = {"configurable": {"thread_id": "t"}}
forking = multiprocessing.get_context("fork")


def payment(url, ledger, after_paying=lambda: None):
    def transfer():
        with open(ledger, "a") as file:
            file.write("paid\n")
        after_paying()
        return "receipt"

    def pay(state, runtime):
        return {"receipt": runtime.effect("pay", transfer)} if interrupt("pay?") else None

    return StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(url)


def run_together(*functions):
    barrier = forking.Barrier(len(functions))
    processes = [forking.Process(target=lambda f=f: (barrier.wait(), f())) for f in functions]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def becomes_free(saver):
    """The server needs a moment to see a socket close. A lock that waited for a timeout would fail this."""
    for _ in range(500):
        if saver.try_lock("t"):
            saver.unlock("t")
            return True
        time.sleep(0.01)
    return False


def test_two_processes_approve_at_once_and_it_is_paid_once(url, tmp_path):
    graph = payment(url, tmp_path / "ledger")

    def approve():
        for thread in range(20):
            start.wait()
            with suppress(ThreadBusyError, ResumeError):
                graph.invoke(Command(resume=True), {"configurable": {"thread_id": thread}})

    start = forking.Barrier(2, timeout=30)
    for thread in range(20):
        graph.invoke({}, {"configurable": {"thread_id": thread}})
    assert run_together(approve, approve) == [0, 0]
    assert len([*graph.checkpointer.find_threads(status="finished")]) == 20
    assert (tmp_path / "ledger").read_text() == "paid\n" * 20


def test_four_processes_write_one_thread_and_every_accepted_turn_is_kept(url):
    def counter():
        builder = StateGraph(dict).add_node("add", lambda state: {"count": state.get("count", 0) + 1})
        return builder.add_edge(START, "add").compile(url)

    def take_turns():
        graph, accepted = counter(), 0
        while accepted < 25:
            with suppress(ThreadBusyError):
                accepted += bool(graph.invoke({}, THREAD))

    assert run_together(*[take_turns] * 4) == [0] * 4
    assert counter().get_state(THREAD).values == {"count": 100}
    assert len([*counter().get_state_history(THREAD)]) == 300


@pytest.mark.parametrize("schema", [None, "new"])
def test_processes_open_an_empty_database_at_once(url, sql, schema):
    openers = [lambda: PostgresSaver(url, schema=schema), lambda: PostgresStore(url, schema=schema)]
    assert run_together(*openers * 4) == [0] * 8
    assert sorted(sql(f"SELECT part FROM {schema or 'public'}.agentcore_formats")) == ["journal", "store"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_kill_inside_an_effect_leaves_it_unknown_and_the_thread_free(url, tmp_path, durability):
    def approve_and_die():
        graph = payment(url, tmp_path / "ledger", lambda: os.kill(os.getpid(), signal.SIGKILL))
        graph.invoke({}, THREAD, durability=durability)
        graph.invoke(Command(resume=True), THREAD, durability=durability)

    graph = payment(url, tmp_path / "ledger")
    assert run_together(approve_and_die) == [-signal.SIGKILL]
    assert becomes_free(graph.checkpointer)
    assert graph.invoke(None, THREAD)["__interrupt__"][0].value.key == "pay"
    assert graph.invoke(Command(resume=Reconciled(True, "found")), THREAD) == {"receipt": "found"}
    assert (tmp_path / "ledger").read_text() == "paid\n"


def test_a_child_neither_shares_nor_ends_its_parents_lock(url):
    def child():
        assert not saver.try_lock("t")
        saver.unlock("t")
        assert saver.try_lock("u")
        saver.close()

    with PostgresSaver(url) as saver:
        assert saver.try_lock("t")
        assert run_together(child) == [0]
        assert not PostgresSaver(url, pool_size=1).try_lock("t")
        saver.replace_records("t", ())  # Raises if the lock's connection has ended.


def test_an_orphan_does_not_keep_its_dead_parents_lock(url):
    def lock_fork_and_die():
        saver = PostgresSaver(url)
        assert saver.try_lock("t")
        if os.fork() == 0:
            os.close(release)
            os.read(held, 1)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)

    held, release = os.pipe()
    try:
        parent = forking.Process(target=lock_fork_and_die)
        parent.start()
        parent.join()
        assert parent.exitcode == -signal.SIGKILL
        assert becomes_free(PostgresSaver(url))
    finally:
        os.close(release)
        os.close(held)
