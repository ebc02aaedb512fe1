"""The programs in examples/, over the real openai SDK."""

import json
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(EXAMPLES / name, run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run


def test_the_support_agent_refunds_a_customers_own_order_after_an_approval(provider, run):
    def ask_for(order):
        provider.calls("my_orders", {}).calls("refund", {"order_id": order, "amount": 9}).says("So be it.")
        assert "Waiting for approval: refund" in run("support_agent.py", "openai:test", "say", "Refund it")
        assert run("support_agent.py", "openai:test", "approve") == "So be it.\n"
        return [message["content"] for message in provider.requests[-1]["messages"]]

    prompt, _, _, orders, _, result = ask_for(17)
    assert prompt.startswith("You help the customers of Acme.")
    assert (json.loads(orders)["rows"], result) == ([[17, "teapot", 24.5, 0]], "Refunded 9.00.")
    *_, orders, _, result = ask_for(18)
    assert json.loads(orders)["rows"] == [[17, "teapot", 24.5, 9]]
    assert "no such order" in result


def test_the_extraction_repairs_a_total_that_does_not_add_up(provider, run):
    invoice = {
        "lines": [{"item": "teapot", "quantity": 2, "unit_price": "24.50"}],
        "total": "49.00",
        "due": None,
    }
    provider.says(json.dumps({**invoice, "total": "24.50"})).says(json.dumps(invoice))
    assert json.loads(run("extract_invoice.py", "openai:test", "Two teapots")) == invoice
    assert "add up to 49.00" in provider.requests[1]["messages"][-1]["content"]
