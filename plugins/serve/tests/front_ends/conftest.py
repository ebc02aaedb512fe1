"""A support agent, and chat pages on the real npm clients, which run in one Node process."""

import asyncio
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from agentcore import ChatAgent, ToolCall, ToolContext, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import Delay, MockModel
from agentcore.types import interrupt


class Support:
    """Its model calls the tools that a message names, as in "refund 17, pay 18", and then reports back.

    To "think" it says "One two", and "three." only once it is `released`.
    """

    def __init__(self):
        self.effects = []
        self.model = MockModel(self.clerk, max_retries=0)
        self.saver = InMemorySaver()
        self.released = asyncio.Event()

        @tool(approve=True)
        def refund(order: str) -> str:
            """Pay an order back."""
            self.effects.append(f"refund {order}")
            return f"Refunded {order}."

        def pay(order: str) -> str:
            """Pay at once."""
            self.effects.append(f"pay {order}")
            return f"Paid {order}."

        async def wire(order: str, call: ToolContext) -> str:
            """Pay slowly."""
            self.effects.append(f"wire {order}")
            call.progress("Wiring", 0.5)
            await self.released.wait()
            return f"Wired {order}."

        def confirm(order: str) -> str:
            """Ask for an address."""
            return f"Sent to {interrupt(f'Where to send {order}?')}."

        def crash(order: str) -> str:
            """Fail."""
            raise KeyError("sk-secret")

        self.tools = [refund, pay, wire, confirm, crash]

    def clerk(self, request):
        last = request.messages[-1]
        if last.role == "tool":
            yield "It waits." if "reviewer's approval" in last.text else f"Done: {last.text}"
        elif "application_notice" in last.text:
            yield "I have news."
        elif last.text == "think":
            yield from ("One", " two")
            while not self.released.is_set():
                yield Delay(0.005)
            yield " three."
        elif last.text.split()[0] in {each.name for each in request.tools}:
            for name, order in map(str.split, last.text.split(",")):
                yield ToolCall(id=f"call_{uuid.uuid4().hex}", name=name, args={"order": order})
        else:
            yield from ("Heard: ", last.text)

    def agent(self, **changes):
        defaults = {"model": self.model, "tools": self.tools, "checkpointer": self.saver, "name": "support"}
        return ChatAgent(**defaults | {"context_for": lambda user: {"user": user}} | changes)

    @property
    def heard(self):
        return [(message.role, message.text) for message in self.model.requests[-1].messages]


class Page:
    """A page in Node. Each of its methods there returns what the page then shows."""

    def __init__(self, http):
        self._http = http
        self._id = uuid.uuid4().hex

    def __getattr__(self, method):
        async def call(*args, **options):
            body = {"page": self._id, "method": method, "args": [*args, options] if options else args}
            response = await self._http.post("/", json=body)
            assert response.is_success, response.text
            view = SimpleNamespace(**response.json())
            assert view.warnings == []
            return view

        return lambda *args, **options: asyncio.ensure_future(call(*args, **options))


@pytest.fixture(scope="session")
def pages_url(node_program):
    command = [node_program, Path(__file__).with_name("pages.mjs")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        yield f"http://127.0.0.1:{int(node.stdout.readline())}"  # It ends when its input is closed.


@pytest.fixture(params=["/api/chat", "/ag-ui"], ids=["vercel", "ag-ui"])
def path(request):
    return request.param


@pytest.fixture
def support():
    return Support()


@pytest.fixture
async def server(serve, support):
    yield await serve(support.agent(), path="")
    support.released.set()


@pytest.fixture
async def open_page(pages_url, path):
    """`await open_page(server)` opens a page that has not yet read its thread."""

    async def open_page(server, *, user="ada", thread="t1", tools=(), prefix=""):
        page = Page(http)
        await page.open(url=server.url + prefix + path, thread=thread, user=user, tools=tools)
        return page

    async with httpx.AsyncClient(base_url=pages_url, verify=False, trust_env=False, timeout=20) as http:
        yield open_page


@pytest.fixture
async def page(open_page, server):
    return await open_page(server)
