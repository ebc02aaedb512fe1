"""What `agentcore serve` spends on a turn while the openai client has 100 conversations at once (POSIX)."""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

from agentcore import ChatAgent
from agentcore.testing import MockModel

CONVERSATIONS = 100
TURNS = 10
WORDS = 20

agent = ChatAgent(MockModel("word " * WORDS), checkpointer=os.environ.get("BENCHMARK_CHECKPOINTER"))


async def talk(url: str, turns: int, *, threads: bool) -> None:
    import openai

    async def converse(number: int) -> None:
        messages: list[Any] = []
        for turn in range(turns):
            messages.append({"role": "user", "content": f"Question {number}.{turn}"})
            headers = {"x-thread-id": str(number)} if threads else {}
            chunks = await create(model="agent", messages=messages, stream=True, extra_headers=headers)
            text = "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])
            assert len(text.split()) == WORDS
            messages.append({"role": "assistant", "content": text})

    async with openai.AsyncOpenAI(base_url=url, api_key="benchmark", max_retries=0) as client:
        create = client.chat.completions.create
        await asyncio.gather(*map(converse, range(CONVERSATIONS)))


def measure(checkpointer: str, turns: int, *, threads: bool) -> tuple[float, float]:
    """The server's CPU seconds over its whole life, and the seconds that the conversations took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [
        sys.executable,
        "-m",
        "agentcore_cli",
        "serve",
        f"{os.path.abspath(__file__)}:agent",
        "--port=0",
    ]
    env = {**os.environ, "AGENTCORE_SERVE_TOKEN": "benchmark", "BENCHMARK_CHECKPOINTER": checkpointer}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stderr
            url = server.stderr.readline().split()[-1]
            start = time.perf_counter()
            asyncio.run(talk(url, turns, threads=threads))
            seconds = time.perf_counter() - start
        finally:
            server.terminate()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, seconds


if __name__ == "__main__":
    os.environ["no_proxy"] = "127.0.0.1"
    starting, _ = measure("memory:", 0, threads=False)
    for checkpointer in ("memory:", "sqlite:chats.db"):
        for threads in (True, False):
            cpu, seconds = measure(checkpointer, TURNS, threads=threads)
            each = (cpu - starting) / CONVERSATIONS / TURNS * 1000
            kind = "threads" if threads else "stateless"
            print(f"{checkpointer:16} {kind:10} {each:.1f} ms of server CPU a turn, {seconds:.1f} s in all")
