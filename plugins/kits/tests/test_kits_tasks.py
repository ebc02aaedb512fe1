import asyncio
import itertools
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from agentcore import ChatAgent, ToolCall, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import ResumeError, ThreadBusyError
from agentcore.testing import MockModel
from agentcore.types import Reconciled
from agentcore_kits.interaction import InvalidAnswerError, confirm
from agentcore_kits.tasks import PersistentTask, SubtaskLimitError, TaskError, TaskPausedError, branch


def paying(paid, saver="memory:", *, then=lambda: None):
    def pay(order, runtime):
        runtime.effect("pay", lambda: paid.append(order["id"]))
        then()
        return {"paid": [order["id"]]}

    return PersistentTask(pay, saver)


def paused(run, *arguments):
    with pytest.raises(TaskPausedError) as caught:
        run(*arguments)
    return caught.value.interrupts


def test_a_second_call_returns_a_copy_of_the_confirmed_result_and_runs_nothing():
    paid, runs = [], []
    task = paying(paid, then=lambda: runs.append(1))
    for _ in range(3):
        result = task.run("a", {"id": 17})
        assert result == {"paid": [17]}
        result["paid"].clear()

    assert task.run("b", {"id": 18}) == {"paid": [18]}
    assert (paid, runs) == ([17, 18], [1, 1])


def test_none_is_an_input_and_a_result_like_any_other():
    seen = []
    task = PersistentTask(lambda input, runtime: seen.append((input, runtime.context)), "memory:")
    assert task.run("a", context="Ada") is task.run("a") is None
    assert seen == [(None, "Ada")]


def test_an_id_belongs_to_one_input_and_one_task():
    paid = []
    task = paying(paid)
    task.run("a", {"id": 17})

    with pytest.raises(TaskError, match="another input"):
        task.run("a", {"id": 18})
    with pytest.raises(TaskError, match="name='pay'"):
        PersistentTask(lambda *_: None, task.checkpointer).run("a", {"id": 17})
    with pytest.raises(TaskError, match="no task 'b'"):
        task.resume("b")
    with pytest.raises(ValueError, match="not None"):
        task.run(None, {"id": 17})
    assert PersistentTask(lambda *_: None, task.checkpointer, name="pay").resume("a") == {"paid": [17]}
    assert paid == [17]


def test_a_failed_task_goes_on_without_its_finished_writes():
    paid, divisors = [], [1, 0]
    task = paying(paid, then=lambda: 1 / divisors.pop())
    with pytest.raises(ZeroDivisionError):
        task.run("a", {"id": 17})
    report = task.retrospective("a")
    assert report.status == "failed" and "ZeroDivisionError" in report.error
    with pytest.raises(TaskError, match="another input"):
        task.run("a", {"id": 18})

    assert task.run("a", {"id": 17}) == {"paid": [17]} and paid == [17]


@pytest.mark.parametrize("winner_fails", [False, True])
def test_a_caller_that_loses_the_race_to_begin_writes_nothing(winner_fails):
    class Overtaken(InMemorySaver):
        is_first = True

        def get(self, config):
            found = super().get(config)
            if self.is_first:  # Between this caller's look and its start, another does the work.
                self.is_first = False
                with suppress(ZeroDivisionError):
                    paying(paid, self, then=lambda: 1 / (not winner_fails)).run("a", {"id": 17})
            return found

    paid = []
    assert paying(paid, Overtaken()).run("a", {"id": 17}) == {"paid": [17]}
    assert paid == [17]


def test_a_second_caller_is_turned_away_while_the_task_runs():
    paid, inside, leave = [], threading.Event(), threading.Event()
    task = paying(paid, then=lambda: (inside.set(), leave.wait(30)))
    first = threading.Thread(target=task.run, args=("a", {"id": 17}))
    first.start()
    assert inside.wait(30)
    with pytest.raises(ThreadBusyError):
        task.run("a", {"id": 17})
    assert task.retrospective("a").status == "running"
    leave.set()
    first.join()
    assert paid == [17]


PROGRAM = """
import os, signal, sys
from agentcore_kits.tasks import PersistentTask, branch

def write(line):
    with open("ledger", "a") as ledger:
        ledger.write(line + " ")
    if line == "pay" and __name__ == "__main__":
        os.kill(os.getpid(), signal.SIGKILL)
    return line

def step(name, runtime):
    return runtime.effect(name, lambda: write(name))

def order(is_nested, runtime):
    names = ["reserve", "pay", "ship"]
    return [branch(n, step, [n])[0].result() if is_nested else step(n, runtime) for n in names]

task = PersistentTask(order, "sqlite:tasks.db")
if __name__ == "__main__":
    task.run("a", sys.argv[1] == "True")
"""


@pytest.mark.processes
@pytest.mark.skipif(sys.platform == "win32", reason="It needs SIGKILL.")
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_write_that_sigkill_cut_off_is_never_replayed(tmp_path, monkeypatch, is_nested):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(PROGRAM)
    assert subprocess.run([sys.executable, "shop.py", str(is_nested)]).returncode == -signal.SIGKILL

    task = runpy.run_path("shop.py")["task"]
    with task.checkpointer:
        report = task.retrospective("a")
        assert report.status == "crashed"
        assert [(each.key, each.status) for each in report.writes] == [
            ("reserve", "done"),
            ("pay", "unknown"),
        ]

        [question] = paused(task.run, "a", is_nested)
        assert paused(task.run, "a", is_nested) == (question,)
        assert question.value.idempotency_key == report.writes[1].idempotency_key
        assert task.resume("a", {question.id: Reconciled(True, "R-1")}) == ["reserve", "R-1", "ship"]
    assert Path("ledger").read_text() == "reserve pay ship "


def test_subtasks_overlap_and_keep_their_order():
    together = threading.Barrier(3)

    def square(number, runtime):
        together.wait(30)
        return number * number

    task = PersistentTask(
        lambda numbers, _: [f.result() for f in branch("square", square, numbers)], "memory:"
    )
    assert task.run("a", [3, 1, 2]) == [9, 1, 4]


def test_subtasks_pause_and_go_on_one_by_one_and_a_resume_uses_up_no_allowance():
    paid = []

    def pay(order, runtime):
        if is_wanted := confirm(f"Pay {order}?"):
            runtime.effect("pay", lambda: paid.append(order))
        return is_wanted

    def pay_all(orders, runtime):
        return [future.result() for future in branch("pay", pay, orders)]

    task = PersistentTask(pay_all, "memory:", max_subtasks=2)
    asked = {each.value.text: each.id for each in paused(task.run, "a", [17, 18])}
    assert len(paused(task.resume, "a", {asked["Pay 17?"]: True})) == 1
    with pytest.raises(InvalidAnswerError):
        task.resume("a", {asked["Pay 18?"]: "perhaps"})
    assert [each.id for each in paused(task.run, "a", [17, 18])] == [asked["Pay 18?"]]
    with pytest.raises(ResumeError, match="no open question 'typo'"):
        task.resume("a", {"typo": True})

    assert task.resume("a", {asked["Pay 18?"]: False}) == [True, False] and paid == [17]
    with pytest.raises(ResumeError):
        task.resume("a", {asked["Pay 18?"]: True})


@pytest.mark.parametrize(
    ("batches", "started"), [([range(4)], 0), ([itertools.count()], 0), ([range(2), range(1), range(1)], 3)]
)
def test_subtasks_are_bounded_in_number(batches, started):
    seen = []

    def spread(_, runtime):
        for number, batch in enumerate(batches):
            branch(f"batch {number}", lambda item, _: seen.append(item), batch)

    with pytest.raises(SubtaskLimitError, match="max_subtasks=3"):
        PersistentTask(spread, "memory:", max_subtasks=3).run("a")
    assert len(seen) == started


def test_subtasks_are_bounded_in_depth():
    def descend(levels, runtime):
        return 1 + branch("down", descend, [levels - 1])[0].result() if levels else 0

    task = PersistentTask(descend, "memory:", max_depth=2)
    assert task.run("a", 2) == 2
    with pytest.raises(SubtaskLimitError, match="max_depth=2"):
        task.run("b", 3)
    with pytest.raises(RuntimeError, match="only inside"):
        branch("down", descend, [0])


async def test_a_task_and_its_subtasks_may_be_async():
    paid = []

    async def pay(order, runtime):
        await runtime.aeffect("pay", lambda: asyncio.to_thread(paid.append, order))
        return order

    async def pay_all(orders, runtime):
        futures = [*branch("pay", pay, orders), *branch("sum", lambda orders, _: sum(orders), [orders])]
        return await asyncio.gather(*futures), confirm("Done?")

    task = PersistentTask(pay_all, "memory:")
    with pytest.raises(TaskPausedError) as caught:
        await task.arun("a", [1, 2])
    assert await task.aresume("a", {caught.value.interrupts[0].id: True}) == ([1, 2, 3], True)
    assert await task.arun("a", [1, 2]) == ([1, 2, 3], True) and sorted(paid) == [1, 2]


def test_the_retrospective_is_read_from_the_journal_alone(tmp_path):
    def mail() -> str:
        return "Sent."

    agent = ChatAgent(MockModel([ToolCall(id="1", name="mail"), "Told."]), tools=[mail])

    def line(price, runtime):
        return runtime.effect("charge", lambda: price)

    def invoice(prices, runtime):
        return branch("line", line, prices)[0].result()

    def bill(prices, runtime):
        runtime.effect("rate", lambda: 1.5, safe_to_repeat=True)
        return branch("invoice", invoice, [prices])[0].result(), agent.chat("Tell them").text

    with SqliteSaver(tmp_path / "tasks.db") as saver:
        PersistentTask(bill, saver).run("a", [7])
    with SqliteSaver(tmp_path / "tasks.db") as saver:
        report = PersistentTask(lambda *_: pytest.fail("It ran."), saver, name="bill").retrospective("a")

    assert (report.status, report.input, report.result, report.error) == ("finished", [7], (7, "Told."), None)
    assert [(each.node, each.key, each.stage) for each in report.effects] == [
        ("task", "rate", "effect"),
        ("invoice[0]/line[0]", "charge", "effect"),
        ("invoice[0]", "invoice[0]/line[0]", "effect"),
        ("task", "invoice[0]", "effect"),
        ("model", "model", "model"),
        ("tools", "mail:1", "tool"),
        ("model", "model", "model"),
    ]
    assert [each.key for each in report.writes] == ["charge", "mail:1"] and report.writes[0].result == 7


def test_a_pruned_task_keeps_its_result():
    paid = []
    task = paying(paid)
    task.run("a", {"id": 17})
    task.checkpointer.prune_thread("task:a")
    assert task.run("a", {"id": 17}) == {"paid": [17]} and paid == [17]


def test_tasks_of_format_1_give_their_result_and_go_on(tmp_path):
    def pay(order, runtime):
        return runtime.effect("pay", lambda: pytest.fail("It paid again.")), confirm("Ship?")

    def order(number, runtime):
        return branch("part", pay, [number])[0].result()

    with SqliteSaver(shutil.copy(Path(__file__).parent / "fixtures/tasks-1.db", tmp_path)) as saver:
        task = PersistentTask(order, saver)
        assert task.run("finished", 17) == ("R-17", True)
        [question] = paused(task.run, "paused", 18)
        assert task.resume("paused", {question.id: False}) == ("R-18", False)


@pytest.mark.parametrize("answer", [True, False, "yes"])
def test_an_answer_without_its_questions_id_is_refused(answer):
    asking = PersistentTask(lambda input, runtime: confirm("Sure?"), InMemorySaver())
    with pytest.raises(TaskPausedError):
        asking.run("1")
    with pytest.raises(TypeError, match="under its question's id"):
        asking.resume("1", answer)


async def test_an_async_function_points_to_arun():
    async def double(number, runtime):
        return 2 * number

    doubling = PersistentTask(double, InMemorySaver())
    with pytest.raises(TypeError, match="Use arun"):
        doubling.run("1", 2)
    assert await doubling.arun("1", 2) == 4


def test_an_agents_graph_pauses_the_task_for_an_approval():
    paid = []
    pay = tool(lambda: paid.append(17), name="pay", approve=True)
    agent = ChatAgent(MockModel([ToolCall(id="1", name="pay"), "Paid."]), tools=[pay])

    def settle(text, runtime):
        return agent.graph.invoke({"messages": [text]})["messages"][-1].text

    settling = PersistentTask(settle, InMemorySaver())
    with pytest.raises(TaskPausedError) as pause:
        settling.run("1", "Pay 17")
    [question] = pause.value.interrupts
    assert settling.resume("1", {question.id: question.value.approved()}) == "Paid." and paid == [17]
