"""An action happens at most once: replays, budgets, lost responses, killed workers and retention."""

import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from agentcore import OutcomeUnknownError, Registry, ToolError, Toolset, tool
from agentcore_governance import Client, Operation, Worker
from agentcore_governance._worker import outcome_of

LATE = "IDEMPOTENCY_OUTCOME_REQUIRES_REVIEW"


def test_the_same_identity_and_key_get_the_original_receipt(any_shop):
    shop = any_shop
    first = shop.run()
    shop.admin.set_policy("open", "deny")

    assert shop.run() == first and first.status == "succeeded" and shop.paid == [17]
    assert shop.add("other", "requester").submit(shop.refund(), "k").id != first.id


def at_once(shop, keys):
    """Ten clients and four workers, each on a connection of its own."""
    with ExitStack() as opened:

        def connect(name):
            return opened.enter_context(Client(shop.place, "acme", shop.tokens[name]))

        clients, start = [connect("agent") for _ in range(10)], threading.Barrier(len(keys))
        for _ in range(4):
            opened.enter_context(Worker(connect("runner"), shop.tool))

        def ask(number, key):
            start.wait()
            return clients[number % 10].invoke(shop.refund(key), str(key))

        with ThreadPoolExecutor(len(keys)) as pool:
            return [*pool.map(ask, range(len(keys)), keys)]


def test_fifty_concurrent_requests_against_a_budget_of_ten_make_ten_effects(any_shop):
    any_shop.admin.set_budget("daily", 10)

    receipts = at_once(any_shop, range(50))

    assert Counter(each.code or each.status for each in receipts) == {"succeeded": 10, "BUDGET_EXHAUSTED": 40}
    assert len(any_shop.paid) == len(set(any_shop.paid)) == any_shop.admin.budgets()[0].used == 10
    assert any_shop.admin.verify_audit().entries > 70


def test_concurrent_requests_with_one_key_make_one_effect(any_shop):
    assert len(set(at_once(any_shop, [17] * 20))) == 1 and any_shop.paid == [17]


def test_all_budgets_are_reserved_or_none(shop):
    shop.admin.register_capability("dear", {"refund": Operation.of(shop.tool, cost=3)})
    shop.admin.approve_capability("dear")
    for name, limit, target in (("wide", 10, "*"), ("tight", 4, "dear/*"), ("elsewhere", 0, "mail/*")):
        shop.admin.set_budget(name, limit, target)
    first, second = (shop.agent.submit({**shop.refund(), "capability_id": "dear"}, key) for key in "ab")

    assert second.code == "BUDGET_EXHAUSTED" and [each.used for each in shop.admin.budgets()] == [3, 3, 0]
    assert shop.agent.withdraw(first.id).status == "withdrawn" and shop.worker.run_once() is None
    assert [each.used for each in shop.admin.budgets()] == [0, 0, 0]


@pytest.mark.parametrize(
    ("failure", "status"), [(ToolError, "failed"), (OutcomeUnknownError, "unknown"), (OSError, "unknown")]
)
def test_a_failure_is_never_retried_and_its_text_goes_nowhere(shop, caplog, failure, status):
    shop.failure = failure("key sk-secret")

    assert [shop.run().status, shop.run().status] == [status, status] and shop.paid == [17]
    assert "sk-secret" not in str([caplog.text, shop.admin.workloads(), shop.admin.audit()])


@pytest.mark.parametrize(("outcome", "used"), [("succeeded", 1), ("failed", 0)])
def test_an_unknown_workload_is_reconciled_with_evidence(shop, refused, later, outcome, used):
    shop.admin.set_budget("daily", 5)
    shop.failure = OutcomeUnknownError()
    id = shop.run().id
    later(1_000_000)  # Retention doesn't take what has yet to be looked into.
    shop.admin.set_identity("agent", ["requester", "reviewer"])

    assert [each.action.input for each in shop.ada.workloads("unknown")] == [{"order": 17}]
    assert refused(shop.ada.reconcile, id, outcome, " ") == "INVALID"
    assert refused(shop.agent.reconcile, id, outcome, "Trust me.") == "FORBIDDEN"
    receipt = shop.ada.reconcile(id, outcome, "bank:R-1")
    assert (receipt.status, shop.admin.budgets()[0].used) == (
        outcome,
        used,
    ) and "bank:R-1" in receipt.evidence
    assert shop.run() == receipt and shop.paid == [17]
    assert refused(shop.ada.reconcile, id, outcome, "again") == "CONFLICT"


def test_only_its_worker_reports_on_a_workload_and_a_late_report_counts(shop, refused, later):
    id = shop.agent.submit(shop.refund(), "k").id
    assert shop.runner.claim(["another_tool"]) is None and shop.runner.claim(["refund"]).id == id
    later(61)

    assert shop.agent.receipt(id).code == "WORKER_LOST"
    assert refused(shop.add("stranger", "worker").finish, id, "failed", "x") == "CONFLICT"
    assert shop.runner.finish(id, "succeeded", "x").status == "succeeded"
    assert refused(shop.runner.finish, id, "failed", "x") == "CONFLICT"


def test_a_tool_that_outlasts_its_operation_is_unknown(shop):
    release = threading.Event()
    slow = tool(lambda: release.wait(60), name="slow", safe_to_repeat=True)
    shop.admin.register_capability("slow", {"go": Operation.of(slow, timeout=0.01)})
    shop.admin.approve_capability("slow")
    shop.agent.submit({"capability_id": "slow", "operation": "go"}, "k")

    assert Worker(shop.runner, slow).run_once().status == "unknown"
    release.set()


def test_a_registered_tool_backs_a_capability_and_gets_only_the_action(shop):
    registry = Registry(plugins=False)
    registry.tools.add("bank", lambda argument: Toolset([shop.tool]))
    action = {**shop.refund(), "context": {"user": "bo", "key": "forged"}, "constraints": {"region": "eu"}}
    shop.agent.submit(action, "k")

    receipt = Worker(shop.runner, "bank:", context={"key": "real"}, registry=registry).run_once()

    [call] = shop.contexts
    assert call.context == {"user": "bo", "key": "real", "constraints": {"region": "eu"}}
    assert call.idempotency_key == receipt.id
    assert "4242 was" not in str([receipt, shop.admin.workloads(), shop.admin.audit()])


def test_after_the_retention_time_a_tombstone_stays(any_shop, later, refused, tmp_path):
    shop, action = any_shop, any_shop.refund(note="private words")
    shop.admin.set_retention(3600)
    shop.agent.request_review(action, "k")
    shop.approve()
    first = shop.run(note="private words")
    later(3500)
    assert shop.agent.submit(action, "k") == first

    later(200)
    assert refused(shop.agent.submit, action, "k") == refused(shop.agent.request_review, action, "k") == LATE
    assert shop.agent.receipt(first.id).status == "expired" and shop.worker.run_once() is None
    shop.plane.backup(tmp_path / "all")
    assert "private words" not in (tmp_path / "all").read_text() and shop.paid == [17]


DYING_WORKER = """
import os, signal, sys
from agentcore_governance import Client, Worker
from agentcore_governance._procedures import requests

stage, ledger = sys.argv[1:]

def reach(here):
    if here == stage:
        os.kill(os.getpid(), signal.SIGKILL)

def refund(order: int):
    reach("before the effect")
    with open(ledger, "a") as file:
        file.write("x")
    reach("after the effect")

def move(*arguments, original=requests.move, **changes):
    moved = original(*arguments, **changes)
    reach("uncommitted " + moved.status)
    return moved

requests.move = move
worker = Worker(Client.from_env(), refund)
reach("idle")
worker.run_once()
reach("reported")
"""


@pytest.mark.processes
@pytest.mark.parametrize(
    ("stage", "status", "effects"),
    [
        ("idle", "succeeded", 1),
        ("uncommitted running", "succeeded", 1),
        ("before the effect", "unknown", 0),
        ("after the effect", "unknown", 1),
        ("uncommitted succeeded", "unknown", 1),
        ("reported", "succeeded", 1),
    ],
)
def test_killing_the_worker_never_makes_a_second_effect(
    shop, tmp_path, monkeypatch, later, stage, status, effects
):
    (ledger := tmp_path / "ledger").touch()
    shop.sign_in(monkeypatch, tmp_path, "runner")
    shop.agent.submit(shop.refund(), "k")

    assert subprocess.run([sys.executable, "-c", DYING_WORKER, stage, ledger]).returncode == -signal.SIGKILL
    shop.run()
    later(61)

    assert (shop.run().status, len(ledger.read_text()) + len(shop.paid)) == (status, effects)
    assert shop.admin.verify_audit()
    with closing(sqlite3.connect(shop.place)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.parametrize(
    ("cause", "status"),
    [(TimeoutError, "unknown"), (ConnectionResetError, "unknown"), (ConnectionRefusedError, "failed")],
)
def test_a_tool_error_after_a_lost_request_is_unknown(shop, cause, status):
    shop.failure = ToolError("The bank is not available.")
    shop.failure.__cause__ = cause()

    assert shop.run().status == status


def test_a_generators_refusal_after_its_first_item_is_unknown():
    def pay():
        yield "paid invoice 1"
        raise ToolError("Card declined.")

    with pytest.raises(ToolError) as caught:
        tool(pay).run({})
    assert outcome_of(caught.value) == "unknown"
