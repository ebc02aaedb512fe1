"""Sends a turn to its client, whole or as a stream, and stops it if the client leaves."""

from __future__ import annotations

import asyncio
import json
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from agentcore import Approval, Attachment, Reasoning, Reply, Source, StreamEvent, ToolCall, event_to_dict
from agentcore.chat_completions import ReplyEncoder

from .._failures import failure_from
from .._threads import Thread
from .turns import Events, ServedTurn, is_open

_HEARTBEAT_SECONDS = 15
_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-store",
    "x-accel-buffering": "no",
}


class TurnResponse(Response):
    """A response that runs its turn while it is sent.

    The status line waits for the turn's first event, so that a refusal can have a status of its own.
    """

    def __init__(
        self, turn: ServedTurn, events: Events, model: str, *, stream: bool, with_usage: bool
    ) -> None:
        super().__init__()
        self._turn = turn
        self._events = events
        self._encoder = ReplyEncoder(model)
        self._is_streamed = stream
        self._with_usage = with_usage
        self._has_started = False
        """Whether the stream's status line and headers have been sent."""
        self._has_text = False
        self._gap = ""
        """The separator to send before the next text, if that begins another message of the model."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Run the turn and send its reply. An error after a stream has begun is its last event."""
        self._send = send
        async with aclosing(self._events):
            try:
                reply = await self._run_while_connected(receive)
            except Exception as error:
                failure = failure_from(error)
                await self._events.aclose()  # Free the thread first, since the client may answer at once.
                if self._has_started:
                    await self._write(_event(failure.body), is_last=True)
                else:
                    await failure.response()(scope, receive, send)
                return
            if reply is None:
                return
            if self._is_streamed:
                await self._end_stream(reply)
            else:
                await self._whole(reply)(scope, receive, send)
            await anext(self._events, None)  # This tells the turn that its reply was sent.

    async def _run_while_connected(self, receive: Receive) -> Reply[Any] | None:
        """Run the turn and return its reply, or None if the client has left, even as the turn ended."""
        running = asyncio.create_task(self._run())
        leaving = asyncio.create_task(_wait_for_disconnect(receive))
        tasks = (running, leaving)
        try:
            while not any(task.done() for task in tasks):
                await asyncio.wait(tasks, timeout=_HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if self._has_started and not any(task.done() for task in tasks):
                    await self._write(": working\n\n")  # Proxies close a connection that is silent.
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if running.cancelled():
            return None
        reply = running.result()
        return reply if leaving.cancelled() else None

    async def _run(self) -> Reply[Any]:
        while not isinstance(event := await anext(self._events), Reply):
            if self._is_streamed:
                await self._write(self._piece(event))
        return event

    def _piece(self, event: StreamEvent) -> str:
        """Encode an event for the stream. Tool calls are left out, since a client would try to run them."""
        if isinstance(event, ToolCall) and self._has_text:
            self._gap = "\n\n"
        elif event and isinstance(event, str):
            event = self._gap + event
            self._gap = ""
            self._has_text = True
        if not isinstance(event, (str, Reasoning, Source)):
            return ""
        encoded = self._encoder.event(event)
        return _event(encoded) if encoded else ""

    async def _end_stream(self, reply: Reply[Any]) -> None:
        self._gap = "\n\n" if self._has_text else ""
        notice = self._piece(_notice(reply, self._turn))
        message = replace(reply.message, tool_calls=(), usage=reply.usage)
        images = list(filter(None, map(self._encoder.event, _attachments(reply))))
        finish, *usage = self._encoder.last_events(message, with_usage=self._with_usage)
        events = map(_event, [*images, {**finish, "agentcore": self._extension(reply)}, *usage])
        await self._write("".join([notice, *events, "data: [DONE]\n\n"]), is_last=True)

    def _whole(self, reply: Reply[Any]) -> Response:
        text = "\n\n".join(filter(None, [reply.text, _notice(reply, self._turn)]))
        message = replace(
            reply.message, content=[text, *_attachments(reply)], tool_calls=(), usage=reply.usage
        )
        body = self._encoder.whole(message)
        return AsciiResponse({**body, "agentcore": self._extension(reply)}, headers=self._own_headers())

    def _extension(self, reply: Reply[Any]) -> dict[str, Any]:
        """Build the `agentcore` field of a reply, which has what Chat Completions has no place for."""
        thread = self._turn.thread
        details = event_to_dict(reply)
        return {
            "thread": thread.name if is_open(reply) or not thread.is_temporary else None,
            "pending": [describe_approval(approval, thread) for approval in reply.pending],
            "interrupts": details["interrupts"],
            "unknown": details["unknown"],
            "ignored": self._turn.ignored,
        }

    def _own_headers(self) -> dict[str, str]:
        return {"x-agentcore-ignored": ", ".join(self._turn.ignored)} if self._turn.ignored else {}

    async def _write(self, text: str, *, is_last: bool = False) -> None:
        """Send text on the stream, after the status line and headers if this is the first."""
        if not self._has_started:
            self._has_started = True
            given = _STREAM_HEADERS | self._own_headers()
            headers = [(name.encode(), value.encode()) for name, value in given.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        if text:
            await self._send({"type": "http.response.body", "body": text.encode(), "more_body": not is_last})


class AsciiResponse(JSONResponse):
    """A JSON response in ASCII.

    A model's text may hold half of a surrogate pair, which an escape can spell and UTF-8 cannot.
    """

    def render(self, content: Any) -> bytes:
        return _json(content).encode()


def describe_approval(approval: Approval, thread: Thread) -> dict[str, Any]:
    return {**event_to_dict(approval), "thread": thread.name}


def _attachments(reply: Reply[Any]) -> list[Attachment]:
    """List what the model has made for its answer, such as images."""
    return [part for part in reply.message.parts if isinstance(part, Attachment)]


def _notice(reply: Reply[Any], turn: ServedTurn) -> str:
    """Say in words what the turn waits for, for a front end that shows only text.

    What the model wrote goes in a code block, so that it is not read as Markdown.
    """
    notices = []
    for approval in reply.pending:
        lines = [_json({"tool": approval.name, "args": approval.args})]
        if approval.note:
            lines.append(_json({"note": approval.note}))
        if turn.caller.may_approve:
            lines.append(f'POST /v1/threads/{turn.thread.name}/approvals/{approval.id} {{"approved": true}}')
        code_block = "".join(f"\n    {line}" for line in lines)
        notices.append(f"This call waits for approval, and has not run:\n{code_block}")
    if reply.interrupts:
        notices.append("The agent waits for an answer from its operator.")
    return "\n\n".join(notices)


def _json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"))


def _event(data: object) -> str:
    return f"data: {_json(data)}\n\n"


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
