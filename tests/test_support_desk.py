"""examples/support_desk, as its own process, with its pages in real Chromium.

With AGENTCORE_SCREENSHOTS=FOLDER, it leaves pictures of the pages there.
"""

import os
import runpy
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from agentcore.testing import Delay, MockModel, MockServer

pytestmark = pytest.mark.processes

EXAMPLE = Path(__file__).parent.parent / "examples" / "support_desk"
SCRIPT = runpy.run_path(EXAMPLE / "scripted_model.py")
WELCOME = SCRIPT["WELCOME"]
ASKED = "I have asked a reviewer to approve that, and I will tell you what they say."
MARKUP = '<img src=x onerror="document.title=1"><b>cracked</b>'


class Desk:
    """The example's process, which always starts on the same port and file."""

    def __init__(self, folder, port):
        self._folder = folder
        self._port = port
        self._process = None

    def start(self, model=None):
        command = [sys.executable, EXAMPLE / "app.py", f"--port={self._port}", "--follow-up=1"]
        environment = dict(os.environ)
        if model:
            command.append("openai:scripted")
            environment |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "test-key"}
        with open(self._folder / "log", "a") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=environment, stdout=subprocess.PIPE, stderr=log, text=True
            )
        lines = [self._process.stdout.readline() for _ in range(3)]
        assert all(lines), self.log
        self.links = dict(map(str.split, lines))

    def kill(self):
        if self._process:
            with self._process:
                self._process.kill()

    def client(self, user):
        headers = {"authorization": f"Bearer {self.links[user].partition('#')[2]}"}
        url = f"http://127.0.0.1:{self._port}/agent"
        return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)

    @property
    def log(self):
        """What all of its processes have logged. The refund tool logs a line before it does anything else."""
        return (self._folder / "log").read_text().splitlines()

    @property
    def payments(self):
        with closing(sqlite3.connect(self._folder / "support_desk.db")) as db:
            return db.execute("SELECT order_id, cents FROM payments").fetchall()


class HeldModel:
    """The example's scripted model, which the test can hold in the middle of a reply."""

    def __init__(self):
        self._script = SCRIPT["scripted_model"](seconds_per_word=0)
        self._held_before = None
        self.has_stopped = threading.Event()

    def hold_before(self, word):
        """Have replies wait before that word, or for None go on."""
        self.has_stopped.clear()
        self._held_before = word

    def reply(self, request):
        for chunk in self._script.generate(request):
            while isinstance(chunk, str) and chunk.strip() == self._held_before:
                self.has_stopped.set()
                yield Delay(0.01)
            yield chunk


@pytest.fixture
def desk(tmp_path):
    with socket.socket() as reserved:  # Bound and not listening, it keeps the port while the server is down.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        desk = Desk(tmp_path, reserved.getsockname()[1])
        yield desk
        desk.kill()


@pytest.fixture
def model():
    model = HeldModel()
    with MockServer(MockModel(model.reply), key="test-key") as server:
        model.url = server.url
        yield model
        model.hold_before(None)


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def shows(page, lines):
    expect(page.get_by_role("log").locator("p")).to_have_text(lines)


def welcome_before(word):
    return WELCOME.partition(f" {word}")[0]


def photograph(page, name):
    if folder := os.environ.get("AGENTCORE_SCREENSHOTS"):
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder) / f"{name}-{scheme}.png")


def test_a_customer_gets_one_refund_through_reloads_and_crashes(chromium, desk, model):
    desk.start(model)
    errors = []
    pages = {user: chromium.new_page(viewport={"width": 800, "height": 860}) for user in desk.links}
    for user, page in pages.items():
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(desk.links[user])
        expect(page.locator("#account")).to_contain_text(user)
    alice, bob, reviewer = pages.values()

    # She reloads in mid-answer, and the answer goes on.
    model.hold_before("reload")
    say(alice, "Hello")
    shows(alice, ["Hello", welcome_before("reload")])
    alice.reload()
    shows(alice, ["Hello", welcome_before("reload")])
    model.hold_before("kill")
    shows(alice, ["Hello", welcome_before("kill")])

    # Her second message waits its turn, also after a reload.
    say(alice, "What are my orders?")
    expect(alice.locator(".queued")).to_have_text("What are my orders?")
    alice.reload()
    shows(alice, ["Hello", welcome_before("kill"), "What are my orders?"])
    photograph(alice, "queued")

    # The server dies in mid-answer. From here on, no page is reloaded.
    desk.kill()
    expect(alice.get_by_role("alert")).to_contain_text("Reconnecting")
    wish = f"Please refund order 17, it came {MARKUP}"
    say(alice, wish)
    model.hold_before("another")
    desk.start(model)
    shows(alice, ["Hello", welcome_before("another"), "What are my orders?", wish])
    model.hold_before(None)
    chat = ["Hello", WELCOME, "What are my orders?", "Your orders: 17 (Teapot), 18 (Sencha, 250 g)."]
    chat += [wish, ASKED]
    shows(alice, chat)

    # Her thanks do not withdraw the refund.
    say(alice, "thanks")
    chat += ["thanks", "Glad to help."]
    shows(alice, chat)
    expect(alice.get_by_role("status")).to_have_text("The refund of order 17 waits for a reviewer.")
    expect(reviewer.get_by_role("heading", level=2)).to_have_text("Refund order 17 to alice")
    expect(reviewer.get_by_role("blockquote")).to_have_text(wish)
    photograph(reviewer, "review")
    with desk.client("bob") as as_bob:
        assert as_bob.get("v1/approvals").json()["data"] == []
    assert desk.payments == []

    # The reviewer approves by keyboard, and the server dies between the payment and the reply.
    model.hold_before("Good")
    reviewer.keyboard.press("Tab")
    expect(reviewer.get_by_role("button", name="Approve")).to_be_focused()
    reviewer.keyboard.press("Enter")
    assert model.has_stopped.wait(60)
    desk.kill()
    assert desk.payments == [(17, 2450)]
    model.hold_before(None)
    desk.start(model)
    chat += ["Good news: it is approved. Refunded $24.50 for order 17."]
    chat += ["Hello again. Has your refund arrived?"]
    shows(alice, chat)
    expect(reviewer.get_by_role("status")).to_have_text("Nothing waits for review.")

    # The model asks for the same refund again, and then for one that the reviewer rejects.
    say(alice, "Refund 17 again")
    say(alice, "And refund 18")
    chat += ["Refund 17 again", "That order has been refunded already.", "And refund 18", ASKED]
    shows(alice, chat)
    expect(alice.get_by_role("status")).to_have_text("The refund of order 18 waits for a reviewer.")
    reviewer.get_by_role("button", name="Reject").click()
    shows(alice, [*chat, "I am sorry, but our reviewer has declined that refund."])
    photograph(alice, "chat")

    say(bob, "My orders?")
    shows(bob, ["My orders?", "Your orders: 19 (Kettle)."])
    assert desk.log == ["Refunding order 17 for alice"]
    assert desk.payments == [(17, 2450)]
    assert errors == []


def test_without_a_model_it_runs_and_pays_only_its_owner_once(desk):
    desk.start()
    by_name = {"authorization": "Bearer reviewer"}
    with desk.client("alice") as alice, desk.client("bob") as bob, desk.client("reviewer") as reviewer:

        def ask_and_approve(customer, thread):
            message = {"role": "user", "content": "Refund order 17"}
            customer.post("v1/chat/completions", json={"thread": thread, "messages": [message]})
            [approval] = reviewer.get("v1/approvals").json()["data"]
            route = f"v1/threads/{thread}/approvals/{approval['id']}?user={approval['user']}"
            assert customer.post(route, json={"approved": True}).status_code == 403
            assert bob.post(route, json={"approved": True}, headers=by_name).status_code == 401
            return reviewer.post(route, json={"approved": True}).json()["choices"][0]["message"]["content"]

        assert ask_and_approve(bob, "t1") == "I cannot find that order among yours."
        assert ask_and_approve(alice, "t1").endswith("Refunded $24.50 for order 17.")
        assert ask_and_approve(alice, "t2") == "That order has been refunded already."
        assert desk.payments == [(17, 2450)]

        thread = alice.get("ag-ui/t1").json()
        while thread["messages"][-1].get("content") != "Hello again. Has your refund arrived?":
            thread = alice.get("ag-ui/t1", params={"after": thread["version"]}).json()
