import multiprocessing
import os
import signal
from contextlib import suppress

import pytest

from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Reconciled, interrupt

pytestmark = [pytest.mark.processes, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

THREAD = {"configurable": {"thread_id": "t"}}
forking = multiprocessing.get_context("fork")


def payment(folder, after_paying=lambda: None):
    def transfer():
        with open(folder / "payments", "a") as ledger:
            ledger.write("paid\n")
        after_paying()
        return "receipt"

    def pay(state, runtime):
        return {"receipt": runtime.effect("pay", transfer)} if interrupt("pay?") else None

    return StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(f"sqlite:{folder / 'db'}")


def run_together(*functions):
    barrier = forking.Barrier(len(functions))
    processes = [forking.Process(target=lambda f=f: (barrier.wait(), f())) for f in functions]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def test_four_processes_approve_at_once_and_it_is_paid_once(tmp_path):
    def approve():
        with suppress(ThreadBusyError, ResumeError):
            payment(tmp_path).invoke(Command(resume=True), THREAD)

    assert run_together(lambda: payment(tmp_path).invoke({}, THREAD)) == [0]
    assert run_together(*[approve] * 4) == [0] * 4
    assert (tmp_path / "payments").read_text() == "paid\n"


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_kill_inside_an_effect_leaves_it_unknown_and_the_thread_free(tmp_path, durability):
    def approve_and_die():
        graph = payment(tmp_path, lambda: os.kill(os.getpid(), signal.SIGKILL))
        graph.invoke({}, THREAD, durability=durability)
        graph.invoke(Command(resume=True), THREAD, durability=durability)

    assert run_together(approve_and_die) == [-signal.SIGKILL]
    graph = payment(tmp_path)
    assert graph.invoke(Command(resume=True), THREAD)["__interrupt__"][0].value.key == "pay"
    with pytest.raises(ResumeError, match="Reconciled"):
        graph.invoke(Command(resume=True), THREAD)
    assert graph.invoke(Command(resume=Reconciled(True, "found")), THREAD) == {"receipt": "found"}
    assert (tmp_path / "payments").read_text() == "paid\n"


def test_four_processes_open_a_new_file_and_every_accepted_turn_is_kept(tmp_path):
    def counter():
        builder = StateGraph(dict).add_node("add", lambda state: {"count": state.get("count", 0) + 1})
        return builder.add_edge(START, "add").compile(f"sqlite:{tmp_path / 'db'}")

    def take_turns():
        graph, accepted = counter(), 0
        while accepted < 25:
            with suppress(ThreadBusyError):
                accepted += bool(graph.invoke({}, THREAD))

    assert run_together(*[take_turns] * 4) == [0] * 4
    assert counter().get_state(THREAD).values == {"count": 100}
    assert len(list(counter().get_state_history(THREAD))) == 300


def test_a_session_takes_a_new_input_after_a_crash_under_exit_durability(tmp_path):
    def shop(then):
        session = StateGraph(dict).add_node("note", lambda state: None).add_edge(START, "note").compile(True)
        builder = StateGraph(dict).add_sequence([("session", session), ("then", lambda state: then())])
        return builder.add_edge(START, "session").compile(f"sqlite:{tmp_path / 'db'}")

    def order_and_die():
        shop(lambda: os.kill(os.getpid(), signal.SIGKILL)).invoke({"order": "A"}, THREAD, durability="exit")

    assert run_together(order_and_die) == [-signal.SIGKILL]
    assert shop(dict).invoke({"order": "B"}, THREAD, durability="exit") == {"order": "B"}
