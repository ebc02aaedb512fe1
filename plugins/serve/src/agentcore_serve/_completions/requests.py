"""Reads a client's JSON. Nothing of it reaches the agent but roles, text and inline attachments."""

from __future__ import annotations

import re
from base64 import b64decode
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import pydantic

from agentcore import Attachment, Message

from .._failures import Failure

_MAX_MESSAGES = 2000
_MAX_JSON_ITEMS = 100_000
"""Of the keys and values in a body, at any depth. Parsed, each takes many times the memory of its text."""
_MAX_IGNORED = 32
# One key or value and the punctuation after it, in JSON without escaped quotes. It matches at any position,
# so that a search never backtracks.
_JSON_ITEM = re.compile(rb'(?:"[^"]*"?|[\[{]|[^"\[{][^"\[{,]*)[\s\]},:]*')
_FIELD_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_DATA_URL = re.compile(r"data:[\w.+-]{1,60}/[\w.+-]{1,100}(?:;[\w-]+=[\w.-]+){0,3};base64,", re.ASCII)
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}

# The fields that would change the meaning of the reply, each with its harmless values. Any other is refused.
# A client's tools are not among them: unless it forces a call, an answer in text is one that it must expect.
_REFUSED: dict[str, tuple[Any, ...]] = {
    "tool_choice": ("auto",),
    "function_call": ("auto",),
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


class _Body(pydantic.BaseModel, strict=True):
    """The fields of every request that gets a reply."""

    stream: bool | None = None
    stream_options: dict[str, Any] | None = None

    @property
    def wants_usage(self) -> bool:
        return bool((self.stream_options or {}).get("include_usage"))


class ChatBody(_Body, extra="allow"):
    """The body of a Chat Completions request."""

    messages: list[dict[str, Any]] = pydantic.Field(min_length=1, max_length=_MAX_MESSAGES, fail_fast=True)
    model: str | None = None
    thread: str | None = None


class DecisionBody(_Body, extra="forbid"):
    """The body of a request that approves or rejects a call.

    It takes no edited arguments, since those would get round the agent's middleware.
    """

    approved: bool
    reason: str = ""


_BodyT = TypeVar("_BodyT", bound=_Body)


@dataclass(frozen=True, slots=True)
class SentMessages:
    """A request's messages."""

    instructions: str
    """The text of its system messages."""
    earlier: list[Message]
    """The user's and the assistant's messages before the last."""
    question: Message
    """The last message, which is the user's."""


def read_body(kind: type[_BodyT], data: bytes) -> _BodyT:
    """Parse a request's JSON. Raises a Failure that names the first invalid field."""
    if _has_too_many_items(data):
        message = (
            f"The body has more than {_MAX_JSON_ITEMS:,} JSON keys and values. "
            f"Send at most {_MAX_MESSAGES:,} messages, with fewer parts and fields."
        )
        raise Failure(400, "invalid_request", message)
    try:
        return kind.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:100] or None
        raise Failure(400, "invalid_request", f"{place or 'The body'}: {problem['msg']}.", place) from None


def _has_too_many_items(data: bytes) -> bool:
    """Count a body's keys and values as far as the limit, without building any."""
    if len(data) <= _MAX_JSON_ITEMS:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    return any(islice(_JSON_ITEM.finditer(unescaped), _MAX_JSON_ITEMS, None))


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
    return names if body.model in (None, model) else ["model", *names]


def read_conversation(body: ChatBody) -> SentMessages:
    """Split a request's messages into its instructions, its history and its question."""
    messages = [_message(given, f"messages.{at}") for at, given in enumerate(body.messages)]
    dialogue = [message for message in messages if message.role != "system"]
    if not dialogue or dialogue[-1].role != "user" or not dialogue[-1].content:
        raise Failure(
            400, "invalid_request", "End with a message of the user's that is not empty.", "messages"
        )
    instructions = "\n\n".join(m.text for m in messages if m.role == "system" and m.text.strip())
    *earlier, question = dialogue
    return SentMessages(instructions, [message for message in earlier if message.content], question)


def _message(given: dict[str, Any], place: str) -> Message:
    """Read one message. `place` is its path in the body, which errors name."""
    role = _ROLES.get(str(given.get("role")))
    content = given.get("content")
    if role is None or given.get("tool_calls") or given.get("function_call"):
        message = "Send only system, user and assistant messages, without tool calls: the agent runs its own."
        raise Failure(400, "unsupported_parameter", message, place)
    if content is None or isinstance(content, str):
        return Message(role, content or "")
    if not isinstance(content, list):
        raise Failure(400, "invalid_request", "A message's content is a text or a list of parts.", place)
    parts = [_part(part, role, f"{place}.content.{at}") for at, part in enumerate(content)]
    if all(part["type"] == "text" for part in parts):
        return Message(role, "\n".join(part["text"] for part in parts))
    return Message(role, parts)


def _part(part: object, role: str, place: str) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)} if role == "user":
            return _attachment(url, None, place)
        case {"type": "file", "file": {"file_data": str(url), **rest}} if role == "user":
            return _attachment(url, str(rest.get("filename") or "file"), place)
    message = "A part is text or, from the user, an image_url or a file with its file_data."
    raise Failure(400, "unsupported_parameter", message, place)


def _attachment(url: str, name: str | None, place: str) -> dict[str, Any]:
    """Read an attachment from a data URL.

    A link is refused: it would be fetched from inside the server's network, or with its provider account.
    """
    try:
        head = _DATA_URL.match(url)
        if head and b64decode(url[head.end() :], validate=True):
            return Attachment.from_url(url, name=name).to_dict()
    except ValueError:
        pass
    message = "Send an image or a file itself, as data:TYPE;base64,DATA. Links are not fetched."
    raise Failure(400, "unsupported_parameter", message, place)
