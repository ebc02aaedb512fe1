import asyncio
import operator
from typing import Annotated, TypedDict

import pytest

from agentcore.errors import OutcomeUnknownError, ResumeError
from agentcore.graph import START, StateGraph
from agentcore.types import Command, Reconciled, RetryPolicy, UnknownEffect, interrupt

RETRY_ALL = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


class Log(TypedDict):
    log: Annotated[list, operator.add]


def one_node(action, saver=None, **policies):
    return StateGraph(Log).add_node("node", action, **policies).add_edge(START, "node").compile(saver)


@pytest.fixture
def pay_then_ask(paid):
    def node(state, runtime):
        receipt = runtime.effect("pay", lambda: paid.append(runtime.idempotency_key) or len(paid))
        return {"log": [receipt, interrupt("mail it?")]}

    return node


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_finished_effect_gives_its_result_on_a_resume(
    driver, saver, thread, pay_then_ask, paid, durability
):
    graph = one_node(pay_then_ask, saver)
    driver.invoke(graph, {}, thread, durability=durability)
    assert driver.invoke(graph, Command(resume="yes"), thread, durability=durability) == {"log": [1, "yes"]}
    assert len(paid) == 1


@pytest.mark.parametrize("nested", [False, True])
def test_an_edit_or_a_rerun_of_the_head_does_not_repeat_an_effect(saver, thread, pay_then_ask, paid, nested):
    graph = one_node(one_node(pay_then_ask) if nested else pay_then_ask, saver)
    graph.invoke({}, thread)
    graph.invoke(None, graph.get_state(thread).config)
    graph.update_state(thread, {"log": ["edit"]})
    assert graph.invoke(Command(resume="yes"), thread)["log"][-2:] == [1, "yes"]
    assert len(paid) == 1


def test_a_fork_and_a_new_turn_are_new_work(saver, thread, pay_then_ask, paid):
    graph = one_node(pay_then_ask, saver)
    graph.invoke({}, thread)
    paused = graph.get_state(thread).config
    graph.invoke(Command(resume="yes"), thread)
    assert graph.invoke(None, paused)["__interrupt__"]
    graph.invoke({}, thread)
    graph.invoke({}, {"configurable": {"thread_id": "other"}})
    assert len(set(paid)) == len(paid) == 4


def test_a_retry_repeats_only_the_effect_that_failed(driver):
    calls = []

    def mail():
        calls.append("mail")
        if calls.count("mail") == 1:
            raise ConnectionError

    def node(state, runtime):
        for _ in range(2):
            runtime.effect("pay", lambda: calls.append("pay"))
        runtime.effect("mail", mail)

    driver.invoke(one_node(node, retry_policy=RETRY_ALL), {})
    assert calls == ["pay", "pay", "mail", "mail"]


@pytest.mark.parametrize(
    ("verdict", "result", "tries"), [(Reconciled(True, "found"), "found", 1), (Reconciled(False), "paid", 2)]
)
def test_an_unknown_outcome_pauses_until_it_is_reconciled(
    driver, saver, thread, paid, verdict, result, tries
):
    def node(state, runtime):
        def pay():
            paid.append(runtime.idempotency_key)
            if len(paid) == 1:
                raise OutcomeUnknownError("the bank hung up")
            return "paid"

        return {"log": [runtime.effect("pay", pay)]}

    graph = one_node(node, saver, retry_policy=RETRY_ALL)
    [question] = driver.invoke(graph, {}, thread)["__interrupt__"]
    assert question.value == UnknownEffect("pay", "node", paid[0])
    assert driver.invoke(graph, None, thread)["__interrupt__"] == [question]
    with pytest.raises(ResumeError, match="Reconciled"):
        driver.invoke(graph, Command(resume=True), thread)
    assert driver.invoke(graph, Command(resume=verdict), thread) == {"log": [result]}
    assert paid == [paid[0]] * tries


@pytest.mark.parametrize("safe_to_repeat", [False, True])
async def test_an_effect_that_a_timeout_cut_off_is_repeated_only_if_that_is_safe(safe_to_repeat, paid):
    async def pay():
        paid.append(1)
        if len(paid) == 1:
            await asyncio.Event().wait()

    async def node(state, runtime):
        await runtime.aeffect("pay", pay, safe_to_repeat=safe_to_repeat)
        return {"log": ["done"]}

    result = await one_node(node, timeout=0.2, retry_policy=RETRY_ALL).ainvoke({})
    assert ("__interrupt__" in result, len(paid)) == ((False, 2) if safe_to_repeat else (True, 1))


async def test_effects_that_ask_in_another_order_each_get_their_own_answer(saver, thread):
    runs = []

    async def node(state, runtime):
        runs.append(1)

        async def ask(name, turns):
            for _ in range(turns if len(runs) == 1 else 2 - turns):
                await asyncio.sleep(0)
            return name, interrupt(name)

        effects = [
            runtime.aeffect(name, lambda n=name, t=turns: ask(n, t)) for name, turns in (("a", 0), ("b", 2))
        ]
        outcomes = await asyncio.gather(*effects, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return {"log": outcomes}

    graph = one_node(node, saver)
    result = await graph.ainvoke({}, thread)
    while "__interrupt__" in result:
        result = await graph.ainvoke(Command(resume=result["__interrupt__"][0].value.upper()), thread)
    assert result == {"log": [("a", "A"), ("b", "B")]}


def test_an_answer_that_was_acted_on_cannot_be_changed(saver, thread, paid):
    def node(state, runtime):
        if interrupt("pay?"):
            runtime.effect("pay", lambda: paid.append(1))
        raise ConnectionError

    graph = one_node(node, saver)
    graph.invoke({}, thread)
    with pytest.raises(ConnectionError):
        graph.invoke(Command(resume=True), thread)
    with pytest.raises(ResumeError, match="continue with None"):
        graph.invoke(Command(resume=False), thread)
