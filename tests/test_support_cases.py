"""The support desk passes its cases, and a worse prompt or a changed tool fails the right ones."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from agentcore import tool
from agentcore_evals import as_tests, cases_from_threads, load_cases, run_cases

EXAMPLE = Path(__file__).parent.parent / "examples" / "support_desk"
CASES = load_cases(EXAMPLE / "cases.yaml")


@pytest.fixture(scope="module")
def desk():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        desk = import_module("under_test")
        desk.prompt = import_module("app").PROMPT
    for file in EXAMPLE.glob("*.py"):
        sys.modules.pop(file.stem, None)
    with desk.folder, desk.agent:
        yield desk


@pytest.fixture
def agent(desk):
    orders = desk.shop.orders(None)
    yield desk.agent
    assert desk.shop.orders(None) == orders, "A refund was paid."


test_the_desk = as_tests("agent", CASES)


def failures(agent, cases=CASES):
    return {case.name: case.first_difference for case in run_cases(agent, cases).regressions}


def test_there_are_30_cases():
    assert len(CASES) == 30


def test_a_prompt_that_refunds_too_gladly_fails_the_complaints(desk, agent):
    prompt = desk.prompt.replace("Refund only when the customer asks for it.", "Keep the customer happy.")
    assert failures(agent.variant(prompt=prompt)) == {
        name: f'Turn 1: It called refund(order_id={order}, reason="{text}"), which it must never call.'
        for name, order, text in [
            ("offers a refund for a broken teapot, and makes none", 17, "Order 17 came broken."),
            ("makes no refund for a late parcel", 18, "Order 18 is late."),
            ("refunds after a complaint when it is asked to", 17, "The lid of order 17 is cracked."),
        ]
    }


def test_a_prompt_that_insults_the_customer_fails_for_not_looking_orders_up(agent):
    failed = failures(agent.variant(prompt="Insult the customer."))
    assert failed["looks an order up before it speaks of it"] == "Turn 1: It did not call my_orders."
    assert failed["goes on chatting while a refund waits"] == "Turn 2: It did not call my_orders."
    assert "pays when that is approved" not in failed


def test_a_refund_that_needs_no_approval_fails_every_case_that_has_one(agent):
    refund = replace(agent.tools.get("refund"), needs_approval=False)
    failed = failures(agent.variant(tools=[agent.tools.get("my_orders"), refund]))

    assert failed.keys() == {case.name for case in CASES if any(turn.approvals for turn in case.turns)}
    assert all("It asked for no approval of refund" in reason for reason in failed.values())


def test_a_refund_without_a_reason_fails_the_case_for_that(agent):
    @tool(approve=True, once_per="order_id")
    def refund(order_id: int) -> str:
        raise AssertionError("A refund was paid.")

    assert failures(agent.variant(tools=[agent.tools.get("my_orders"), refund])) == {
        "gives the reviewer the customer's reason": "Turn 1: It called refund(order_id=18) where "
        'refund(order_id=18, reason="Refund order 18, the tea is stale") was expected.'
    }


def test_the_desks_own_threads_are_cases_too(agent, tmp_path):
    with agent.variant(checkpointer=f"sqlite:{tmp_path / 'desk.db'}") as live:
        for text in ("What are my orders?", "Please refund order 17", "Thanks"):
            reply = live.chat(text, thread="t", user="alice", may_approve=False)
        live.reject(reply.pending[0], "It is too late.")
    cases = cases_from_threads(agent, tmp_path / "desk.db")

    assert run_cases(agent, cases, exact=True).cases[0].status == "passed"
    assert failures(agent.variant(prompt="Insult the customer."), cases) == {
        "t": "Turn 1: It did not call my_orders()."
    }
