"""The programs in examples/, over the real openai SDK."""

import json
import runpy
import socket
import sys
import threading
from pathlib import Path

import httpx
import pytest
import uvicorn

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


@pytest.fixture
def client(provider, http_mock, run, monkeypatch):
    monkeypatch.setenv("AGENTCORE_MODEL", "openai:test")
    app = runpy.run_path(EXAMPLES / "streaming_app.py")["app"]
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        http_mock.route(port=port).pass_through()
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/threads/t", timeout=60) as client:
            yield client
        server.should_exit = True
        serving.join()


def test_the_app_streams_a_turn_and_its_approval_and_answers_a_second_click_alike(provider, client):
    def events(path, **options):
        with client.stream("POST", path, **options) as response:
            return [json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line]

    provider.calls("book_table", {"guests": 8}).says("See ", "you.").fails(401)
    question = {"text": "Eight, please", "request_id": "1"}
    *_, approval, _ = events("/messages", json=question)
    done = events(f"/approvals/{approval['id']}", params={"approved": True})
    assert [event["type"] for event in done] == [
        "tool_progress",
        "tool_result",
        "text",
        "text",
        "usage",
        "reply",
    ]
    assert events("/messages", json=question)[-1] == done[-1]
    assert client.post(f"/approvals/{approval['id']}", params={"approved": True}).status_code == 404
    assert len(client.get("/messages").json()) == 4
    assert events("/messages", json={"text": "Thanks", "request_id": "2"})[-1]["type"] == "error"
