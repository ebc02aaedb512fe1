"""A shop's agent, served by uvicorn on a real port, and the real openai client."""

import asyncio
import inspect
import json
import socket
from contextlib import AsyncExitStack
from urllib.parse import urlencode

import httpx
import openai
import pytest
import uvicorn

from agentcore import ChatAgent, ToolCall, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.testing import MockModel
from agentcore_serve import Caller, create_app


class Shop:
    """Its model calls the tool that a message names, as in "refund 17", or else repeats what it read."""

    def __init__(self):
        self.effects, self.model = [], MockModel(self.clerk, max_retries=0)
        self.started, self.released, self.stopped = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.saver, self.after_tools = InMemorySaver(), None

        @tool(approve=True)
        def refund(order: str) -> str:
            """Pay an order back."""
            self.effects.append(f"refund {order}")
            return f"Refunded {order}."

        def pay(order: str) -> str:
            """Pay at once."""
            self.effects.append(f"pay {order}")
            return f"Paid {order}."

        async def wire(order: str) -> str:
            """Pay slowly."""
            self.effects.append(f"wire {order}")
            self.started.set()
            try:
                await self.released.wait()
            finally:
                self.stopped.set()
            return f"Wired {order}."

        self.tools = [refund, pay, wire]

    def clerk(self, request):
        last = request.messages[-1]
        name, _, order = last.text.partition(" ")
        if last.role == "user" and name in ("refund", "pay", "wire"):
            return ToolCall(id=f"call_{len(request.messages)}", name=name, args={"order": order})
        return (last.role == "tool" and self.after_tools) or f"Heard: {last.text}"

    def agent(self, **changes):
        defaults = {"model": self.model, "tools": self.tools, "checkpointer": self.saver, "name": "shop"}
        return ChatAgent(**defaults | changes)

    @property
    def heard(self):
        """The conversation in the model's latest request."""
        return [(message.role, message.text) for message in self.model.requests[-1].messages]

    @property
    def threads(self):
        return [info.id for info in self.saver.list_threads()]


class Served:
    def __init__(self, url, client, http):
        self.url = url
        self.client, self.http = client, http

    async def chat(self, *messages, user="ada", thread=None, key=None, **fields):
        """Texts alternate, and end with the user's."""
        roles = ["assistant", "user"] * len(messages)
        messages = [
            {"role": role, "content": each} if isinstance(each, str) else each
            for role, each in zip(roles[-len(messages) :], messages, strict=True)
        ]
        headers = {"authorization": f"Bearer {user}", "x-thread-id": thread, "idempotency-key": key}
        headers = {name: value for name, value in headers.items() if value is not None}
        create = self.client.chat.completions.create
        return await create(**{"model": "shop", "messages": messages, "extra_headers": headers} | fields)

    async def say(self, *messages, stream=False, **fields):
        """The reply's text."""
        reply = await self.chat(*messages, stream=stream, **fields)
        if not stream:
            return reply.choices[0].message.content
        return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])

    async def get(self, path, user="ada"):
        return await self.http.get(path, headers={"authorization": f"Bearer {user}"})

    async def post(self, path, user="ada", **body):
        return await self.http.post(
            path, content=json.dumps(body), headers={"authorization": f"Bearer {user}"}
        )

    async def decide(self, approval, user="ada", **body):
        query = urlencode({"user": approval["user"]})
        return await self.post(
            f"threads/{approval['thread']}/approvals/{approval['id']}?{query}", user, **body
        )

    async def reconcile(self, call, user="ada", **body):
        query = urlencode({"user": call["user"]})
        return await self.post(f"threads/{call['thread']}/unknown/{call['id']}?{query}", user, **body)

    async def statuses(self, thread="t", user="ada"):
        """Those of a thread's runs, oldest first."""
        runs = (await self.get(f"threads/{thread}", user)).json().get("runs", [])
        return [run["status"] for run in reversed(runs)]


def by_key(request):
    """A key is its user's name. A "guest..." may not approve, and a "reviewer..." only others' calls."""
    headers = request.headers
    user = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
    if not user:
        return None
    may_approve = not user.startswith(("guest", "reviewer"))
    is_reviewer = user.startswith("reviewer")
    return Caller(user, context={"user": user}, may_approve=may_approve, is_reviewer=is_reviewer)


@pytest.fixture
def until():
    """`await until(condition)` waits until a function, sync or async, gives something true."""

    async def until(condition):
        for _ in range(6000):
            found = condition()
            if found := await found if inspect.isawaitable(found) else found:
                return found
            await asyncio.sleep(0.005)
        pytest.fail("It never happened.")

    return until


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
async def listen(monkeypatch):
    """`await listen(app)` serves an app with uvicorn on the test's event loop, and returns its URL."""
    monkeypatch.setenv("no_proxy", "*")

    async def listen(app):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(app, log_config=None, ws="none", lifespan="on")
        config.load()
        lifespan = config.lifespan_class(config)
        await lifespan.startup()
        assert not lifespan.should_exit
        stack.push_async_callback(lifespan.shutdown)

        def connect():
            return config.http_protocol_class(config=config, server_state=state, app_state={})

        # uvicorn's protocol without its Server, which polls and so takes 0.2 s to stop.
        state = uvicorn.server.ServerState()
        stack.callback((await asyncio.get_running_loop().create_server(connect, sock=listener)).close)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    async with AsyncExitStack() as stack:
        yield listen


@pytest.fixture
async def serve(shop, listen):
    """Serves agents or graphs, by default the shop's agent, to the users of `by_key`."""

    async def serve(agent=None, *, app=None, path="/v1", **settings):
        settings = {"identify": by_key, "drain_seconds": 0} | settings
        root = await listen(app or create_app(agent or shop.agent(), **settings))
        # With verify=False no certificates are loaded, which is most of a test's time.
        transport = openai.DefaultAsyncHttpxClient(verify=False)
        client = openai.AsyncOpenAI(base_url=root + path, api_key="ada", http_client=transport)
        http = httpx.AsyncClient(
            base_url=root + path, headers={"authorization": "Bearer ada"}, verify=False, timeout=60
        )
        return Served(root, await stack.enter_async_context(client), await stack.enter_async_context(http))

    async with AsyncExitStack() as stack:
        yield serve
        shop.released.set()  # A drain waits for a tool that is not safe to cut off.


@pytest.fixture
async def agent_server(shop, listen):
    """Serves agents or graphs, and returns a function that gives a user's real LangGraph client."""
    from langgraph_sdk.client import LangGraphClient

    async def agent_server(target=None, **settings):
        users = {} if "token" in settings else {"identify": by_key}
        url = await listen(create_app(target or shop.agent(), **users | {"drain_seconds": 0} | settings))

        def client_of(user="ada"):
            http = httpx.AsyncClient(base_url=url, headers={"x-api-key": user}, verify=False, timeout=60)
            stack.push_async_callback(http.aclose)
            return LangGraphClient(http)

        client_of.url = url
        return client_of

    async with AsyncExitStack() as stack:
        yield agent_server
        shop.released.set()
