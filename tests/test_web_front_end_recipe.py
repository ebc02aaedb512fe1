"""Follows docs/recipes/web-front-end.md, with its server as a process and its page in real Chromium."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agentcore import AuthenticationError, ToolCall
from agentcore.testing import Delay, MockModel, MockServer

pytestmark = pytest.mark.processes

RECIPE = Path(__file__).parent.parent / "docs/recipes/web-front-end.md"


@pytest.fixture
def may_finish():
    """Until this is set, the model stops in the middle of its answer."""
    return threading.Event()


@pytest.fixture
def links(run_page, may_finish):
    """Each customer's sign-in link, as the running server has printed it."""

    def answer(request):
        last = request.messages[-1]
        if last.text == "Fail":
            raise AuthenticationError("The key has expired.")
        if last.role == "user":
            yield ToolCall(id="", name="my_orders", args={})
            return
        yield "You have "
        while not may_finish.is_set():
            yield Delay(0.01)
        yield last.text

    run_page(RECIPE)
    app = Path("app.py")
    app.write_text(app.read_text().replace("8000", "0"))
    with MockServer(MockModel(answer)) as model:
        settings = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "test-key", "no_proxy": "*"}
        with subprocess.Popen(
            [sys.executable, app], env=os.environ | settings, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                yield dict(server.stdout.readline().split() for _ in range(2))
            finally:
                server.kill()


def test_each_customer_streams_a_reply_and_sees_only_their_own_chat(links, may_finish, chromium):
    def visit(url):
        page = chromium.new_page()  # Each has its own cookies.
        page.goto(url)
        return page

    def say(page, text):
        page.get_by_label("Message").fill(text)
        page.get_by_role("button").click()

    ada = visit(links["ada"])
    say(ada, "Where is <b>my</b> order?")
    question = "user: Where is <b>my</b> order?"
    expect(ada.locator("p")).to_have_text([question, "assistant: You have"])
    ada.reload()
    expect(ada.locator("p")).to_have_text([question, "assistant: You have"])
    may_finish.set()
    expect(ada.locator("p")).to_have_text([question, 'assistant: You have {"17": "shipped"}'])

    bob = visit(links["bob"])
    say(bob, "And mine?")
    expect(bob.locator("p")).to_have_text(["user: And mine?", 'assistant: You have {"18": "packed"}'])
    say(bob, "Fail")
    expect(bob.locator("p").last).to_have_text("No answer came. Please try again.")

    stranger = visit(links["ada"] + "-wrong")
    expect(stranger.locator("p")).to_have_text(["Please sign in, or reload the page."])
