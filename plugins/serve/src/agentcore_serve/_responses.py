"""Sends a turn to its client, whole or as a stream, and stops it if the client leaves."""

from __future__ import annotations

import asyncio
import json
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from agentcore import Approval, Reasoning, Reply, Source, StreamEvent, ToolCall, event_to_dict
from agentcore.chat_completions import ReplyEncoder

from ._failures import failure_from
from ._threads import Thread
from ._turns import Events, Turn, is_open

_HEARTBEAT_SECONDS = 15
_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-store",
    "x-accel-buffering": "no",
}


class TurnResponse(Response):
    """The turn runs as this is sent. The status waits for its first event, so a refusal gets its own."""

    def __init__(self, turn: Turn, events: Events, model: str, *, stream: bool, with_usage: bool) -> None:
        super().__init__()
        self._turn, self._events, self._encoder = turn, events, ReplyEncoder(model)
        self._is_streamed, self._with_usage = stream, with_usage
        self._is_open = self._has_text = False
        self._gap = ""
        """What parts the next text from that of the model's previous message."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        async with aclosing(self._events):
            try:
                reply = await self._run_while_connected(receive)
            except Exception as error:
                failure = failure_from(error)
                await self._events.aclose()  # Free the thread first, since the client may answer at once.
                if self._is_open:
                    await self._write(_event(failure.body), is_last=True)
                else:
                    await failure.response()(scope, receive, send)
                return
            if reply is None:
                return
            await (self._end_stream(reply) if self._is_streamed else self._whole(reply)(scope, receive, send))
            await anext(self._events, None)  # This tells the turn that its reply was sent.

    async def _run_while_connected(self, receive: Receive) -> Reply[Any] | None:
        """None if the client has left, even as the turn ended."""
        running, leaving = asyncio.create_task(self._run()), asyncio.create_task(_disconnect(receive))
        tasks = (running, leaving)
        try:
            while not any(task.done() for task in tasks):
                await asyncio.wait(tasks, timeout=_HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if self._is_open and not any(task.done() for task in tasks):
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
        """The agent's tool calls are left out: a client would try to run them."""
        if isinstance(event, ToolCall) and self._has_text:
            self._gap = "\n\n"
        elif event and isinstance(event, str):
            event, self._gap, self._has_text = self._gap + event, "", True
        if isinstance(event, (str, Reasoning, Source)) and (encoded := self._encoder.event(event)):
            return _event(encoded)
        return ""

    async def _end_stream(self, reply: Reply[Any]) -> None:
        self._gap = "\n\n" if self._has_text else ""
        notice = self._piece(_notice(reply, self._turn))
        message = replace(reply.message, tool_calls=(), usage=reply.usage)
        finish, *usage = self._encoder.last_events(message, with_usage=self._with_usage)
        events = map(_event, [{**finish, "agentcore": self._extension(reply)}, *usage])
        await self._write("".join([notice, *events, "data: [DONE]\n\n"]), is_last=True)

    def _whole(self, reply: Reply[Any]) -> Response:
        text = "\n\n".join(filter(None, [reply.text, _notice(reply, self._turn)]))
        body = self._encoder.whole(replace(reply.message, content=text, tool_calls=(), usage=reply.usage))
        return AsciiResponse({**body, "agentcore": self._extension(reply)}, headers=self._own_headers())

    def _extension(self, reply: Reply[Any]) -> dict[str, Any]:
        thread, details = self._turn.thread, event_to_dict(reply)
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
        if not self._is_open:
            self._is_open = True
            headers = [(k.encode(), v.encode()) for k, v in (_STREAM_HEADERS | self._own_headers()).items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        if text:
            await self._send({"type": "http.response.body", "body": text.encode(), "more_body": not is_last})


class AsciiResponse(JSONResponse):
    """A model's text may hold half of a surrogate pair, which UTF-8 cannot spell and an escape can."""

    def render(self, content: Any) -> bytes:
        return _json(content).encode()


def describe_approval(approval: Approval, thread: Thread) -> dict[str, Any]:
    return {**event_to_dict(approval), "thread": thread.name}


def _notice(reply: Reply[Any], turn: Turn) -> str:
    """For a front end that shows only text. What the model wrote is in a code block, so it stays text."""
    notices = []
    for approval in reply.pending:
        lines = [_json({"tool": approval.name, "args": approval.args})]
        if approval.note:
            lines.append(_json({"note": approval.note}))
        if turn.caller.may_approve:
            lines.append(f'POST /v1/threads/{turn.thread.name}/approvals/{approval.id} {{"approved": true}}')
        notices.append(
            "This call waits for approval, and has not run:\n" + "".join(f"\n    {x}" for x in lines)
        )
    if reply.interrupts:
        notices.append("The agent waits for an answer from its operator.")
    return "\n\n".join(notices)


def _json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"))


def _event(data: object) -> str:
    return f"data: {_json(data)}\n\n"


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
