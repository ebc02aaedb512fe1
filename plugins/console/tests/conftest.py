"""A shop's agent, a payment graph, and consoles over them."""

import html
import os
import re
import socket
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest
import uvicorn
from starlette.testclient import TestClient

from agentcore import ChatAgent, OutcomeUnknownError, Registry, ToolCall, ToolError, Usage, tool
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph
from agentcore.runs import Backlog
from agentcore.testing import Delay, MockModel
from agentcore_console import create_app

TOKEN = "open-sesame"


class Shop:
    """Its model calls the tools that a message names, as in "refund 17", and then repeats their results."""

    def __init__(self, path):
        self.path, self.saver = path, SqliteSaver(path)
        self.backlog = Backlog(self.saver)
        self.refunds, self.transfers, self.gate, self.delay = [], Counter(), threading.Event(), 0

        def look_up(order: int) -> str:
            time.sleep(self.delay)
            return f"Order {order} was delivered."

        def track(order: int) -> str:
            time.sleep(self.delay * 1.7)
            raise ToolError("The carrier's service is down.")

        @tool(approve=True)
        def refund(order: int) -> str:
            time.sleep(self.delay)
            self.refunds.append(order)
            if order == 13:
                raise KeyboardInterrupt
            return f"Refunded order {order}."

        def wire(order: int) -> str:
            raise OutcomeUnknownError("The bank hung up.")

        def hold(order: int) -> str:
            assert self.gate.wait(30)
            return f"Released order {order}."

        tools = [look_up, track, refund, wire, hold]
        self.agent = ChatAgent(MockModel(self._clerk), tools=tools, checkpointer=self.saver)
        builder = StateGraph(dict).add_node("pay", self._pay).add_edge(START, "pay")
        self.payments = builder.compile(self.saver)

    def lose_a_payment(self, thread):
        with pytest.raises(OutcomeUnknownError):
            self.payments.invoke({"order": thread}, {"configurable": {"thread_id": thread}})

    def wait_for_runs(self):
        """Wait until no run is running or due."""
        backlog = self.backlog
        while any(run.due_at <= time.time() for each in backlog.threads() for run in backlog.read(each).runs):
            time.sleep(0.01)

    def _clerk(self, request):
        last, count = request.messages[-1], len(request.messages)
        named = re.findall(r"(look.up|track|refund|wire|hold) (?:order )?(\w+)", last.text.lower())
        calls = [
            ToolCall(
                id=f"{count}-{at}", name=name.replace(" ", "_"), args={"order": int(n) if n.isdigit() else n}
            )
            for at, (name, n) in enumerate(named if last.role == "user" else ())
        ]
        return [
            Delay(self.delay * 2),
            *(calls or [last.text.removeprefix("Error: ")]),
            Usage(100 * count, 20),
        ]

    def _pay(self, state, runtime):
        def transfer():
            self.transfers[state["order"]] += 1
            if self.transfers[state["order"]] == 1:
                raise OutcomeUnknownError("The bank hung up.")
            return "R-2"

        return {"receipt": runtime.effect("transfer", transfer)}


class Visitor(TestClient):
    def sign_in(self, name="ada"):
        page = self.post("/sign-in", data={"token": TOKEN, "name": name})
        self.key = re.search(r'name="_key" value="(.+?)"', page.text)[1]
        return self

    def read(self, path, **query):
        return self.words(self.get(path, params=query))

    def forms(self, path, action, **query):
        """The hidden fields of each form on a page that goes to `action`."""
        page = self.get(path, params=query).text
        found = re.findall(rf'<form [^>]*action="{action}[?"].*?</form>', page, re.S)
        hidden = r'type="hidden" name="(.+?)" value="(.*?)"'
        return [{name: html.unescape(value) for name, value in re.findall(hidden, form)} for form in found]

    def submit(self, to, fields, /, **more):
        """Returns the form's answer, once any run that it starts has ended."""
        answer = self.post(to, data={"_key": self.key, **fields, **more}, follow_redirects=False)
        self.shop.wait_for_runs()
        return answer.text

    def version_of(self, path, **query):
        return re.search(r'data-version="(.+?)"', self.get(path, params=query).text)[1]

    @staticmethod
    def words(response):
        assert response.status_code < 500 or "It failed with" in response.text
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "shop.db")
    with shop.saver:
        yield shop
        shop.gate.set()


@pytest.fixture
def stranger(shop):
    """Opens a console over the shop's threads, without signing in."""

    def stranger(**settings):
        settings.setdefault("registry", Registry(plugins=False))
        app = create_app(checkpointer=shop.saver, token=TOKEN, **settings)
        lifetime = consoles.enter_context(ExitStack())
        visitor = lifetime.enter_context(Visitor(app, base_url="http://127.0.0.1"))
        visitor.close_console = lifetime.close
        visitor.shop = shop
        return visitor

    with ExitStack() as consoles:
        yield stranger
        shop.gate.set()


@pytest.fixture
def console(stranger):
    return lambda **settings: stranger(**settings).sign_in()


class Server:
    """A console on a port of its own."""

    def __init__(self, settings):
        self.settings = {"registry": Registry(plugins=False), **settings}
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        app = create_app(token=TOKEN, **self.settings)
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self._os_thread = threading.Thread(target=self._server.run, args=([listener],))
        self._os_thread.start()

    def stop(self):
        self._server.should_exit = True
        self._os_thread.join()


@pytest.fixture
def browse(chromium, shop):
    """Serves a console, by default over the shop's threads, and returns a page of it in real Chromium.

    The page has its `server`. The test fails if a script fails, or if anything is fetched from elsewhere.
    """
    servers, contexts, complaints = [], [], []

    def browse(path="/", *, name="ada", **settings):
        server = Server({"checkpointer": shop.saver, **settings})
        servers.append(server)
        context = chromium.new_context(base_url=server.url, viewport={"width": 1280, "height": 800})
        contexts.append(context)
        if name:
            context.request.post("/sign-in", form={"token": TOKEN, "name": name}, max_redirects=0)
        page = context.new_page()
        page.server = server
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on(
            "console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text)
        )
        page.on("request", lambda asked: asked.url.startswith(server.url) or complaints.append(asked.url))
        page.goto(path)
        return page

    yield browse
    shop.gate.set()
    for context in contexts:
        context.close()
    for server in servers:
        server.stop()
    assert complaints == []


@pytest.fixture
def broken_words():
    """Lists the short words that a page splits over two lines, or pushes out of a narrow or a wide window."""
    script = """() => {
        const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
        const found = [];
        while (texts.nextNode()) {
            for (const { 0: word, index } of texts.currentNode.data.matchAll(/\\b[a-z]{2,12}\\b/gi)) {
                const range = new Range();
                range.setStart(texts.currentNode, index);
                range.setEnd(texts.currentNode, index + word.length);
                const boxes = range.getClientRects();
                if (boxes.length > 1 || boxes[0]?.right > innerWidth) found.push(word);
            }
        }
        return found;
    }"""

    def broken_words(page):
        found = []
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            found += page.evaluate(script)
        return found

    return broken_words


@pytest.fixture
def picture():
    """With AGENTCORE_SCREENSHOTS=FOLDER, saves pictures of a page there: narrow and wide, dark and light."""
    folder = os.environ.get("AGENTCORE_SCREENSHOTS")

    def picture(page, name):
        for width in (390, 1280) if folder else ():
            page.set_viewport_size({"width": width, "height": 800})
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)

    return picture
