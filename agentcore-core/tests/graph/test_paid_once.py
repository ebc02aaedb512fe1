"""Ordinary mishaps, none of which may repeat a payment, lose one, or give it another's answer or receipt."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest

from agentcore.errors import InvalidUpdateError, OutcomeUnknownError, ResumeError
from agentcore.func import entrypoint, task
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Reconciled, RetryPolicy, Send, UnknownEffect, interrupt

RETRY_ALL = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


class Payroll(TypedDict):
    payees: list
    receipts: Annotated[list, operator.add]


@pytest.fixture
def pay(paid):
    return lambda payee: paid.append(payee) or f"paid {payee}"


def one_node(action, saver=None, **options):
    return StateGraph(dict).add_node("node", action, **options).add_edge(START, "node").compile(saver)


def is_unknown(result):
    return isinstance(result["__interrupt__"][0].value, UnknownEffect)


def answer_all(graph, result, thread):
    while "__interrupt__" in result:
        result = graph.invoke(Command(resume={each.id: True for each in result["__interrupt__"]}), thread)
    return result


def payroll(saver, pay):
    def settle(payee, runtime):
        receipt = runtime.effect("pay", lambda: pay(payee))
        return {"receipts": [receipt]} if payee == "ann" or interrupt("mail it?") else None

    builder = StateGraph(Payroll).add_node(settle)
    return builder.add_conditional_edges(START, lambda s: [Send("settle", p) for p in s["payees"]]).compile(
        saver
    )


@pytest.mark.parametrize("payees", [["cy", "ann", "bob"], ["bob", "ann"], ["bob"]])
def test_an_edit_that_moves_sends_about_keeps_each_ones_effects(saver, thread, pay, paid, payees):
    graph = payroll(saver, pay)
    graph.invoke({"payees": ["ann", "bob"]}, thread)
    graph.update_state(thread, {"payees": payees})
    receipts = answer_all(graph, graph.invoke(None, thread), thread)["receipts"]
    assert sorted(paid) == sorted({"ann", *payees})
    assert sorted(receipts) == [f"paid {payee}" for payee in sorted(paid)]


@pytest.mark.parametrize("payees", [["Ann", "bob"], ["ann", "Bob"]])
def test_an_edit_that_changes_a_send_that_has_paid_is_refused(saver, thread, pay, payees):
    graph = payroll(saver, pay)
    graph.invoke({"payees": ["ann", "bob"]}, thread)
    before = saver.last_record("t")
    with pytest.raises(InvalidUpdateError, match=r"Command\(update="):
        graph.update_state(thread, {"payees": payees})
    assert saver.last_record("t") == before


def test_a_task_whose_arguments_have_changed_is_an_error(saver, thread, pay, paid):
    transfer = task(pay, safe_to_repeat=False)
    graph = one_node(
        lambda s: {"receipts": [transfer(p).result() for p in s["to"]], "ok": interrupt("?")}, saver
    )
    graph.invoke({"to": ["ann"]}, thread)
    with pytest.raises(ResumeError, match="other arguments"):
        graph.invoke(Command(resume=True, update={"to": ["bob", "ann"]}), thread)
    assert paid == ["ann"]


async def test_coroutines_that_swap_places_keep_their_own_tasks_and_answers(saver, thread, pay, paid):
    transfer, runs = task(pay, safe_to_repeat=False), []

    async def handle(payee):
        await asyncio.sleep(0.01 * ("ab".index(payee) if len(runs) % 2 else "ba".index(payee)))
        return await transfer(payee), interrupt(payee)

    @entrypoint(checkpointer=saver)
    async def workflow(payees):
        runs.append(1)
        return {"results": await asyncio.gather(*map(handle, payees))}

    result = await workflow.ainvoke("ab", thread)
    while "__interrupt__" in result:
        result = await workflow.ainvoke(
            Command(resume={q.id: q.value for q in result["__interrupt__"]}), thread
        )
    assert (result["results"], sorted(paid)) == ([("paid a", "a"), ("paid b", "b")], ["a", "b"])


async def test_a_pause_waits_for_the_effect_beside_it(saver, thread, pay, paid):
    async def slowly():
        await asyncio.sleep(0.02)
        return pay("ann")

    async def ask():
        return interrupt("?")

    async def node(state, runtime):
        return {"got": await asyncio.gather(runtime.aeffect("pay", slowly), ask())}

    graph = one_node(node, saver)
    await graph.ainvoke({}, thread)
    assert (await graph.ainvoke(Command(resume=1), thread), paid) == ({"got": ["paid ann", 1]}, ["ann"])


async def test_coroutines_cannot_share_an_effects_key(pay):
    async def node(state, runtime):
        async def handle(payee):
            return runtime.effect("pay", lambda: pay(payee))

        await asyncio.gather(handle("ann"), handle("bob"))

    with pytest.raises(ValueError, match="Give each its own"):
        await one_node(node).ainvoke({})


@pytest.fixture
def hanging(pay):
    async def pay_and_hang():
        pay("ann")
        await asyncio.Event().wait()

    return pay_and_hang


async def test_a_tasks_own_timeout_and_retries_do_not_repeat_it(saver, thread, hanging, paid):
    transfer = task(hanging, safe_to_repeat=False, timeout=0.05, retry_policy=RETRY_ALL)

    @entrypoint(checkpointer=saver)
    async def workflow(_):
        return await transfer()

    assert is_unknown(await workflow.ainvoke(0, thread)) and is_unknown(await workflow.ainvoke(None, thread))
    assert paid == ["ann"]


async def test_an_error_handler_does_not_hide_an_unknown_outcome(saver, thread, hanging):
    async def node(state, runtime):
        return {"receipt": await runtime.aeffect("pay", hanging)}

    graph = one_node(node, saver, timeout=0.2, error_handler=lambda state, error: {"handled": True})
    assert is_unknown(await graph.ainvoke({}, thread))
    assert await graph.ainvoke(Command(resume=Reconciled(True, "found")), thread) == {"receipt": "found"}


def cut_off(saver, pay):
    def hang_up():
        pay("ann")
        raise OutcomeUnknownError("the bank hung up")

    return one_node(lambda state, runtime: runtime.effect("pay", hang_up), saver)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_an_input_that_is_sent_again_does_not_repeat_an_unknown_effect(saver, thread, pay, paid, durability):
    graph = cut_off(saver, pay)
    with pytest.raises(OutcomeUnknownError):
        graph.invoke({"order": 1}, thread, durability=durability)
    assert is_unknown(graph.invoke({"order": 1}, thread)) and paid == ["ann"]
    with pytest.warns(UserWarning, match="leaves behind 'pay'"), pytest.raises(OutcomeUnknownError):
        graph.invoke({"order": 2}, thread)


def test_a_second_click_on_a_breakpoint_stops_there_again(saver, thread, pay, paid):
    graph = one_node(lambda state, runtime: {"receipt": runtime.effect("pay", lambda: pay("ann"))}, saver)
    graph.interrupt_before_nodes = ["node"]
    graph.invoke({}, thread)
    button = graph.get_state(thread).config
    for _ in range(3):
        graph.invoke(None, button)
    assert (paid, graph.get_state(thread).next) == (["ann"], ("node",))


def test_after_an_edit_an_answer_does_not_go_to_an_earlier_question(saver, thread):
    graph = one_node(lambda state: {"answers": [interrupt("mail?"), interrupt("pay?")]}, saver)
    graph.invoke({}, thread)
    graph.invoke(Command(resume="no"), thread)
    graph.update_state(thread, {"note": "edited"})
    with pytest.raises(ResumeError, match="asked again"):
        graph.invoke(Command(resume="yes"), thread)
    assert graph.invoke(None, thread)["__interrupt__"][0].value == "mail?"


def test_an_answer_stays_settled_through_retries(saver, thread, pay):
    def node(state, runtime):
        amount = interrupt("how much?")
        runtime.effect("pay", lambda: pay(amount))
        raise ConnectionError

    graph = one_node(node, saver, retry_policy=RETRY_ALL)
    graph.invoke({}, thread)
    with pytest.raises(ConnectionError):
        graph.invoke(Command(resume=100), thread)
    with pytest.raises(ResumeError):
        graph.invoke(Command(resume=0), thread)


def test_a_retry_gets_a_result_as_it_was_recorded():
    def node(state, runtime):
        bill = runtime.effect("bill", lambda: {"total": 100})
        bill["total"] += 10
        return bill if runtime.execution_info.node_attempt == 3 else 1 / 0

    assert one_node(node, retry_policy=RETRY_ALL).invoke({}) == {"total": 110}


def test_a_retry_under_exit_durability_does_not_run_a_finished_subgraph_again(saver, thread, pay, paid):
    child = one_node(lambda state: {"receipt": pay("ann")})

    def node(state, runtime):
        return child.invoke({}) if runtime.execution_info.node_attempt == 2 else child.invoke({})["absent"]

    one_node(node, saver, retry_policy=RETRY_ALL).invoke({}, thread, durability="exit")
    assert paid == ["ann"]


def test_a_thread_of_the_same_name_has_other_idempotency_keys(saver, thread):
    graph = one_node(
        lambda state, runtime: {"key": runtime.effect("pay", lambda: runtime.idempotency_key)}, saver
    )
    first = graph.invoke({}, thread)
    saver.delete_thread("t")
    assert graph.invoke({}, thread) != first


def test_a_replay_does_not_run_a_graph_on_another_thread(saver, thread, pay, paid):
    inner = one_node(lambda state, runtime: {"receipt": runtime.effect("pay", lambda: pay("ann"))}, saver)
    graph = one_node(lambda state: inner.invoke({}, {"configurable": {"thread_id": "own"}}), saver)
    graph.invoke({}, thread)
    assert "thread of its own" in graph.replay(thread).departure.reason and paid == ["ann"]


@pytest.mark.parametrize(
    ("work", "advice"), [("paid already", "needs a function"), (asyncio.Event().wait, "aeffect")]
)
def test_an_effect_that_is_given_the_wrong_thing_says_so(work, advice):
    with pytest.raises(TypeError, match=advice):
        one_node(lambda state, runtime: runtime.effect("pay", work)).invoke({})
