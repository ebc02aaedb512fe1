"""`agentcore serve` as a real process."""

import asyncio
import os
import signal
import subprocess
import sys

import openai
import pytest

from agentcore import SettingError, default_registry

APP = """
import asyncio
from agentcore import ChatAgent, Model, PromptTemplate
from agentcore_serve import Caller

class Crowd(Model):
    '''Answers nobody until 100 have asked, and then tells each all that it has read from them.'''
    name, waiting, is_full = "crowd", 0, asyncio.Event()

    def generate(self, request):
        raise NotImplementedError

    async def agenerate(self, request):
        self.waiting += 1
        if self.waiting == 100:
            self.is_full.set()
        await self.is_full.wait()
        for message in request.messages:
            if message.role != "assistant":
                yield f"{message.text};"

agent = ChatAgent(Crowd(), prompt=PromptTemplate("{shop}"), checkpointer="sqlite:chats.db", name="shop")

def identify(request):
    return Caller(request.headers["x-user"])
"""


async def converse(client, number):
    """A quarter each of streamed or whole, and on a thread or stateless. All threads have the same name."""
    headers = {"x-user": f"user{number}", **({"x-thread-id": "t"} if number % 4 < 2 else {})}
    messages, stream = [], bool(number % 2)
    for turn in range(2):
        messages.append({"role": "user", "content": f"{number}.{turn}"})
        reply = await client.chat.completions.create(
            model="shop", messages=messages, stream=stream, extra_headers=headers
        )
        if stream:
            text = "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
        else:
            text = reply.choices[0].message.content
        messages.append({"role": "assistant", "content": text})
    return text


@pytest.mark.processes
async def test_the_openai_client_has_a_hundred_conversations_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("AGENTCORE_SERVE_TOKEN", raising=False)
    (tmp_path / "app.py").write_text(APP)
    flags = ["--port", "0", "--var", "shop=Acme", "--identify", "app:identify"]
    command = [sys.executable, "-m", "agentcore_cli", "serve", "app:agent", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            token, _, url = (server.stderr.readline().split()[-1] for _ in range(3))
            assert url.startswith("http://127.0.0.1:")
            async with openai.AsyncOpenAI(base_url=url, api_key=token, max_retries=0, timeout=120) as client:
                texts = await asyncio.gather(*(converse(client, number) for number in range(100)))
                with pytest.raises(openai.AuthenticationError):
                    await client.with_options(api_key="wrong").models.list()
            assert texts == [f"Acme;{number}.0;{number}.1;" for number in range(100)]
        finally:
            server.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        assert server.stderr.read() == ""


def test_what_is_no_agent_is_named(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SettingError, match="os:sep is a str"):
        default_registry.commands.require("serve")(["os:sep"])


@pytest.mark.processes
def test_loading_the_plugin_imports_no_framework():
    program = "import sys, agentcore_serve; assert not {'starlette', 'uvicorn', 'pydantic'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], check=True)
