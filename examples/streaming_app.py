"""An agent inside a FastAPI app, which streams each turn as server-sent events.

    pip install fastapi uvicorn
    AGENTCORE_MODEL=openai:MODEL uvicorn streaming_app:app
    curl -N localhost:8000/threads/t1/messages --json '{"text": "Book a table for two", "request_id": "1"}'

It has no sign-in, so anyone who reaches it can use any thread. In a real app, derive the thread's name from
the signed-in user, and pass that user as `user=`.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from agentcore import AgentCoreError, ChatAgent, ContextWindow, ToolContext, event_to_dict, tool


@tool(approve=lambda args: args["guests"] > 6)
async def book_table(guests: int, call: ToolContext) -> str:
    """Book a table for tonight."""
    call.progress("Asking the restaurant")
    return f"Booked for {guests}, under the reference {call.idempotency_key[:8]}."


agent = ChatAgent(
    os.environ.get("AGENTCORE_MODEL", "mock:"),
    prompt="You take a restaurant's bookings.",
    tools=[book_table],
    checkpointer="sqlite:chats.db",
    window=ContextWindow(8000),
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with agent:
        yield


app = FastAPI(lifespan=lifespan)


class Question(BaseModel):
    """The body of a request that sends a message."""

    text: str
    request_id: str
    """A client that sends it again, after a lost connection or a second click, gets the same reply."""


@app.post("/threads/{thread}/messages")
async def send(thread: str, question: Question) -> StreamingResponse:
    return as_events(agent.astream(question.text, thread=thread, request_id=question.request_id))


@app.post("/threads/{thread}/approvals/{id}")
async def decide(thread: str, id: str, approved: bool) -> StreamingResponse:
    for approval in await agent.apending(thread):
        if approval.id == id:
            return as_events(agent.astream(approval.approved() if approved else approval.rejected()))
    raise HTTPException(404, "No such call waits.")


@app.get("/threads/{thread}/messages")
async def history(thread: str) -> list[dict]:
    return [message.to_dict() for message in await agent.ahistory(thread)]


def as_events(turn: AsyncIterator) -> StreamingResponse:
    """Stream a turn's events to the client as server-sent events."""

    async def lines() -> AsyncIterator[str]:
        try:
            async with aclosing(turn):  # A client that leaves stops the turn.
                async for event in turn:
                    yield f"data: {json.dumps(event_to_dict(event))}\n\n"
        except AgentCoreError as error:  # The status has been sent by now.
            yield f"data: {json.dumps({'type': 'error', 'message': str(error)})}\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream")
