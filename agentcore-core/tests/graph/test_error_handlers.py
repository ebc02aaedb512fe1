"""Once a node's error handler has taken over, a later run goes on with the handler."""

import operator
import sys
import types
from typing import Annotated, TypedDict

import pytest

from agentcore.graph import START, StateGraph
from agentcore.types import Command, RetryPolicy, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Declined(Exception):
    def __init__(self, status):
        super().__init__(f"Declined with {status}")
        self.status = status
        self.api_key = "sk-secret"


def with_handler(action, handler, saver=None, **options):
    builder = StateGraph(Log).add_node("pay", action, error_handler=handler, **options)
    return builder.add_edge(START, "pay").compile(saver)


def card_that_fails(paid, *errors):
    errors = list(errors)

    def by_card(state, runtime):
        if errors:
            raise errors.pop()
        runtime.effect("card", lambda: paid.append("card"))
        return {"log": ["card"]}

    return by_card


def ask(state, error):
    interrupt("Go on?")
    return {"log": [type(error.error).__name__, str(error.error)]}


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("is_subgraph", [False, True])
def test_a_node_does_not_pay_again_after_its_handler_has_paid_and_paused(
    driver, saver, thread, paid, is_subgraph, durability
):
    def by_invoice(state, error, runtime):
        runtime.effect("invoice", lambda: paid.append("invoice"))
        return {"log": [interrupt("Send it?"), error.node, error.error.status]}

    twice = RetryPolicy(max_attempts=2, initial_interval=0, retry_on=Exception)
    by_card = card_that_fails(paid, Declined(402), Declined(402))
    graph = with_handler(by_card, by_invoice, None if is_subgraph else saver, retry_policy=twice)
    if is_subgraph:
        graph = StateGraph(Log).add_node("child", graph).add_edge(START, "child").compile(saver)

    driver.invoke(graph, {"log": []}, thread, durability=durability)
    assert driver.invoke(graph, Command(resume="yes"), thread) == {"log": ["yes", "pay", 402]}
    assert paid == ["invoice"]
    assert not any(b"sk-secret" in record.body for record in saver.read_records("t"))


def test_a_failed_handler_runs_again_without_its_node(driver, saver, thread, paid):
    outages = [ConnectionError()]

    def handler(state, error):
        if outages:
            raise outages.pop()
        return {"log": [repr(error.error)]}

    graph = with_handler(card_that_fails(paid, KeyError("card")), handler, saver)
    with pytest.raises(ConnectionError):
        driver.invoke(graph, {"log": []}, thread)
    assert driver.invoke(graph, None, thread) == {"log": ["KeyError('card')"]}
    assert paid == []


def test_a_handler_that_raises_its_error_again_leaves_the_node_due(saver, thread, paid):
    def handler(state, error):
        raise error.error

    graph = with_handler(card_that_fails(paid, Declined(503)), handler, saver)
    with pytest.raises(Declined):
        graph.invoke({"log": []}, thread)
    assert graph.invoke(None, thread) == {"log": ["card"]}


def test_an_answer_that_fails_a_node_and_its_handler_can_be_replaced(saver, thread):
    graph = with_handler(lambda state: {"log": [int(interrupt("How many?"))]}, lambda state: 1 / 0, saver)
    graph.invoke({"log": []}, thread)
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume="two"), thread)
    assert graph.invoke(Command(resume="2"), thread) == {"log": [2]}


def test_a_fork_runs_the_node_again(saver, thread, paid):
    graph = with_handler(card_that_fails(paid, Declined(402)), ask, saver)
    graph.invoke({"log": []}, thread)
    asked = graph.get_state(thread).config
    graph.invoke(Command(resume="yes"), thread)
    assert graph.invoke(None, asked) == {"log": ["card"]}


def test_a_handler_goes_on_in_a_process_that_lacks_the_errors_class(saver, thread, paid, monkeypatch):
    from agentcore._journal.values.class_names import seen_classes

    sdk = types.ModuleType("bank_sdk")
    sdk.Refused = type("Refused", (Exception,), {"__module__": "bank_sdk"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "bank_sdk", sdk)
        graph = with_handler(card_that_fails(paid, sdk.Refused("No funds")), ask, saver)
        graph.invoke({"log": []}, thread)
    seen_classes.pop("bank_sdk:Refused", None)

    result = graph.invoke(Command(resume="yes"), thread)
    assert result == {"log": ["AgentCoreError", "bank_sdk:Refused: No funds"]}


def test_a_handled_error_replays(saver, thread):
    graph = with_handler(lambda state: 1 / 0, ask, saver)
    graph.invoke({"log": []}, thread)
    graph.invoke(Command(resume="yes"), thread)
    assert graph.replay(thread).departure is None


def test_a_handled_error_is_listed_as_a_failed_effect_of_its_task(saver, thread):
    with_handler(lambda state: 1 / 0, lambda state: None, saver).invoke({"log": []}, thread)
    [effect] = saver.read_effects("t")
    assert (effect.key, effect.errors) == ("handled error", ("ZeroDivisionError: division by zero",))
    assert effect.parent_id not in ("", effect.id)
