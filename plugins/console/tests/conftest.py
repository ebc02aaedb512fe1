"""A shop's agent, a payment graph, and consoles over them."""

import html
import re
import threading
import time
from collections import Counter

import pytest
from starlette.testclient import TestClient

from agentcore import ChatAgent, OutcomeUnknownError, Registry, ToolCall, ToolError, Usage, tool
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph
from agentcore.testing import Delay, MockModel
from agentcore_console import create_app
from agentcore_console._operator import wait_for_runs

TOKEN = "open-sesame"


class Shop:
    """Its model calls the tools that a message names, as in "refund 17", and then repeats their results."""

    def __init__(self, path):
        self.path, self.saver = path, SqliteSaver(path)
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
        """Waits for any run that the form starts."""
        answer = self.post(to, data={"_key": self.key, **fields, **more}, follow_redirects=False)
        wait_for_runs()
        return self.words(self.get(answer.headers["location"]) if answer.is_redirect else answer)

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
        wait_for_runs()


@pytest.fixture
def stranger(shop):
    """Opens a console over the shop's threads, without signing in."""

    def stranger(**settings):
        settings.setdefault("registry", Registry(plugins=False))
        return Visitor(
            create_app(checkpointer=shop.saver, token=TOKEN, **settings), base_url="http://127.0.0.1"
        )

    return stranger


@pytest.fixture
def console(stranger):
    return lambda **settings: stranger(**settings).sign_in()
