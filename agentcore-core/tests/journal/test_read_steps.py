import operator
import shutil
from pathlib import Path
from typing import Annotated, TypedDict

import pytest

from agentcore import ChatAgent, ContextWindow, ToolCall, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import JournalError, OutcomeUnknownError
from agentcore.func import entrypoint
from agentcore.graph import END, START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import Command, Send

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict):
    log: Annotated[list, operator.add]


def says(word):
    return lambda state: {"log": [word]}


def chain(saver, *names):
    builder = StateGraph(Log).add_sequence((name, says(name)) for name in names)
    return builder.add_edge(START, names[0]).compile(saver)


def nodes_of(steps):
    return [task.node for step in steps for task in step.tasks]


@pytest.fixture(params=["memory", "sqlite"])
def saver(request):
    with InMemorySaver() if request.param == "memory" else SqliteSaver(":memory:") as saver:
        yield saver


def test_each_task_of_a_parallel_step_has_its_own_writes_and_targets(saver):
    builder = StateGraph(Log).add_node("left", says("L")).add_node("right", says("R"))
    builder.add_node("both", says("B")).add_node("sent", lambda word: Command(update={"log": [word]}))
    builder.add_edge(START, "left").add_edge(START, "right").add_edge(["left", "right"], "both")
    builder.add_conditional_edges("left", lambda state: END)
    builder.add_conditional_edges("right", lambda state: Send("sent", "S"))
    builder.compile(saver).invoke({"log": []}, THREAD)

    given, start, parallel, last = saver.read_steps("t").steps
    assert (given.kind, given.number, given.read_input()) == ("input", -1, {"log": []})
    assert start.routes == ((START, "left"), (START, "right"))
    assert [(task.node, task.read_writes(), task.targets) for task in parallel.tasks] == [
        ("left", [("log", ["L"])], ("both", END)),
        ("right", [("log", ["R"])], ("sent", "both")),
    ]
    assert parallel.read_change("log").added == ("L", "R")
    assert [(task.read_input(), task.targets) for task in last.tasks] == [("S", (END,)), (None, (END,))]


def test_cursors_hold_while_the_thread_grows_and_forks(saver):
    graph = chain(saver, "a", "b", "c")
    graph.invoke({"log": []}, THREAD, interrupt_before=["c"])
    page = saver.read_steps("t", limit=2)
    b, waiting = page.steps
    assert (waiting.kind, page.has_earlier, page.has_later) == ("open", True, False)
    graph.invoke(None, THREAD)
    graph.invoke({"log": []}, THREAD)
    [c] = saver.read_steps("t", at=waiting.cursor, limit=1).steps
    assert (c.kind, nodes_of([c])) == ("loop", ["c"])

    graph.invoke(None, {"configurable": {"thread_id": "t", "checkpoint_id": b.checkpoint_id}})
    old, new = saver.read_steps("t").branches
    assert nodes_of(saver.read_steps("t", before=b.cursor).steps) == [START, "a"]
    fork, _ = saver.read_steps("t", after=b.cursor).steps
    assert (fork.kind, fork.tasks, fork.forks) == ("fork", (), (old,))
    page = saver.read_steps("t", at=c.cursor, limit=3)
    assert (page.branch, page.has_later, page.steps[1].forks) == (old, True, (new,))
    assert [step.number for step in saver.read_steps("t", after="0", branch=old).steps] == list(range(-1, 9))


def test_an_entrypoint_is_one_task_under_its_own_name(saver):
    @entrypoint(checkpointer=saver)
    def double(number):
        return 2 * number

    double.invoke(1, THREAD)
    _, step = saver.read_steps("t").steps
    assert (nodes_of([step]), step.routes) == (["double"], ((START, "double"), ("double", END)))


def test_bad_arguments_are_refused(saver):
    chain(saver, "a").invoke({"log": []}, THREAD)
    with pytest.raises(JournalError, match="no thread 'other'"):
        saver.read_steps("other")
    for query in ({"at": "x"}, {"branch": "9" * 30}, {"before": "1", "after": "1"}, {"limit": 0}):
        with pytest.raises(ValueError, match=r"cursor|only one|at least one"):
            saver.read_steps("t", **query)


def test_an_inner_agents_steps_and_calls_are_under_the_call_that_ran_it(saver):
    def look_up(order: int) -> str:
        return f"Order {order}"

    def clerk(request):
        last = request.messages[-1]
        return (
            ToolCall(id="1", name="look_up", args={"order": int(last.text)}) if last.role == "user" else "."
        )

    inner = ChatAgent(MockModel(clerk), tools=[look_up], name="clerk", description="Finds orders.").as_tool()
    [argument] = inner.parameters["properties"]
    calls = [ToolCall(id=order, name="clerk", args={argument: order}) for order in ("7", "8")]
    ChatAgent(MockModel([calls, "Both."]), tools=[inner], checkpointer=saver).chat("Hi", thread="t")

    *_, step, _ = saver.read_steps("t").steps
    for task, order in zip(step.tasks, "78", strict=True):
        [effect] = task.effects
        [subgraph] = task.subgraphs
        assert (effect.key, subgraph.effect_id) == (f"clerk:{order}", effect.id)
        assert nodes_of(subgraph.steps) == [START, "model", "tools", "model"]
        [looked_up] = subgraph.steps[3].tasks[0].effects
        assert looked_up.result.text == f"Order {order}"
        assert len(subgraph.steps[2].tasks[0].effects[0].model_calls) == 1
    assert (len(step.model_calls), step.other_effects, step.other_subgraphs) == (4, (), ())


def test_an_effect_says_why_it_is_unknown_and_that_it_was_reconciled(saver):
    def pay(state, runtime):
        def transfer():
            raise OutcomeUnknownError("The bank hung up.")

        return {"log": [runtime.effect("transfer", transfer)]}

    graph = StateGraph(Log).add_node(pay).add_edge(START, "pay").compile(saver)
    with pytest.raises(OutcomeUnknownError):
        graph.invoke({"log": []}, THREAD)
    [effect] = saver.read_steps("t").steps[-1].tasks[0].effects
    assert (effect.status, effect.errors) == ("unknown", ("OutcomeUnknownError: The bank hung up.",))
    saver.reconcile("t", "transfer", done=True, result="R-1")
    graph.invoke(None, THREAD)
    [effect] = saver.read_steps("t").steps[-1].tasks[0].effects
    assert (effect.status, effect.result, effect.is_reconciled) == ("done", "R-1", True)


def test_a_task_has_its_questions_with_their_answers(saver):
    @tool(approve=True)
    def refund(order: int) -> str:
        return "Refunded."

    calls = [ToolCall(id=str(order), name="refund", args={"order": order}) for order in (1, 2)]
    agent = ChatAgent(MockModel([calls, "Done."]), tools=[refund], checkpointer=saver)
    first, _ = agent.chat("Hi", thread="t").pending
    agent.chat(first.rejected("No.", by="ada"), thread="t")
    [decided], [waiting] = (task.questions for task in saver.read_steps("t").steps[-1].tasks)
    assert (decided.answer.by, waiting.is_answered, waiting.interrupt.value.args) == (
        "ada",
        False,
        {"order": 2},
    )


@pytest.mark.parametrize("window", [None, ContextWindow(200)])
def test_each_message_is_added_once_and_a_page_reads_no_more_of_a_longer_chat(window):
    class Counting(InMemorySaver):
        count = 0

        def scan_records(self, *place):
            for record in super().scan_records(*place):
                self.count += 1
                yield record

    saver = Counting()
    agent = ChatAgent(MockModel(lambda request: "An answer."), checkpointer=saver, window=window)
    for turn in range(150):
        agent.chat(f"Question {turn}", thread="t")
    steps = saver.read_steps("t", limit=1000).steps
    texts = [message.text for step in steps for message in step.messages]
    assert texts == [text for turn in range(150) for text in (f"Question {turn}", "An answer.")]
    assert any(step.removed_messages for step in steps) == bool(window)

    for query in ({}, {"after": "0"}, {"at": "200"}):
        saver.count = 0
        assert len(nodes_of(saver.read_steps("t", limit=9, **query).steps)) >= 6
        assert saver.count < 60


def test_a_thread_of_format_1_has_only_the_routes_that_are_beyond_doubt(tmp_path):
    path = shutil.copy(Path(__file__).parent / "fixtures/journal-v1.db", tmp_path)
    with SqliteSaver(path) as saver:
        steps = saver.read_steps("t").steps
        done = [task for step in steps for task in step.tasks if task.status == "done"]
        assert {task.targets for task in done} == {None}
        routes = [route for step in steps for route in step.routes]
        assert routes == [(START, "greet"), ("greet", "checkout"), ("greet", "pack")]
        checkout, pack = steps[-1].tasks
        assert (len(checkout.subgraphs), pack.subgraphs) == (1, ())
        [paid] = steps[-1].other_effects
        assert (paid.result, paid.is_reconciled) == ("paid 5", False)
