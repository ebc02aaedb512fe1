"""Reads a client's JSON. Nothing of it reaches the agent but roles, text and inline attachments."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import pydantic

from agentcore import Message

from .._bodies import read_attachment
from .._failures import Failure, invalid_request

_MAX_MESSAGES = 2000
_MAX_IGNORED = 32
_FIELD_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_TOOL_ROLES = ("tool", "function")

# The fields that would change the meaning of the reply, each with its harmless values. Any other is refused.
# A client's tools are not among them: unless it forces a call, an answer in text is one that it must expect.
_REFUSED: dict[str, tuple[Any, ...]] = {
    "tool_choice": ("auto", "none"),
    "function_call": ("auto", "none"),
    "response_format": ({"type": "text"},),
    "n": (1,),
    "stop": ("",),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "modalities": (["text"],),
    "audio": (),
    "web_search_options": (),
}


class ReplyBody(pydantic.BaseModel, strict=True):
    """The fields of every request that gets a reply."""

    stream: bool | None = None
    stream_options: dict[str, Any] | None = None

    @property
    def wants_usage(self) -> bool:
        return bool((self.stream_options or {}).get("include_usage"))


class ChatBody(ReplyBody, extra="allow"):
    """The body of a Chat Completions request."""

    messages: list[dict[str, Any]] = pydantic.Field(min_length=1, max_length=_MAX_MESSAGES, fail_fast=True)
    model: str | None = None
    thread: str | None = None
    if_busy: str | None = None


@dataclass(frozen=True, slots=True)
class SentMessages:
    """A request's messages."""

    instructions: str
    """The text of its system messages."""
    earlier: list[Message]
    """The user's and the assistant's messages before the last."""
    question: Message
    """The last message, which is the user's."""


def ignored_fields(body: ChatBody, model: str) -> list[str]:
    """List the fields that have no effect, such as those for sampling.

    Raises a Failure for a field that cannot be ignored without changing the meaning of the reply.
    """
    given = {name: value for name, value in (body.model_extra or {}).items() if value not in (None, [])}
    for name, harmless in _REFUSED.items():
        if name in given and given.pop(name) not in harmless:
            message = (
                f"This agent has its own tools, model and output, and cannot honour {name}. Leave it out."
            )
            raise Failure(400, "unsupported_parameter", message, name)
    names = [name for name in given if _FIELD_NAME.fullmatch(name)][:_MAX_IGNORED]  # They go into a header.
    if any(map(_has_tool_use, body.messages)):
        names.append("tool_messages")
    return names if body.model in (None, model) else ["model", *names]


def read_conversation(body: ChatBody) -> SentMessages:
    """Split a request's messages into its instructions, its history and its question.

    Tool calls and their results are left out, since a client could make them up.
    """
    messages = [_message(given, f"messages.{at}") for at, given in enumerate(body.messages)]
    dialogue = [message for message in messages if message.role != "system"]
    if not dialogue or dialogue[-1].role != "user" or not dialogue[-1].content:
        raise invalid_request("End with a message of the user's that is not empty.", "messages")
    instructions = "\n\n".join(m.text for m in messages if m.role == "system" and m.text.strip())
    *earlier, question = dialogue
    return SentMessages(instructions, [message for message in earlier if message.content], question)


def _has_tool_use(given: dict[str, Any]) -> bool:
    return bool(given.get("role") in _TOOL_ROLES or given.get("tool_calls") or given.get("function_call"))


def _message(given: dict[str, Any], place: str) -> Message:
    """Read one message. `place` is its path in the body, which errors name."""
    if given.get("role") in _TOOL_ROLES:
        return Message("assistant", "")  # An empty message is dropped, but still cannot come last.
    role = _ROLES.get(str(given.get("role")))
    content = given.get("content")
    if role is None:
        message = "A message's role is system, developer, user or assistant."
        raise Failure(400, "unsupported_parameter", message, place)
    if content is None or isinstance(content, str):
        return Message(role, content or "")
    if not isinstance(content, list):
        raise invalid_request("A message's content is a text or a list of parts.", place)
    parts = [_part(part, role, f"{place}.content.{at}") for at, part in enumerate(content)]
    if all(part["type"] == "text" for part in parts):
        return Message(role, "\n".join(part["text"] for part in parts))
    return Message(role, parts)


def _part(part: object, role: str, place: str) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)} if role == "user":
            return read_attachment(url, None, place)
        case {"type": "file", "file": {"file_data": str(url), **rest}} if role == "user":
            return read_attachment(url, str(rest.get("filename") or "file"), place)
    message = "A part is text or, from the user, an image_url or a file with its file_data."
    raise Failure(400, "unsupported_parameter", message, place)
