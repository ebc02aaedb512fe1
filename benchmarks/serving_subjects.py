"""What the benchmark of the server runs in processes of their own: the agent, and what it is compared with.

usage: serving_subjects.py bare
       serving_subjects.py library|runner DATABASE

`agentcore serve` loads `agent` and `identify` from here. $TOKEN_SECONDS is the model's pause before a token.
"""

import asyncio
import atexit
import json
import os
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from serving_load import COST_LOAD, WARM_UP, WORDS, Chat, hold_chats

from agentcore import ChatAgent, Model, ModelRequest

if TYPE_CHECKING:
    from starlette.requests import Request

    from agentcore_serve import Caller

TOKEN_SECONDS = float(os.environ["TOKEN_SECONDS"])


class Paced(Model):
    """Says the same words to everyone. It costs less than a MockModel, which also keeps every request."""

    def generate(self, request: ModelRequest) -> Iterator[str]:
        raise NotImplementedError

    async def agenerate(self, request: ModelRequest) -> AsyncIterator[str]:
        for word in WORDS:
            if TOKEN_SECONDS:
                await asyncio.sleep(TOKEN_SECONDS)
            yield word


agent: ChatAgent[str] = ChatAgent(Paced(), name="agent")


async def identify(request: "Request") -> "Caller":
    from agentcore_serve import Caller

    return Caller(request.headers["x-user"])


def serve_bare() -> None:
    """Serve a Starlette app that reads a JSON body, and streams as many frames as its query asks for."""
    from starlette.applications import Starlette
    from starlette.responses import StreamingResponse
    from starlette.routing import Route

    from agentcore import asgi

    async def frames(count: int) -> AsyncIterator[str]:
        for number in range(count):
            if TOKEN_SECONDS and number < len(WORDS):
                await asyncio.sleep(TOKEN_SECONDS)
            yield f"data: {json.dumps({'delta': WORDS[number % len(WORDS)]})}\n\n"

    async def respond(request: "Request") -> StreamingResponse:
        await request.json()
        return StreamingResponse(frames(int(request.query_params["frames"])), media_type="text/event-stream")

    app = Starlette(routes=[Route("/", respond, methods=["POST"])])
    with suppress(KeyboardInterrupt):
        asgi.run(app)


async def chat_without_server(way: str, database: str) -> None:
    """Hold the chats in this process, and print the CPU time at which the warming up has ended."""
    with agent.variant(checkpointer=f"sqlite:{database}") as stored:
        if way == "library":

            async def take_turn(chat: Chat) -> str:
                events = stored.astream(chat.question, thread=chat.thread, user=chat.user)
                return "".join([event async for event in events if isinstance(event, str)])

            await hold_chats(WARM_UP, take_turn)
            print(time.process_time())
            await hold_chats(COST_LOAD, take_turn)
            return

        from agentcore.runs import Runner

        async def follow_turn(chat: Chat) -> str:
            run = await runner.astart(chat.question, thread=chat.thread, user=chat.user)
            return "".join([event.data async for event in runner.afollow(run) if isinstance(event.data, str)])

        async with Runner(stored) as runner:
            await hold_chats(WARM_UP, follow_turn)
            print(time.process_time())
            await hold_chats(COST_LOAD, follow_turn)


# At the exit, so that it counts what a Runner leaves for later, such as erasing the inputs of ended runs.
atexit.register(lambda: print(time.process_time()))

if __name__ == "__main__":
    if sys.argv[1] == "bare":
        serve_bare()
    else:
        asyncio.run(chat_without_server(*sys.argv[1:]))
