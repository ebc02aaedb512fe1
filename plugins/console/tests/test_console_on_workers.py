"""In real Chromium: a console over PostgreSQL, whose agent's tasks a Temporal worker does."""

import os
import runpy
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.processes

APP = """
import os

from agentcore import ChatAgent, FromContext, ToolCall, Usage, tool
from agentcore.testing import Delay, MockModel
from typing import Annotated


@tool(approve=True)
def refund(order: int, customer: Annotated[str, FromContext("customer")]) -> str:
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(order, customer, os.getpid(), file=refunds)
    return f"Refunded order {order}."


def clerk(request):
    text = request.messages[-1].text
    if text == "Refund my teapot":
        return ToolCall(id="1", name="refund", args={"order": 17})
    return ["Once upon", Delay(600)] if text == "A story" else [f"Noted: {text}", Usage(1000, 200)]


agent = ChatAgent(
    MockModel(clerk),
    tools=[refund],
    name="shop",
    checkpointer=os.environ["THREADS"],
    context_for=lambda user: {"customer": user},
    runtime="temporal:",
)
"""


@pytest.fixture
def deployment(postgres_url, temporal_address, tmp_path, monkeypatch):
    """The agent, and the process of its worker."""
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.setenv("THREADS", postgres_url)
    monkeypatch.setenv("REFUNDS", str(tmp_path / "refunds"))
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    monkeypatch.setenv("AGENTCORE_TASK_QUEUE", uuid.uuid4().hex)
    command = [Path(sys.executable).with_name("agentcore"), "worker", "app:agent"]
    with (
        runpy.run_path(tmp_path / "app.py")["agent"] as agent,
        subprocess.Popen(command, cwd=tmp_path) as worker,
    ):
        yield agent, worker
        worker.kill()


def test_an_operator_approves_chats_stops_and_reads(deployment, browse):
    agent, worker = deployment
    agent.chat("Refund my teapot", thread="t", user="bob")
    page = browse("/inbox", agent=agent, checkpointer=None)

    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Approved refund.")).to_be_visible()
    page.goto("/chat?id=t")
    expect(page.get_by_text("Noted: Refunded order 17.")).to_be_visible()
    assert Path(os.environ["REFUNDS"]).read_text() == f"17 bob {worker.pid}\n"

    box = page.get_by_label("Message", exact=True)
    for text in ("A story", "Thank you"):
        box.fill(text)
        box.press("Enter")
        expect(box).to_have_value("")
    expect(page.locator("#working")).to_contain_text("Once upon")
    page.get_by_role("link", name="Work", exact=True).click()
    expect(page.get_by_role("region", name="Queued")).to_contain_text("user=bob")
    page.get_by_role("button", name="Stop the run on t").click()
    for empty in ("queued", "running"):
        expect(page.get_by_text(f"Nothing is {empty}.")).to_be_visible()
    said = [each.text for each in agent.history("t")[-4:]]
    assert said == ["A story", "Once upon", "Thank you", "Noted: Thank you"]

    page.get_by_role("link", name="Threads", exact=True).click()
    expect(page.locator("#threads")).to_contain_text("Refund my teapot")
    page.get_by_role("searchbox").fill("story")
    page.get_by_role("searchbox").press("Enter")
    page.locator(".hit", has_text="A story").click()
    expect(page.locator("main")).to_contain_text("Once upon")
    page.goto("/timeline?id=t")
    expect(page.locator("main")).to_contain_text("approved by ada")
    page.get_by_role("link", name="Cost", exact=True).click()
    expect(page.get_by_role("row", name="bob")).to_be_visible()
