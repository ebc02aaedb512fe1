"""A caller that got no result sends its input again, and nothing happens twice."""

import asyncio
import operator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Annotated, TypedDict

import pytest

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import GraphRecursionError, ResumeError
from agentcore.func import entrypoint, task
from agentcore.graph import END, START, MessagesState, StateGraph
from agentcore.graph.message import add_messages
from agentcore.types import Command, Reconciled, UnknownEffect, interrupt

from .dying import crashes

THREAD = {"configurable": {"thread_id": "t"}}
ORDER = {"log": ["order 17"]}
DURABILITIES = ["sync", "async", "exit"]


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Shop:
    def __init__(self):
        self.saver, self.paid = InMemorySaver(), []

    def charge(self):
        self.paid.append("paid")
        return "paid"

    def pay(self, state, runtime):
        return {"log": [runtime.effect("pay", self.charge)]}

    def line(self, *nodes, schema=Log, **options):
        names = [f"step{at}" for at in range(len(nodes))]
        builder = StateGraph(schema).add_sequence([*zip(names, nodes, strict=True)]).add_edge(START, names[0])
        return builder.compile(**{"checkpointer": self.saver, **options})

    def settle(self, graph, result):
        """Say what became of a payment that was cut off."""
        for question in result.get("__interrupt__", ()):
            if isinstance(question.value, UnknownEffect):
                verdict = Reconciled(done=bool(self.paid), result="paid")
                return graph.invoke(Command(resume={question.id: verdict}), THREAD)
        return result


def ship(state):
    return {"log": ["shipped"]}


def fail_once(error):
    errors = [error]

    def node(state):
        if errors:
            raise errors.pop()

    return node


def plain(shop):
    return shop.line(shop.pay, ship)


def nested(shop):
    inner = shop.line(shop.pay, ship, checkpointer=None)
    return shop.line(lambda state: inner.invoke({"log": []}))


def session(shop):
    inner = shop.line(shop.pay, ship, checkpointer=True)
    return shop.line(lambda state: inner.invoke({"log": []}))


def function(shop):
    charge = task(shop.charge, name="charge", safe_to_repeat=False)
    return entrypoint(shop.saver)(lambda order: {"log": [*order["log"], charge().result(), "shipped"]})


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("build", [plain, nested, session, function])
def test_a_run_that_crashed_goes_on_and_so_does_its_recovery(build, durability):
    for first in count(1):
        for second in count(1):
            shop = Shop()
            send = partial((graph := build(shop)).invoke, ORDER, THREAD, durability=durability)
            if not crashes(shop.saver, first, send):
                assert first > 4
                return
            has_crashed_again = crashes(shop.saver, second, send)
            is_finished = shop.saver.get_thread("t").status == "finished"
            result = shop.settle(graph, graph.invoke(None, THREAD) if is_finished else send())
            assert (result, shop.paid) == ({"log": ["order 17", "paid", "shipped"]}, ["paid"])
            assert shop.saver.get_thread("t").status == "finished"
            if not has_crashed_again:
                break


@pytest.mark.parametrize("durability", DURABILITIES)
def test_after_a_finished_run_the_same_input_is_new_work_once(durability):
    for writes in count(1):
        shop = Shop()
        send = partial((graph := plain(shop)).invoke, ORDER, THREAD, durability=durability)
        send()
        shop.paid.clear()
        if not crashes(shop.saver, writes, send):
            break
        assert shop.settle(graph, send()) == {"log": ["order 17", "paid", "shipped"] * 2}
        assert shop.paid == ["paid"]
    assert writes > 4


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("resent", [ORDER, Command(resume=True)], ids=["input", "answer"])
def test_a_resume_that_crashed_neither_pays_again_nor_answers_the_next_question(resent, durability):
    for writes in count(2):  # After the first, the thread has no sign of the answer.
        shop = Shop()
        graph = shop.line(lambda s: {"log": [interrupt("Pay?")]}, shop.pay, lambda s: interrupt("Ship?"))
        graph.invoke(ORDER, THREAD, durability=durability)
        answer = partial(graph.invoke, Command(resume=True), THREAD, durability=durability)
        if not crashes(shop.saver, writes, answer):
            break
        result = shop.settle(graph, graph.invoke(resent, THREAD))
        assert (result["log"], shop.paid) == (["order 17", True, "paid"], ["paid"])
        assert [question.value for question in result["__interrupt__"]] == ["Ship?"]
    assert writes > 5


def test_an_equal_answer_after_a_pause_is_for_the_next_question():
    graph = Shop().line(lambda state: {"log": [interrupt("Pay?"), interrupt("Ship?")]})
    graph.invoke(ORDER, THREAD)
    graph.invoke(Command(resume=True), THREAD)
    assert graph.invoke(Command(resume=True), THREAD) == {"log": ["order 17", True, True]}
    with pytest.raises(ResumeError):
        graph.invoke(Command(resume=True), THREAD)


def test_a_command_that_is_sent_again_is_applied_once():
    for writes in count(1):
        shop = Shop()
        (graph := plain(shop)).update_state(THREAD, {"log": []}, as_node="step1")
        send = partial(graph.invoke, Command(update=ORDER, goto="step0"), THREAD)
        if not crashes(shop.saver, writes, send):
            break
        assert (shop.settle(graph, send()), shop.paid) == ({"log": ["order 17", "paid", "shipped"]}, ["paid"])
    assert writes > 5


def test_an_input_that_names_its_checkpoint_is_recognised_too():
    shop = Shop()
    graph = shop.line(shop.pay, fail_once(ConnectionError()))
    start = graph.update_state(THREAD, {"log": []}, as_node="step1")
    with pytest.raises(ConnectionError):
        graph.invoke(ORDER, start)
    assert (graph.invoke(ORDER, start), shop.paid) == ({"log": ["order 17", "paid"]}, ["paid"])


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("error", [ConnectionError, KeyboardInterrupt])
def test_a_run_that_failed_after_paying_goes_on(error, durability):
    shop = Shop()
    graph = shop.line(shop.pay, fail_once(error()))
    with pytest.raises(error):
        graph.invoke(ORDER, THREAD, durability=durability)
    assert (graph.invoke(ORDER, THREAD), shop.paid) == ({"log": ["order 17", "paid"]}, ["paid"])


@pytest.mark.parametrize("limit", [1, 2])
def test_a_run_that_ran_out_of_steps_goes_on(limit):
    graph = plain(shop := Shop())
    with pytest.raises(GraphRecursionError):
        graph.invoke(ORDER, {**THREAD, "recursion_limit": limit})
    assert (graph.invoke(ORDER, THREAD)["log"], shop.paid) == (["order 17", "paid", "shipped"], ["paid"])


async def test_a_run_that_was_cancelled_after_paying_goes_on():
    shop, entered = Shop(), asyncio.Event()

    async def hang_once(state):
        if not entered.is_set():
            entered.set()
            await asyncio.Event().wait()

    graph = shop.line(shop.pay, hang_once)
    running = asyncio.ensure_future(graph.ainvoke(ORDER, THREAD))
    await entered.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (await graph.ainvoke(ORDER, THREAD), shop.paid) == ({"log": ["order 17", "paid"]}, ["paid"])


def test_a_paused_run_keeps_its_question():
    shop = Shop()
    graph = shop.line(shop.pay, lambda state: {"log": [interrupt("Ship?")]})
    paused = graph.invoke(ORDER, THREAD)
    assert graph.invoke(ORDER, THREAD) == paused
    answer = Command(resume={paused["__interrupt__"][0].id: "yes"})
    assert (graph.invoke(answer, THREAD), shop.paid) == ({"log": ["order 17", "paid", "yes"]}, ["paid"])


def test_another_input_is_new_work_and_so_is_the_same_once_the_run_is_cleared():
    shop = Shop()
    graph = shop.line(shop.pay, lambda state: interrupt("Ship?"))
    graph.invoke({"log": ["order 16"]}, THREAD)
    graph.invoke(ORDER, THREAD)
    graph.update_state(THREAD, None, as_node=END)
    graph.invoke(ORDER, THREAD)
    assert len(shop.paid) == 3


@pytest.mark.parametrize("durability", DURABILITIES)
def test_work_that_was_added_to_a_finished_run_does_not_make_its_input_a_repeat(durability):
    graph = plain(shop := Shop())
    graph.invoke(ORDER, THREAD, durability=durability)
    graph.update_state(THREAD, {"log": []}, as_node="step0")
    graph.invoke(ORDER, THREAD, durability=durability)
    graph.invoke(None, [*graph.get_state_history(THREAD)][-1].config, interrupt_before=["step0"])
    graph.invoke(ORDER, THREAD)
    assert len(shop.paid) == 3


@dataclass
class Chat:
    messages: Annotated[list, add_messages]


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("is_same_object", [True, False])
@pytest.mark.parametrize("schema", [MessagesState, Chat])
@pytest.mark.parametrize("kind", ["pair", "dict", "langchain"])
def test_an_input_of_messages_is_recognised(kind, schema, is_same_object, durability):
    def make(text):
        if kind == "langchain":
            return schema(messages=[pytest.importorskip("langchain_core.messages").HumanMessage(text)])
        return schema(messages=[("user", text) if kind == "pair" else {"role": "user", "content": text}])

    def pay(state, runtime):
        runtime.effect("pay", shop.charge)

    shop, sent = Shop(), make("Refund me")
    graph = shop.line(pay, lambda state: interrupt("Ship?"), schema=schema)
    graph.invoke(sent, THREAD, durability=durability)
    again = graph.invoke(sent if is_same_object else make("Refund me"), THREAD)
    assert (len(again["messages"]), len(shop.paid)) == (1, 1)
    assert len(graph.invoke(make("And the other order"), THREAD)["messages"]) == 2


def test_an_unfinished_run_knows_its_input_after_a_prune():
    shop = Shop()
    graph = shop.line(shop.pay, fail_once(ValueError()), ship)
    with pytest.raises(ValueError):
        graph.invoke(ORDER, THREAD)
    assert shop.saver.prune_thread("t") > 0

    assert graph.invoke(ORDER, THREAD) == {"log": ["order 17", "paid", "shipped"]}
    assert shop.paid == ["paid"]
    assert graph.replay(THREAD).departure is None


def test_pruning_a_crashed_thread_at_any_point_repeats_nothing():
    for writes in count(1):
        shop = Shop()
        send = partial((graph := plain(shop)).invoke, ORDER, THREAD)
        if not crashes(shop.saver, writes, send):
            assert writes > 4
            return
        if shop.saver.last_record("t"):
            shop.saver.prune_thread("t")

        assert shop.settle(graph, send()) == {"log": ["order 17", "paid", "shipped"]}
        assert shop.paid == ["paid"]
