import asyncio

import pytest

from agentcore import ChatAgent, Model, ToolCall, tool
from agentcore.runs import Runner
from agentcore.types import interrupt


class Gate:
    """A place where a model, a tool or a node waits until a test lets it go on."""

    def __init__(self):
        self.reached = asyncio.Event()
        self.opened = asyncio.Event()

    async def wait(self):
        self.reached.set()
        await self.opened.wait()


class ShopModel(Model):
    """Calls the tool that a message names, waits in mid-answer if it says "slowly", and otherwise echoes."""

    provider = name = "shop"

    def __init__(self):
        super().__init__()
        self.gate = Gate()
        self.requests = []

    def generate(self, request):
        raise AssertionError("A Runner calls models by their async path.")

    async def agenerate(self, request):
        self.requests.append(request)
        last = request.messages[-1]
        if last.role == "user" and last.text in {each.name for each in request.tools}:
            yield ToolCall(id=f"call-{len(self.requests)}", name=last.text)
            return
        if last.text == "fail":
            raise ValueError("The model is broken.")
        yield "You "
        yield "said "
        if "slowly" in last.text:
            await self.gate.wait()
        yield last.text


class Shop:
    """An agent whose model and tools wait at gates."""

    def __init__(self, saver, expires=None, **options):
        self.model = ShopModel()
        self.gate = Gate()
        self.paid = []

        async def pay() -> str:
            """Pay."""
            await self.gate.wait()
            self.paid.append("pay")
            return "paid"

        @tool(safe_to_repeat=True)
        async def look() -> str:
            """Look."""
            await self.gate.wait()
            return "seen"

        @tool(approve=True, approval_expires=expires)
        async def refund() -> str:
            """Refund."""
            await self.gate.wait()
            self.paid.append("refund")
            return "refunded"

        def ask() -> str:
            """Ask."""
            return interrupt("Which colour?")

        self.agent = ChatAgent(self.model, tools=[pay, look, refund, ask], checkpointer=saver, **options)

    def said(self, thread="t"):
        return [message.text for message in self.agent.history(thread) if message.text]


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def make_shop(saver):
    return lambda **options: Shop(saver, **options)


@pytest.fixture
def shop(make_shop):
    return make_shop()


@pytest.fixture
async def open_runner(saver):
    """Opens Runners, and closes them after the test."""
    opened = []

    async def open(target, **options):
        opened.append(Runner(target, **{"drain_seconds": 0, **options}))
        await opened[-1].aopen()
        return opened[-1]

    yield open
    for runner in opened:
        await runner.aclose()


@pytest.fixture
async def runner(open_runner, shop):
    return await open_runner(shop.agent)


@pytest.fixture
async def elsewhere(open_runner, shop):
    """A Runner that shares only the database with `runner`."""
    return await open_runner(shop.agent, serve=False)


@pytest.fixture
def until():
    async def wait(condition):
        while not condition():
            await asyncio.sleep(0.01)

    return lambda condition: asyncio.wait_for(wait(condition), 30)
