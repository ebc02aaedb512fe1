"""The work that release 0.1.0 left unfinished goes on, on both databases, and each payment is made once."""

import shutil
from pathlib import Path

import psycopg
import pytest

from agentcore.types import Command, Reconciled
from agentcore_governance import ReviewPendingError

from .first_release import ANN, Shop, on

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path):
    if request.param == "sqlite":
        journal = f"sqlite:{shutil.copy(FIXTURES / 'unfinished-v1.db', tmp_path)}"
        governance = shutil.copy(FIXTURES / "governance-v1.db", tmp_path)
    else:
        journal = governance = request.getfixturevalue("postgres_url")
        with psycopg.connect(journal) as connection:
            connection.execute((FIXTURES / "unfinished-v1.sql").read_text())
    with Shop(journal, governance) as shop:
        yield shop


@pytest.mark.parametrize(
    ("build", "thread"),
    [(Shop.agent, "approval"), (Shop.outer_agent, "inner approval")],
    ids=["own", "inner"],
)
def test_a_waiting_approval_pays_only_the_call_that_waited(shop, build, thread):
    agent = build(shop)
    [approval] = agent.pending(thread)
    assert approval in agent.list_pending()
    assert agent.chat("5 500", thread=thread, context=ANN).pending and shop.paid == []

    assert agent.approve(approval, context=ANN).text == "Paid 5. Paid 500."
    assert agent.chat("7", thread=thread, context=ANN).text == "Paid 7."
    assert shop.paid == [500, 7]


def test_an_escalated_call_still_waits_for_its_review_and_then_pays(shop):
    agent, reviewer = shop.governed_agent(), shop.client("ada")
    [approval] = agent.pending("escalated")
    with pytest.raises(ReviewPendingError):
        agent.approve(approval, context=ANN)

    [review] = reviewer.reviews("pending")
    reviewer.approve_review(review.id, review.action_digest)
    reply = agent.approve(approval, context=ANN)
    assert (reply.text.count("succeeded"), shop.paid) == (2, [500])
    assert [each.status for each in reviewer.reviews()] == ["approved"]
    assert [budget.used for budget in reviewer.budgets()] == [3]  # For 5, 13 and 500.
    assert reviewer.verify_audit().entries == reviewer.audit()[0].id


@pytest.mark.parametrize(
    ("build", "thread", "message"),
    [
        (Shop.agent, "cut off", "5 13"),
        (Shop.outer_agent, "inner cut off", "5 13"),
        (Shop.governed_agent, "governed cut off", "13"),
    ],
    ids=["own", "inner", "governed"],
)
def test_a_cut_off_payment_is_unknown_until_it_is_reconciled(shop, build, thread, message):
    agent = build(shop)
    [call] = agent.chat(message, thread=thread, context=ANN).unknown
    assert agent.chat("13 13", thread=thread, context=ANN).pending and shop.paid == []

    agent.reconcile(call, "The bank has paid it.", thread=thread)
    reply = agent.chat("7", thread=thread, context=ANN)
    assert (reply.unknown, shop.paid) == ((), [7])
    assert "The bank has paid it." in [message.text for message in reply.history]


def test_a_paused_subgraph_goes_on_with_its_receipt(shop):
    done = shop.graph().invoke(Command(resume="Oslo"), on("paused subgraph"))
    assert (done, shop.paid) == ({"amount": 5, "receipt": "Paid 5.", "address": "Oslo"}, [])


@pytest.mark.parametrize(("was_done", "paid"), [(True, []), (False, [13])])
def test_a_subgraphs_cut_off_payment_is_made_only_if_the_bank_has_not(shop, was_done, paid):
    graph, thread = shop.graph(), on("subgraph cut off")
    [question] = graph.invoke(None, thread)["__interrupt__"]
    assert (question.value.key, shop.paid) == ("pay", [])

    graph.invoke(Command(resume=Reconciled(done=was_done, result="Paid 13.")), thread)
    done = graph.invoke(Command(resume="Oslo"), thread)
    assert (done, shop.paid) == ({"amount": 13, "receipt": "Paid 13.", "address": "Oslo"}, paid)
