"""Reads a `RunAgentInput`. Its `state` and `context` are left out, since they would speak as the server."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import Any, Literal

import pydantic

from agentcore import ToolError
from agentcore.runs import IfBusy

from ..._bodies import read_attachment, read_body
from ..._failures import invalid_request
from ..asks import Ask, Json, Verdict, last_user_messages, objects_in


class _ResumeEntry(pydantic.BaseModel, strict=True):
    interrupt_id: str = pydantic.Field(alias="interruptId")
    status: Literal["resolved", "cancelled"]
    payload: Any = None

    @property
    def answer(self) -> Any:
        return self.payload if self.status == "resolved" else Verdict(approved=False)


class _ForwardedProps(pydantic.BaseModel, strict=True):
    if_busy: IfBusy = pydantic.Field(default="queue", alias="ifBusy")
    regenerate: bool = False


class RunAgentInput(pydantic.BaseModel, strict=True):
    """The body of a request."""

    thread_id: str = pydantic.Field(alias="threadId")
    run_id: str = pydantic.Field(alias="runId", max_length=256)
    messages: list[Json] = pydantic.Field(default=[], fail_fast=True)
    tools: list[Json] | None = None
    resume: list[_ResumeEntry] | None = None
    props: _ForwardedProps | None = pydantic.Field(default=None, alias="forwardedProps")

    def ask(self) -> Ask:
        props = self.props or _ForwardedProps()
        messages = last_user_messages(self.messages, _user_parts)
        resume = self.resume or []
        resolves = any(entry.status == "resolved" for entry in resume)
        # A page cancels its interrupts to send a new message, and that message withdraws them by itself.
        is_withdrawn = bool(messages) and not resolves
        return Ask(
            thread=self.thread_id,
            messages=messages,
            answers={} if is_withdrawn else {entry.interrupt_id: entry.answer for entry in resume},
            results={id: _result(message) for id, message in last_tool_messages(self.messages).items()},
            must_answer=resolves,
            regenerates=props.regenerate,
            last_id=messages[-1].id if messages else None,
            tools=self.tools or (),
            if_busy=props.if_busy,
        )


def read_input(data: bytes) -> RunAgentInput:
    return read_body(RunAgentInput, data)


def last_tool_messages(history: Sequence[Json]) -> dict[str, Json]:
    """The tool messages that no reply follows, by their calls' ids. Earlier calls may have had the same."""
    earlier = dropwhile(lambda message: message.get("role") == "user", reversed(history))
    found = takewhile(lambda message: message.get("role") == "tool", earlier)
    return {str(message.get("toolCallId")): message for message in found}


def _user_parts(message: Json) -> list[Json]:
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_user_part(part) for part in objects_in(content)]


def _user_part(part: Json) -> Json:
    metadata = part.get("metadata")
    name = str(metadata.get("filename") or "file") if isinstance(metadata, dict) else "file"
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"source": {"type": "data", "value": str(data), "mimeType": str(media_type)}}:
            return read_attachment(f"data:{media_type};base64,{data}", name, "messages")
        case {"source": {"type": "url", "value": str(url)}}:
            return read_attachment(url, name, "messages")
    raise invalid_request('A part is a text, or a file whose source has the type "data".', "messages")


def _result(message: Json) -> Any:
    if error := message.get("error"):
        return ToolError(str(error))
    content = message.get("content")
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in objects_in(content))
    return content
