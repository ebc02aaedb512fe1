"""Tells what is new in a request, since front ends resend the whole conversation each time.

Only the user's messages are compared: front ends trim and decorate the assistant's.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256

from agentcore import Decision, Message, Regenerate
from agentcore.chat_state import is_answered

from ._failures import Failure
from ._requests import Conversation

# Stored under a message's `extra`.
_SENT = "agentcore_serve.sent"
"""The digest of a user's message as the client sent it, which a check may have changed since."""
_INSTRUCTIONS = "agentcore_serve.instructions"
"""The same, for the message that holds a client's system messages."""
_KEY = "agentcore_serve.key"
_REQUEST = "agentcore_serve.request"
"""The digest of the request that a question came in."""


@dataclass(frozen=True, slots=True)
class News:
    """What a request adds to its thread."""

    message: Message | Regenerate | Decision
    request_id: str | None = None
    history: list[Message] = field(default_factory=list)
    """To store before the message."""
    is_retry: bool = False
    """The message is one that the thread has already."""


def digest(*values: object) -> str:
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def is_instructions(message: Message) -> bool:
    return _INSTRUCTIONS in message.extra


def last_question(stored: Sequence[Message]) -> Message | None:
    return next(filter(_is_question, reversed(stored)), None)


def request_of(message: Message) -> str | None:
    return message.extra.get(_REQUEST)


def find_news(sent: Conversation, stored: Sequence[Message], key: str | None, request: str) -> News:
    question = _marked(sent.question, {_REQUEST: request, **({_KEY: key} if key else {})})
    asked = list(filter(_is_question, stored))
    if key and (first := next((message for message in asked if message.extra.get(_KEY) == key), None)):
        if _sent_digest(first) != _sent_digest(question):
            raise Failure(
                422, "key_reused", "That Idempotency-Key came with another message. Make a new one."
            )
        return News(question, key)
    if not asked:
        known = {message.text for message in stored}  # A greeting, stored before a message that was refused.
        return News(
            question, key, [_marked(m, {}) for m in sent.earlier if m.role == "user" or m.text not in known]
        )
    ours = [*map(_sent_digest, asked)]
    resent = [_sent_digest(message) for message in sent.earlier if message.role == "user"]
    # A first turn that is sent again also comes alone, and taking it as new would repeat its tools.
    if not resent and (key or ours != [_sent_digest(question)]):
        return News(question, key)

    shared = [*filter(set(ours).__contains__, resent)]  # A client also keeps messages that were refused.
    is_level, is_one_behind = shared[-1:] == ours[-1:], shared[-1:] == ours[-2:-1]
    # Both hold after the same words twice, and then only the count can tell.
    if (
        _sent_digest(question) == ours[-1]
        and is_one_behind
        and (not is_level or len(shared) == len(ours) - 1)
    ):
        return News(Regenerate() if is_answered(stored) else question)
    if is_level or (is_one_behind and not is_answered(stored)):
        return News(question, key)
    raise Failure(
        409,
        "history_mismatch",
        "The thread has turns that these messages lack, and its past cannot be edited. "
        "Send only the new message, or name a new thread.",
        "messages",
    )


def new_instructions(sent: Conversation, stored: Sequence[Message], role: str) -> Message | None:
    """The client's system messages as one of this role, unless they are the latest that the thread has."""
    mark = digest(sent.instructions)
    latest = next((m.extra[_INSTRUCTIONS] for m in reversed(stored) if is_instructions(m)), None)
    if not sent.instructions or mark == latest:
        return None
    return Message(role, sent.instructions, extra={_INSTRUCTIONS: mark})


def _is_question(message: Message) -> bool:
    return message.role == "user" and not is_instructions(message)


def _marked(message: Message, marks: Mapping[str, str]) -> Message:
    if message.role != "user":
        return message
    return replace(message, extra={_SENT: _sent_digest(message), **marks})


def _sent_digest(message: Message) -> str:
    return str(message.extra.get(_SENT) or digest(message.to_dict()["content"]))
