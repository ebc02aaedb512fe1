"""In real Chromium: governance's pages, and the cards of governed calls."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from agentcore import ChatAgent, ToolCall, default_registry, tool
from agentcore.testing import MockModel

governance = pytest.importorskip("agentcore_governance")
pytestmark = pytest.mark.processes

PAYS_AND_DIES = """
import os, signal, sys
from agentcore import ChatAgent, ToolCall, ToolContext
from agentcore.testing import MockModel
from agentcore_governance import Client, govern

def refund(order: int, call: ToolContext) -> str:
    print(call.idempotency_key, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

threads, plane, *tokens = sys.argv[1:]
bot, worker = (Client(plane, "acme", token) for token in tokens)
model = MockModel(ToolCall(id="1", name="refund", args={"order": 17}))
tools = govern(refund, bot, "payments", worker=worker)
ChatAgent(model, tools=tools, checkpointer=f"sqlite:{threads}").chat("Refund", thread="t")
"""


@pytest.fixture
def bank(tmp_path, monkeypatch, browse):
    """A control plane with a capability. `bank.browse` opens a console that acts as one of its identities."""
    paid = []

    @tool
    def refund(order: int) -> str:
        paid.append(order)
        return "Refunded."

    def browse_as(identity, path, place=str(tmp_path / "plane.db"), **settings):
        (file := tmp_path / f"{identity}.token").touch(0o600)
        file.write_text(tokens[identity])
        monkeypatch.setenv("AGENTCORE_GOVERNANCE_TENANT", "acme")
        monkeypatch.setenv("AGENTCORE_GOVERNANCE_TOKEN_FILE", str(file))
        return browse(path, registry=default_registry, pages=[f"governance:{place}"], **settings)

    with governance.ControlPlane(str(tmp_path / "plane.db")) as plane:
        admin = plane.client("acme", plane.admin_token("acme"))
        admin.register_capability("payments", {"refund": governance.Operation.of(refund)})
        admin.approve_capability("payments")
        admin.set_policy("refunds", "allow", "payments/refund")
        tokens = {}
        for name, role in [("bot", "requester"), ("pay", "worker"), ("ada", "reviewer"), ("eve", "auditor")]:
            admin.set_identity(name, [role])
            tokens[name] = admin.issue_token(name).secret
        clients = {name: plane.client("acme", token) for name, token in tokens.items()}
        tools = governance.govern(refund, clients["bot"], "payments", worker=clients["pay"])
        yield SimpleNamespace(admin=admin, tokens=tokens, tools=tools, paid=paid, browse=browse_as, **clients)


def test_a_governed_payment_that_is_cut_off_names_the_providers_key_and_links_to_its_workload(
    shop, bank, tmp_path, picture
):
    arguments = [shop.path, tmp_path / "plane.db", bank.tokens["bot"], bank.tokens["pay"]]
    killed = subprocess.run([sys.executable, "-c", PAYS_AND_DIES, *arguments], capture_output=True, text=True)
    key = killed.stdout.strip()
    page = bank.browse("ada", "/inbox")
    card = page.get_by_role("form", name="Unknown outcome: refund")

    expect(card.locator("code", has_text=key)).to_be_visible()
    expect(card).not_to_contain_text("runs again")
    expect(card.get_by_role("link", name="status is running")).to_be_visible()
    expect(card.get_by_role("button", name="happen")).to_have_count(0)
    picture(page, "governed-unknown")

    bank.pay.finish(key, "unknown", "The worker died.")
    page.reload()
    card.get_by_role("link", name="status is unknown").click()
    expect(page.locator(".facts")).to_contain_text(key)
    picture(page, "workload")
    page.get_by_label("Evidence").fill("The bank's statement")
    page.get_by_role("button", name="It happened").click()
    expect(page.get_by_text("recorded as succeeded")).to_be_visible()

    page.goto("/inbox")
    expect(card.get_by_role("link", name="status is succeeded")).to_be_visible()
    expect(card.get_by_role("button", name="happen")).to_have_text(["It happened"])


def test_an_escalated_calls_card_follows_its_review_and_a_new_message_withdraws_it(shop, bank, picture):
    bank.admin.set_policy("careful", "escalate")
    calls = [ToolCall(id=str(order), name="refund", args={"order": order}) for order in (17, 18, 19)]
    model = MockModel([calls[0], "Paid.", calls[1], "As you wish.", calls[2], "Sorry."])
    with ChatAgent(model, tools=bank.tools, checkpointer=shop.saver) as agent:
        agent.chat("Refund order 17", thread="t")
        page = bank.browse("ada", "/inbox", agent=agent)
        card = page.get_by_role("form", name="Approval: refund")
        expect(card.get_by_role("link", name="review is pending")).to_be_visible()
        expect(card.get_by_role("button")).to_have_text(["Reject"])
        expect(card.get_by_text("Change arguments")).to_have_count(0)
        picture(page, "governed-approval")

        card.get_by_role("link", name="review is pending").click()
        picture(page, "review")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("The review is approved.")).to_be_visible()
        page.goto("/inbox")
        expect(card.get_by_role("link", name="review is approved")).to_be_visible()
        card.get_by_role("button", name="Approve").click()
        page.goto("/chat?id=t")
        expect(page.get_by_role("log")).to_contain_text("Paid.")

        agent.chat("Refund order 18", thread="t")
        expect(card).to_be_visible()
        page.get_by_label("Message").fill("Never mind")
        page.keyboard.press("Enter")
        expect(page.get_by_role("log")).to_contain_text("As you wish.")
        assert "partway" not in agent.history("t")[-3].text
        page.goto("/pages/governance/reviews")
        expect(page.locator("[data-label=Status]")).to_have_text(["withdrawn", "approved"])

        agent.reject(agent.chat("Refund order 19", thread="t").pending[0])
        page.goto("/chat?id=t")
        expect(page.locator(".tool-call .badge")).to_have_text(["done", "withdrawn", "rejected"])
        page.goto("/")
        expect(page.get_by_role("link", name="t", exact=True)).to_be_visible()
        expect(page.locator("tbody")).not_to_contain_text("failed")
    assert bank.paid == [17]


def test_revoking_asks_first_and_a_part_of_a_digest_is_no_sign_of_tampering(bank, picture):
    page = bank.browse("ada", "/pages/governance/capabilities?id=payments")
    revoke = page.get_by_role("button", name="Revoke")
    expect(revoke).to_have_class("danger")
    picture(page, "capability")
    page.once("dialog", lambda question: question.dismiss())
    revoke.click()
    assert bank.admin.capabilities()[0].status == "approved"
    page.once("dialog", lambda question: question.accept())
    revoke.click()
    expect(page.get_by_text("The capability payments is revoked.")).to_be_visible()

    page.goto("/pages/governance/audit")
    head = bank.admin.verify_audit().digest
    for typed, answer in [(head[:12], "That is not a whole digest"), (head.upper(), "entries are intact")]:
        page.get_by_label("head digest").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".outcome")).to_contain_text(answer)


def test_an_auditor_gets_no_buttons_and_no_table_breaks_its_words(bank, picture, broken_words):
    action = {"capability_id": "payments", "operation": "refund", "input": {"order": 17}}
    review = bank.bot.request_review(action, "k")
    page = bank.browse("eve", f"/pages/governance/reviews?id={review.id}")
    expect(page.get_by_text("takes the role reviewer")).to_be_visible()
    expect(page.locator("main button")).to_have_count(0)

    for name in ("capabilities", "reviews", "workloads", "audit"):
        page.goto(f"/pages/governance/{name}")
        assert broken_words(page) == []
        picture(page, name)


def test_a_page_loads_while_the_control_plane_hangs_and_fills_in_when_that_ends(bank):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        page = bank.browse("ada", "/pages/governance/reviews", f"http://127.0.0.1:{hung.getsockname()[1]}")
        expect(page.get_by_text("still waiting for its server")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("127.0.0.1")
