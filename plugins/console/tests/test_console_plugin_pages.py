from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentcore import AgentCoreError, Registry, SpecError, default_registry, tool


def registry_with(**factories):
    registry = Registry(plugins=False)
    for name, factory in factories.items():
        registry.kind("console_pages").add(name, factory)
    return registry


def test_the_readmes_plugin_gets_a_page_with_a_table_facts_and_a_form(run_page, console):
    registry = Registry(plugins=False)
    registry.add_plugin(run_page(Path(__file__).parents[1] / "README.md"))
    visitor, path = console(registry=registry, pages=["shop:Bolt"]), "/pages/shop/orders"

    assert "Inbox Orders" in visitor.read("/")
    assert "Orders of Bolt Order Status 17 held" in visitor.read(path)
    assert f'href="{path}?order=17"' in visitor.get(path).text
    [form] = visitor.forms(path, path, order="17")
    assert visitor.submit(f"{path}?order=17", form, action="released") == "Order 17 is released."
    assert "Order 17 Status released" in visitor.read(path, order="17")


def test_all_of_a_plugins_text_is_escaped(console):
    text = '"><img src=x>'
    values = [text, {"code": [text]}, {"text": text, "tone": text}, {"text": text, "link": {text: text}}]
    fields = [{"name": text, "value": text, "type": kind} for kind in ("textarea", text)]
    blocks = [
        {"table": [{text: value} for value in values], "title": text},
        {"table": [], "empty": text},
        {"facts": {text: datetime(2030, 1, 2, tzinfo=timezone.utc), "none": None}},
        {"text": text},
        {
            "form": [*fields, {"name": "n", "choices": [text]}],
            "hidden": {text: text},
            "buttons": {text: text},
        },
    ]
    registry = registry_with(odd=lambda _: {text: SimpleNamespace(show=lambda query: blocks)})
    page = console(registry=registry).get("/pages/odd/img-src-x")

    assert page.status_code == 200 and "<img src=x" not in page.text
    assert page.text.count("&lt;img src=x") > 15 and "2030-01-02" in page.text


def test_a_broken_plugin_breaks_only_its_own_page(console):
    def unready(argument):
        raise AgentCoreError("Set SHOP_URL first.")

    def leaky(query):
        raise KeyError("sk-123")

    pages = {"Leaky": SimpleNamespace(show=leaky), "Odd": SimpleNamespace(show=lambda query: ["text"])}
    registry = registry_with(shop=unready, other=lambda _: pages)
    visitor = console(registry=registry)

    assert "Set SHOP_URL first." in visitor.read("/pages/shop/shop")
    assert "KeyError" in visitor.read("/pages/other/leaky") and "sk-123" not in visitor.read(
        "/pages/other/leaky"
    )
    assert "must be a dict" in visitor.read("/pages/other/odd")
    assert visitor.get("/").status_code == 200
    with pytest.raises(SpecError, match="Did you mean 'shop'"):
        console(registry=registry, pages=["shopp:"])


def test_governance_adds_its_pages_and_a_review_is_decided_there(console, tmp_path, monkeypatch):
    governance = pytest.importorskip("agentcore_governance")

    @tool
    def refund(order: int) -> str:
        return "Refunded."

    with governance.ControlPlane(str(tmp_path / "plane.db")) as plane:
        admin = plane.client("acme", plane.admin_token("acme"))
        admin.register_capability("payments", {"refund": governance.Operation.of(refund)})
        admin.approve_capability("payments")
        admin.set_policy("refunds", "allow", "payments/refund")
        admin.set_identity("bot", ["requester"])
        admin.set_identity("ada", ["admin", "reviewer"])
        action = governance.Action(capability_id="payments", operation="refund", input={"order": 17})
        review = plane.client("acme", admin.issue_token("bot").secret).request_review(action, "k")
        (token := tmp_path / "token").touch(0o600)
        token.write_text(admin.issue_token("ada").secret)
        monkeypatch.setenv("AGENTCORE_GOVERNANCE_TENANT", "acme")
        monkeypatch.setenv("AGENTCORE_GOVERNANCE_TOKEN_FILE", str(token))
        visitor = console(registry=default_registry, pages=[f"governance:{tmp_path / 'plane.db'}"])
        path = "/pages/governance/reviews"

        assert "Capabilities Reviews Workloads Audit" in visitor.read("/")
        assert "payments approved refund" in visitor.read("/pages/governance/capabilities")
        [form] = visitor.forms(path, path, id=review.id)
        assert "The review is approved." in visitor.submit(path, form, action="approve")
        assert review.id in visitor.read("/pages/governance/workloads")
        assert "ada review approved" in visitor.read("/pages/governance/audit")
