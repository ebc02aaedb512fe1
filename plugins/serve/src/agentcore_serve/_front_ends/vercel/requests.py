"""Reads what `DefaultChatTransport` sends."""

from __future__ import annotations

from itertools import takewhile
from typing import Any, Literal

import pydantic

from agentcore import ToolError
from agentcore.runs import IfBusy

from ..._bodies import read_attachment, read_body
from ..._failures import invalid_request
from ..asks import Ask, Json, Verdict, edit_refused, last_user_messages, objects_in


class _Body(pydantic.BaseModel, strict=True):
    id: str
    messages: list[Json] = pydantic.Field(default=[], fail_fast=True)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = pydantic.Field(default=None, alias="messageId")
    # The protocol has no place for these, so a page puts them in the transport's `body`.
    resume: Json = {}
    tools: list[Json] = pydantic.Field(default=[], fail_fast=True)
    if_busy: IfBusy = pydantic.Field(default="queue", alias="ifBusy")


def read_ask(data: bytes) -> Ask:
    body = read_body(_Body, data)
    last = body.messages[-1] if body.messages else {}
    shared: dict[str, Any] = {"thread": body.id, "tools": body.tools, "if_busy": body.if_busy}
    if body.trigger == "regenerate-message":
        messages = last_user_messages(body.messages, _user_parts)
        last_id = str(last["id"]) if "id" in last else None
        return Ask(**shared, messages=messages, regenerates=True, last_id=last_id)
    if last.get("role") == "user" and not body.resume:
        if body.message_id is not None and body.message_id == last.get("id"):
            raise edit_refused()
        return Ask(**shared, messages=last_user_messages(body.messages, _user_parts))
    if last.get("role") != "assistant" and not body.resume:
        raise invalid_request(
            "End with a message of the user's, or with the reply that you answer.", "messages"
        )
    answers, results = _answers_in(last)
    return Ask(**shared, answers=answers | body.resume, results=results, must_answer=True)


def _user_parts(message: Json) -> list[Json]:
    parts = []
    for part in objects_in(message.get("parts")):
        match part:
            case {"type": "text", "text": str(text)}:
                parts.append({"type": "text", "text": text})
            case {"type": "file", "url": str(url)}:
                parts.append(read_attachment(url, str(part.get("filename") or "file"), "messages"))
    return parts


def _answers_in(reply: Json) -> tuple[Json, Json]:
    """The verdicts and the tools' results in a reply's last step. An earlier step may have the same ids."""
    answers: Json = {}
    results: Json = {}
    parts = reversed(list(objects_in(reply.get("parts"))))
    for part in takewhile(lambda part: part.get("type") != "step-start", parts):
        match part:
            case {"state": "approval-responded", "approval": {"id": str(id), "approved": bool(approved)}}:
                answers[id] = Verdict(approved, str(part["approval"].get("reason") or ""))
            case {"state": "output-available", "toolCallId": str(id)} if not part.get("preliminary"):
                results[id] = part.get("output")
            case {"state": "output-error", "toolCallId": str(id)}:
                results[id] = ToolError(str(part.get("errorText") or "The tool failed."))
    return answers, results
