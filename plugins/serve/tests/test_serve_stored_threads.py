"""What a server has stored in its agent's threads is understood by every later one.

fixtures/served-v1.db is what `fill` wrote with release 0.1.0. served-v2.db also has receipts for its replies.
"""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from agentcore import ChatAgent, ToolCall, tool
from agentcore.testing import MockModel
from agentcore_serve import create_app

CENTURY = 100 * 365 * 86400


def clerk(request):
    last = request.messages[-1]
    if last.role == "tool":
        return last.text
    return ToolCall(id=f"call-{len(request.messages)}", name="refund", args={"amount": int(last.text)})


@contextmanager
def served(path, paid):
    @tool(approve=lambda args: args["amount"] >= 100)
    def refund(amount: int) -> str:
        paid.append(amount)
        return f"Paid {amount}."

    with ChatAgent(MockModel(clerk), tools=[refund], checkpointer=f"sqlite:{path}") as agent:
        app = create_app(agent, token="a-token-for-the-tests", keep_seconds=CENTURY)
        headers = {"Authorization": "Bearer a-token-for-the-tests"}
        with TestClient(app, "http://localhost/v1", headers=headers) as client:
            yield client


def text_of(response):
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["message"]["content"]


def ask(client, *texts, thread=None, key=None):
    """Send a conversation that starts with the user's message, and return the reply's text."""
    roles = ("user", "assistant")
    messages = [{"role": roles[place % 2], "content": text} for place, text in enumerate(texts)]
    headers = {name: value for name, value in [("X-Thread-Id", thread), ("Idempotency-Key", key)] if value}
    return text_of(client.post("chat/completions", json={"messages": messages}, headers=headers))


def fill(path):
    with served(path, []) as client:
        ask(client, "5", thread="paid", key="first")
        ask(client, "6", key="stateless")
        ask(client, "500", thread="waiting")
        ask(client, "600")


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=[1, 2])
def client(request, tmp_path, paid):
    fixture = Path(__file__).parent / "fixtures" / f"served-v{request.param}.db"
    with served(shutil.copy(fixture, tmp_path), paid) as client:
        yield client


def test_a_retry_gets_the_stored_reply_and_pays_nothing(client, paid):
    assert ask(client, "5", thread="paid", key="first") == "Paid 5."
    assert ask(client, "6", key="stateless") == "Paid 6."
    assert paid == []


def test_a_resent_history_adds_only_its_new_message(client, paid):
    assert ask(client, "5", "Paid 5.", "7", thread="paid") == "Paid 7."
    assert paid == [7]


def test_the_stored_approvals_are_listed_and_can_be_given(client, paid):
    for approval in client.get("approvals").json()["data"]:
        route = f"threads/{approval['thread']}/approvals/{approval['id']}"
        assert text_of(client.post(route, json={"approved": True})) == f"Paid {approval['args']['amount']}."
    assert sorted(paid) == [500, 600]
