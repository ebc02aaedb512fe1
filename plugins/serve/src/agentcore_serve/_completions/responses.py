"""Sends a turn to its client as a chat completion, whole or as a stream."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from agentcore import Attachment, Reasoning, Reply, Source, ToolCall, event_to_dict
from agentcore.chat_completions import ReplyEncoder
from agentcore.commands import printable
from agentcore.runs import Restart, Run

from .._decisions import describe_outcome
from .._failures import Failure, failure_from
from .._site import Site
from .._streams import wait_for_disconnect
from .._waiting import describe_approval, describe_call, describe_interrupt
from .exchanges import Events, Exchange, is_open
from .requests import ReplyBody

_json = json.JSONEncoder(separators=(",", ":")).encode


class StillQueued(Exception):
    """A decision is stored, and this request will not see it carried out."""

    def __init__(self) -> None:
        self.body = {"decision": describe_outcome("accepted")}

    def response(self) -> Response:
        return AsciiResponse(self.body, 202)


class TurnResponse(Response):
    """A response that starts its turn and follows it. When the client leaves, it closes the turn's events.

    The status line waits for the turn's first event, so that a refusal can have a status of its own. A run
    that is queued may have none for long, so its stream begins at once.
    """

    def __init__(self, site: Site, exchange: Exchange, events: Events, body: ReplyBody) -> None:
        super().__init__()
        self._site = site
        self._exchange = exchange
        self._events = events
        self._encoder = ReplyEncoder(exchange.served.name)
        self._is_streamed = bool(body.stream)
        self._with_usage = body.wants_usage
        self._is_sent = False
        self._has_text = False
        self._gap = ""
        """The separator to send before the next text, if that begins another message of the model."""
        if self._is_streamed:
            site.reserve_stream(exchange.caller)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events):
            try:
                first = await self._first_event_while_connected(receive)
                response = None if first is None else self._response_from(first)
            except Exception as error:
                await self._events.aclose()  # Free the thread first, since the client may answer at once.
                response = self._early_end(error).response()
            if response:
                await response(scope, receive, send)
            if self._is_sent:
                await anext(self._events, None)  # This tells the turn that its reply was sent.

    async def _first_event_while_connected(self, receive: Receive) -> object | None:
        """Return the first event to send, or None if the client has left, even as that came."""
        reading = asyncio.create_task(self._first_event())
        leaving = asyncio.create_task(wait_for_disconnect(receive))
        tasks = (reading, leaving)
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if reading.cancelled():
            return None
        event = reading.result()
        return event if leaving.cancelled() else None

    async def _first_event(self) -> object:
        while True:
            event = await anext(self._events)
            is_early = isinstance(event, Run) and event.status != "queued"
            if isinstance(event, Reply) or (self._is_streamed and not is_early):
                return event

    def _response_from(self, first: object) -> Response:
        ignored = self._exchange.ignored
        headers = {"x-agentcore-ignored": ", ".join(ignored)} if ignored else {}
        if self._is_streamed:
            return self._site.event_stream(self._exchange.caller, self._frames(first), headers)
        assert isinstance(first, Reply)
        response = AsciiResponse(self._whole(first), headers=headers)
        self._is_sent = True  # Or sending it raises.
        return response

    async def _frames(self, event: object) -> AsyncIterator[bytes]:
        """Encode the turn from this event on. An error is the stream's last event."""
        try:
            while not isinstance(event, Reply):
                if piece := self._piece(event):
                    yield piece.encode()
                event = await anext(self._events)
        except Exception as error:
            yield _event(self._early_end(error).body).encode()
            return
        yield self._ending(event).encode()
        self._is_sent = True

    def _early_end(self, error: Exception) -> Failure | StillQueued:
        if isinstance(error, StillQueued):
            return error
        # A retry finds its first try in the checkpointer, unless that dies with this server.
        return failure_from(error, is_repeatable=not self._exchange.served.is_in_memory)

    def _piece(self, event: object) -> str:
        """Encode an event for the stream. Tool calls are left out, since a client would try to run them."""
        if self._has_text and event and isinstance(event, str):
            before, after = self._around_text
            text = self._gap + event
            self._gap = ""
            return f"{before}{_json(text)}{after}"
        if isinstance(event, (ToolCall, Restart)) and self._has_text:
            self._gap = "\n\n"
        elif event and isinstance(event, str):
            self._has_text = True
        if not isinstance(event, (str, Reasoning, Source)):
            return ""
        encoded = self._encoder.event(event)
        return _event(encoded) if encoded else ""

    @cached_property
    def _around_text(self) -> tuple[str, str]:
        """What all pieces of text after the first have in common, so that only the text is encoded."""
        before, _, after = _event(self._encoder.event("TEXT")).rpartition('"TEXT"')
        return before, after

    def _ending(self, reply: Reply[Any]) -> str:
        self._gap = "\n\n" if self._has_text else ""
        notice = self._piece(self._notice(reply))
        message = replace(reply.message, tool_calls=(), usage=reply.usage)
        images = list(filter(None, map(self._encoder.event, _attachments(reply))))
        finish, *usage = self._encoder.last_events(message, with_usage=self._with_usage)
        events = map(_event, [*images, {**finish, "agentcore": self._extension(reply)}, *usage])
        return "".join([notice, *events, "data: [DONE]\n\n"])

    def _whole(self, reply: Reply[Any]) -> dict[str, Any]:
        text = "\n\n".join(filter(None, [reply.text, self._notice(reply)]))
        message = replace(
            reply.message, content=[text, *_attachments(reply)], tool_calls=(), usage=reply.usage
        )
        return {**self._encoder.whole(message), "agentcore": self._extension(reply)}

    def _extension(self, reply: Reply[Any]) -> dict[str, Any]:
        """Build the `agentcore` field of a reply, which has what Chat Completions has no place for."""
        served = self._exchange.served
        thread = self._exchange.thread
        extension: dict[str, Any] = {
            "thread": thread.name if is_open(reply) or not thread.is_temporary else None,
            "pending": [describe_approval(served, thread, approval) for approval in reply.pending],
            "interrupts": list(map(describe_interrupt, reply.interrupts)),
            "unknown": [describe_call(served, thread, call) for call in reply.unknown],
            "ignored": self._exchange.ignored,
        }
        if outcome := self._exchange.outcome:
            extension["decision"] = describe_outcome(outcome)
        if failure := self._exchange.failure:
            extension["error"] = failure.body["error"]
        return extension

    def _notice(self, reply: Reply[Any]) -> str:
        """Say in words what the turn has come to, for a front end that shows only text.

        What the model wrote goes in a code block, so that it is not read as Markdown.
        """
        exchange = self._exchange
        thread = exchange.thread
        query = f"?{urlencode({'agent': exchange.served.name})}" if len(self._site.served) > 1 else ""
        notices = []
        if exchange.outcome and exchange.failure:
            told = describe_outcome(exchange.outcome)["message"]
            notices.append(f"{told} The turn then ended without an answer to the user.")
        for approval in reply.pending:
            if approval.is_set_aside:  # The model knows of it, and tells the user itself.
                continue
            lines = [_json({"tool": approval.name, "args": event_to_dict(approval)["args"]})]
            if approval.note:
                lines.append(_json({"note": approval.note}))
            lines += printable(approval.preview).splitlines()
            if exchange.caller.may_approve and thread.user == exchange.caller.user:
                route = f"/v1/threads/{thread.name}/approvals/{approval.id}{query}"
                lines.append(f'POST {route} {{"approved": true}}')
            code_block = "".join(f"\n    {line}" for line in lines)
            notices.append(f"This call waits for approval, and has not run:\n{code_block}")
        if reply.interrupts:
            notices.append("The agent waits for an answer from its operator.")
        return "\n\n".join(notices)


class AsciiResponse(JSONResponse):
    """A JSON response in ASCII.

    A model's text may hold half of a surrogate pair, which an escape can spell and UTF-8 cannot.
    """

    def render(self, content: Any) -> bytes:
        return _json(content).encode()


def _attachments(reply: Reply[Any]) -> list[Attachment]:
    """List what the model has made for its answer, such as images."""
    return [part for part in reply.message.parts if isinstance(part, Attachment)]


def _event(data: object) -> str:
    return f"data: {_json(data)}\n\n"
