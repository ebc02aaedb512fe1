"""Tells what is new in a request, since front ends resend the whole conversation each time.

Only the user's messages are compared: front ends trim and decorate the assistant's.

Earlier messages start an empty thread. If they end where the thread ends, the last message is new. If they
end one turn before, with that turn's question, its answer is regenerated or finished. Anything else is a
mismatch. A message that comes alone is new, unless it repeats the thread's only question.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from agentcore import Message, Regenerate
from agentcore.chat_state import is_answered, is_notice
from agentcore.runs import IfBusy

from .._failures import Failure
from .requests import SentMessages

# Stored under a message's `extra`.
_SENT = "agentcore_serve.sent"
"""The digest of a user's message as the client sent it, which a check may have changed since."""
_INSTRUCTIONS = "agentcore_serve.instructions"
"""The same, for the message that holds a client's system messages."""
_KEY = "agentcore_serve.key"
"""The digest of the Idempotency-Key that a question came with."""
_REQUEST = "agentcore_serve.request"
"""The digest of the request that a question came in."""


@dataclass(frozen=True, slots=True)
class NewInput:
    """What a request adds to its thread."""

    message: Message | Regenerate
    request_id: str | None = None
    history: list[Message] = field(default_factory=list)
    """The messages to store before it."""
    if_busy: IfBusy | None = None
    """What must become of it on a busy thread, whatever the client has chosen."""

    @property
    def labels(self) -> dict[str, Any]:
        """What tells a new question when it is resent. Its run keeps these, for while it is queued."""
        if isinstance(self.message, Regenerate) or self.message.id:
            return {}
        return dict(self.message.extra)


def digest(*values: object) -> str:
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def is_instructions(message: Message) -> bool:
    """Whether a stored message holds a client's system messages."""
    return _INSTRUCTIONS in message.extra


def last_question(stored: Sequence[Message]) -> Message | None:
    return next(filter(_is_question, reversed(stored)), None)


def turn_of(question: Message, stored: Sequence[Message]) -> Sequence[Message]:
    """Return the messages of the turn that a stored question began, itself among them."""
    start = next(at for at in reversed(range(len(stored))) if stored[at] is question)
    later_turns = (at for at in range(start + 1, len(stored)) if stored[at].role == "user")
    return stored[start : next(later_turns, None)]


def request_of(message: Message) -> str | None:
    """Return the digest of the request that a stored question came in."""
    return message.extra.get(_REQUEST)


def plainly_follows(sent: SentMessages, latest: Sequence[Message]) -> bool:
    """Whether a thread's latest messages are enough to tell that the request's question comes next.

    Otherwise the request may repeat the last turn or have left the thread, and only all of it can tell.
    """
    asked = list(filter(_is_question, latest))
    if not asked:
        return False
    last_digest = _sent_digest(asked[-1])
    resent = [message for message in sent.earlier if message.role == "user"]
    if resent and _sent_digest(resent[-1]) != last_digest:
        return False
    return _sent_digest(sent.question) != last_digest or len(resent) < len(asked) - 1


def find_new_input(sent: SentMessages, stored: Sequence[Message], key: str | None, request: str) -> NewInput:
    """Compare a request's messages with its thread's, and return what the request adds.

    `stored` may lack the thread's older messages, if none of those has the key and `plainly_follows` holds.
    Raises a Failure if the key came with another message before, or if the client's history has left
    the thread's.
    """
    labels = {_REQUEST: request, _KEY: key} if key else {_REQUEST: request}
    question = _labelled(sent.question, labels)
    question_digest = _sent_digest(question)
    asked = list(filter(_is_question, stored))
    first_with_key = next((message for message in asked if key and message.extra.get(_KEY) == key), None)
    if first_with_key is not None:
        if _sent_digest(first_with_key) != question_digest:
            raise Failure(
                422, "key_reused", "That Idempotency-Key came with another message. Make a new one."
            )
        return NewInput(question, key)
    if plainly_follows(sent, asked):
        return NewInput(question, key)
    if not asked:
        known = {message.text for message in stored}  # A greeting, stored before a message that was refused.
        missing = [message for message in sent.earlier if message.role == "user" or message.text not in known]
        return NewInput(question, key, [_labelled(message, {}) for message in missing])

    ours = [_sent_digest(message) for message in asked]
    resent = [_sent_digest(message) for message in sent.earlier if message.role == "user"]
    # A first turn that is sent again also comes alone, and taking it as new would repeat its tools.
    if not resent and (key or ours != [question_digest]):
        return NewInput(question, key)

    in_thread = set(ours)
    shared = [each for each in resent if each in in_thread]  # A client also keeps messages that were refused.
    is_level = shared[-1:] == ours[-1:]
    is_one_behind = shared[-1:] == ours[-2:-1]
    # Both hold after the same words twice, and then only the count can tell.
    lacks_last_question = is_one_behind and (not is_level or len(shared) == len(ours) - 1)
    if lacks_last_question and question_digest == ours[-1]:
        # Behind another run it would be about another turn, or would ask the question a second time.
        return NewInput(Regenerate() if is_answered(stored) else question, if_busy="reject")
    if is_level or (is_one_behind and not is_answered(stored)):
        return NewInput(question, key)
    raise Failure(
        409,
        "history_mismatch",
        "The thread has turns that these messages lack, and its past cannot be edited. "
        "Send only the new message, or name a new thread.",
        "messages",
    )


def new_instructions(sent: SentMessages, stored: Sequence[Message], role: str) -> Message | None:
    """Return the client's system messages as one message, unless they are the latest in `stored` already."""
    if not sent.instructions:
        return None
    sent_digest = digest(sent.instructions)
    latest = next((m.extra[_INSTRUCTIONS] for m in reversed(stored) if is_instructions(m)), None)
    if sent_digest == latest:
        return None
    return Message(role, sent.instructions, extra={_INSTRUCTIONS: sent_digest})


def _is_question(message: Message) -> bool:
    return message.role == "user" and not (is_instructions(message) or is_notice(message))


def _labelled(message: Message, labels: Mapping[str, str]) -> Message:
    """Add its digest and these labels to a user's message, so that it is recognised when it is resent."""
    if message.role != "user":
        return message
    return replace(message, extra={_SENT: _sent_digest(message), **labels})


def _sent_digest(message: Message) -> str:
    return str(message.extra.get(_SENT) or digest(message.to_dict()["content"]))
