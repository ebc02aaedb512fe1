"""One writer a thread, among processes that race and processes that fork."""

import os
import signal
import sqlite3
import threading
from contextlib import closing

import pytest

from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import ResumeError, RunCancelled, ThreadBusyError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, interrupt

from .forking import MARKS, PATIENCE, Child, context, in_child, together

pytestmark = MARKS

THREAD, OTHER = ({"configurable": {"thread_id": name}} for name in ("t", "other"))


def one_node(node, saver):
    return StateGraph(dict).add_node("work", node).add_edge(START, "work").compile(saver)


def counter(saver):
    return one_node(lambda state: {"count": state.get("count", 0) + 1}, saver)


def payment(folder):
    def pay(state, runtime):
        def transfer():
            with open(folder / "ledger", "a") as ledger:
                ledger.write(f"{state['amount']}\n")
            return f"paid {state['amount']}"

        interrupt("pay?")
        return {"receipt": runtime.effect("pay", transfer), "mailed": interrupt("mail?")}

    return one_node(pay, SqliteSaver(folder / "db"))


def attempt(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except (ThreadBusyError, ResumeError, RunCancelled) as refusal:
        return type(refusal).__name__
    return "accepted"


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_two_processes_approve_at_once_and_one_pays(tmp_path, durability):
    graph, races = payment(tmp_path), 8
    for number in range(races):
        thread = {"configurable": {"thread_id": str(number)}}
        [question] = graph.invoke({"amount": number}, thread)["__interrupt__"]

        def approve(click=Command(resume={question.id: True}), thread=thread):  # noqa: B008
            return attempt(payment(tmp_path).invoke, click, thread, durability=durability)

        assert together(approve, approve).count("accepted") == 1
    assert (tmp_path / "ledger").read_text().split() == [str(number) for number in range(races)]


def test_a_thread_that_other_processes_edit_and_resume_pays_once(tmp_path):
    def approve():
        return payment(tmp_path).invoke(Command(resume=True), THREAD)

    def change_amount(amount):
        payment(tmp_path).update_state(THREAD, {"amount": amount}, as_node=START)
        return payment(tmp_path).invoke(None, THREAD)["__interrupt__"][0].value

    in_child(lambda: payment(tmp_path).invoke({"amount": 1}, THREAD))
    assert in_child(change_amount, 2) == "pay?"
    assert in_child(approve)["__interrupt__"][0].value == "mail?"
    if in_child(change_amount, 3) == "pay?":
        in_child(approve)
    assert in_child(approve) == {"amount": 3, "receipt": "paid 2", "mailed": True}
    assert (tmp_path / "ledger").read_text() == "2\n"


def test_an_edit_that_races_an_approval_pays_once(tmp_path):
    graph, races = payment(tmp_path), 10
    for number in range(races):
        thread = {"configurable": {"thread_id": str(number)}}
        [question] = graph.invoke({"amount": number}, thread)["__interrupt__"]
        outcomes = together(
            lambda t=thread, q=question: attempt(graph.invoke, Command(resume={q.id: True}), t),
            lambda t=thread: attempt(graph.update_state, t, {"note": "gift"}, as_node=START),
        )
        state = graph.invoke(None, thread)
        while "__interrupt__" in state:
            state = graph.invoke(Command(resume=True), thread)
        assert ("note" in state) == (outcomes[1] == "accepted")
    assert (tmp_path / "ledger").read_text().split() == [str(number) for number in range(races)]


def test_a_refused_writer_leaves_no_trace(tmp_path):
    def intrude():
        graph, config = counter(SqliteSaver(tmp_path / "db")), {**THREAD, "metadata": {"user": "second"}}
        return [
            attempt(graph.invoke, {"count": 7}, config),
            attempt(graph.invoke, Command(resume=True, update={"count": 7}), config),
            attempt(graph.update_state, config, {"count": 7}),
            attempt(graph.checkpointer.delete_thread, "t"),
        ]

    def hold(state):
        before = in_child(contents, tmp_path / "db")
        assert in_child(intrude) == ["ThreadBusyError"] * 4
        assert in_child(contents, tmp_path / "db") == before
        return {"count": 1}

    with SqliteSaver(tmp_path / "db") as saver:
        assert one_node(hold, saver).invoke({}, THREAD) == {"count": 1}
    finished = contents(tmp_path / "db")
    assert (
        in_child(attempt, payment(tmp_path).invoke, Command(resume=1, update={"a": 1}), THREAD)
        == "ResumeError"
    )
    assert contents(tmp_path / "db") == finished


def test_a_child_forked_in_a_node_cannot_write_its_thread_but_can_write_others(tmp_path):
    def fork(state, runtime):
        def child():
            return (
                attempt(runtime.effect, "pay", (tmp_path / "paid").touch),
                attempt(counter(saver).invoke, {}, THREAD),
                counter(saver).invoke({}, OTHER),
            )

        # The second shows that the first, in ending, did not let its parent's lock go.
        return {"children": [in_child(child), in_child(child)]}

    with SqliteSaver(tmp_path / "db") as saver:
        assert one_node(fork, saver).invoke({}, THREAD)["children"] == [
            ("RunCancelled", "ThreadBusyError", {"count": count}) for count in (1, 2)
        ]
        assert counter(saver).get_state(OTHER).values == {"count": 2}
    assert not (tmp_path / "paid").exists()


def test_a_child_that_outlives_its_parent_does_not_keep_the_lock(tmp_path):
    ours, theirs = context.Pipe()

    def fork_and_wait(state):
        Child(lambda: (theirs.send("forked"), theirs.poll(PATIENCE) and theirs.send("still here")))
        signal.pause()

    parent = Child(lambda: one_node(fork_and_wait, SqliteSaver(tmp_path / "db")).invoke({}, THREAD))
    try:
        assert ours.poll(PATIENCE) and ours.recv() == "forked"
        graph = counter(SqliteSaver(tmp_path / "db"))
        assert attempt(graph.invoke, None, THREAD) == "ThreadBusyError"
        assert graph.checkpointer.is_locked("t") and not graph.checkpointer.is_locked("other")
    finally:
        parent.kill()
    assert not graph.checkpointer.is_locked("t")
    assert graph.invoke(None, THREAD) == {"count": 1}
    ours.send("are you there?")
    assert ours.poll(PATIENCE) and ours.recv() == "still here"


def test_a_child_keeps_what_it_writes_after_its_parent_has_closed_the_file(tmp_path):
    saver, (ours, theirs) = SqliteSaver(tmp_path / "db"), context.Pipe()
    graph = counter(saver)

    def write_and_die():
        theirs.send(graph.invoke({}, OTHER))
        theirs.poll(PATIENCE)
        graph.invoke({}, OTHER)
        os.kill(os.getpid(), signal.SIGKILL)

    graph.invoke({}, THREAD)
    child = Child(write_and_die)
    assert ours.poll(PATIENCE) and ours.recv() == {"count": 1}
    graph.invoke({}, THREAD)
    saver.close()  # If it believes that it is the last, it deletes the write-ahead log.
    ours.send("closed")
    assert child.result() is signal.SIGKILL
    with SqliteSaver(tmp_path / "db") as saver:
        assert counter(saver).get_state(OTHER).values == {"count": 2}


def test_children_forked_while_another_thread_writes_can_use_the_saver(tmp_path):
    started, is_over, forks = threading.Event(), threading.Event(), 20

    def keep_writing(state, runtime):
        count = 0
        while not is_over.is_set():
            count += runtime.effect("write", lambda: started.set() or "x" * 20_000, safe_to_repeat=True) > ""
        return {"count": count}

    def child():
        return attempt(counter(saver).invoke, {}, THREAD), counter(saver).invoke({}, OTHER)["count"]

    with SqliteSaver(tmp_path / "db") as saver:
        writer = threading.Thread(target=one_node(keep_writing, saver).invoke, args=({}, THREAD))
        writer.start()
        try:
            assert started.wait(PATIENCE)
            outcomes = [in_child(child) for _ in range(forks)]
        finally:
            is_over.set()
            writer.join()
        assert outcomes == [("ThreadBusyError", count + 1) for count in range(forks)]
        assert counter(saver).get_state(THREAD).values["count"] > 0
