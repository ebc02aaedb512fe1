"""`agentcore serve` as a real process that is stopped or killed."""

import asyncio
import os
import signal
import stat
import subprocess
import sys
from contextlib import AsyncExitStack

import httpx
import openai
import pytest

pytestmark = [pytest.mark.processes, pytest.mark.skipif(os.name != "posix", reason="It sends signals.")]

APP = """
import asyncio
from pathlib import Path
from agentcore import ChatAgent, Model, ToolCall

async def gate(name):
    Path(f"{name}.reached").touch()
    while not Path(f"{name}.open").exists():
        await asyncio.sleep(0.01)

async def pay(order: str) -> str:
    '''Pay.'''
    with open("payments", "a") as payments:
        print(order, file=payments)
    await gate(order)
    return f"Paid {order}."

class Clerk(Model):
    name = "clerk"

    def generate(self, request):
        raise NotImplementedError

    async def agenerate(self, request):
        last = request.messages[-1]
        verb, _, order = last.text.partition(" ")
        if verb == "pay":
            yield ToolCall(id="1", name="pay", args={"order": order})
            return
        if verb == "think" or last.text == "Paid late.":
            await gate("model")
        yield last.text

agent = ChatAgent(Clerk(), tools=[pay], name="shop")
"""


class Server:
    def __init__(self, process, lines, client, http):
        self.process, self.lines, self.client, self.http = process, lines, client, http

    async def say(self, text, thread):
        chunks = await self.client.chat.completions.create(
            model="shop",
            messages=[{"role": "user", "content": text}],
            stream=True,
            extra_body={"thread": thread},
        )
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    async def finished(self, thread):
        """The thread, once its runs have ended."""
        found = (await self.http.get(f"/v1/threads/{thread}")).json()
        return found if all(run["ended_at"] for run in found["runs"]) else None

    async def is_draining(self):
        return (await self.http.get("/health")).status_code == 503

    async def exit_code(self):
        return await asyncio.to_thread(self.process.wait, 60)


@pytest.fixture
async def start(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AGENTCORE_SERVE_TOKEN", "secret")
    (tmp_path / "app.py").write_text(APP)

    async def start(*arguments):
        command = [sys.executable, "-m", "agentcore_cli", "serve", *arguments, "--port", "0"]
        process = stack.enter_context(
            subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        )
        stack.callback(process.kill)
        lines = []
        while not (lines and lines[-1].startswith("Serving")):
            lines.append(await asyncio.to_thread(process.stderr.readline))
            assert lines[-1], lines
        url = lines[-1].split()[-1].removesuffix("/v1")
        transport = openai.DefaultAsyncHttpxClient(verify=False)
        client = openai.AsyncOpenAI(
            base_url=f"{url}/v1", api_key="secret", max_retries=0, http_client=transport
        )
        http = httpx.AsyncClient(base_url=url, headers={"x-api-key": "secret"}, verify=False, timeout=60)
        clients = [await stack.enter_async_context(each) for each in (client, http)]
        return Server(process, "".join(lines), *clients)

    async with AsyncExitStack() as stack:
        yield start


async def test_sigterm_lets_a_turn_finish_its_stream(start, tmp_path, until):
    server = await start("app:agent", "--drain-seconds", "60")
    assert f"The threads of shop are kept in {tmp_path / 'agentcore-serve.db'}" in server.lines
    assert stat.S_IMODE((tmp_path / "agentcore-serve.db").stat().st_mode) == 0o600
    asking = asyncio.create_task(server.say("pay 1", "t"))
    await until((tmp_path / "1.reached").exists)

    server.process.send_signal(signal.SIGTERM)
    await until(server.is_draining)
    (tmp_path / "1.open").touch()
    assert (await asking, await server.exit_code()) == ("Paid 1.", 0)
    assert server.process.stderr.read() == ""


async def test_a_second_ctrl_c_ends_the_drain(start, tmp_path, until):
    server = await start("app:agent", "--drain-seconds", "600")
    asking = asyncio.create_task(server.say("think hard", "t"))
    await until((tmp_path / "model.reached").exists)
    server.process.send_signal(signal.SIGINT)
    await until(server.is_draining)
    server.process.send_signal(signal.SIGINT)
    assert await server.exit_code() == 130
    await asyncio.gather(asking, return_exceptions=True)


async def test_sigterm_leaves_the_rest_to_the_next_server_with_no_outcome_unknown(start, tmp_path, until):
    server = await start("app:agent", "--drain-seconds", "0")
    asking = asyncio.create_task(server.say("pay late", "t"))
    await until((tmp_path / "late.reached").exists)
    server.process.send_signal(signal.SIGTERM)
    await until(server.is_draining)
    (tmp_path / "late.open").touch()
    with pytest.raises(openai.APIError, match="shutting down"):
        await asking
    assert await server.exit_code() == 0

    (tmp_path / "model.open").touch()
    server = await start("app:agent")
    thread = await until(lambda: server.finished("t"))
    assert (thread["messages"][-1]["content"], thread["unknown"]) == ("Paid late.", [])
    assert await server.say("pay late", "t") == "Paid late."
    assert (tmp_path / "payments").read_text() == "late\n"


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
async def test_after_sigkill_the_next_server_goes_on_and_pays_nothing_twice(
    start, tmp_path, until, request, database
):
    db = request.getfixturevalue("postgres_url") if database == "postgres" else "chats.db"
    server = await start("app:agent", "--db", db)
    assert database == "sqlite" or db not in server.lines
    asking = [asyncio.create_task(server.say(text, text.split()[0])) for text in ("pay 1", "think hard")]
    await until(lambda: (tmp_path / "1.reached").exists() and (tmp_path / "model.reached").exists())
    server.process.kill()
    await asyncio.gather(*asking, return_exceptions=True)

    (tmp_path / "model.open").touch()
    server = await start("app:agent", "--db", db)
    assert (await until(lambda: server.finished("think")))["messages"][-1]["content"] == "think hard"
    assert "unknown" in await server.say("pay 1", "pay")
    [call] = (await server.http.get("/v1/unknown")).json()["data"]
    assert (call["thread"], call["args"]) == ("pay", {"order": "1"})
    assert (tmp_path / "payments").read_text() == "1\n"


async def test_several_agents_and_graphs_are_served(start, tmp_path):
    (tmp_path / "more.py").write_text(
        "from agentcore import ChatAgent\n"
        "from agentcore.graph import START, StateGraph\n"
        "sales, billing = ChatAgent('mock:'), ChatAgent('mock:')\n"
        "flow = StateGraph(dict).add_node('a', lambda state: state).add_edge(START, 'a')\n"
    )
    server = await start("app:agent", "more:sales", "more.py:billing", "more:flow")
    assert "Serving shop, sales, billing, flow at" in server.lines
    assert [model.id async for model in server.client.models.list()] == ["shop", "sales", "billing"]
