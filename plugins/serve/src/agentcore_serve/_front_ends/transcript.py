"""What a page may see of a thread: messages by turn, tools' results, and open questions."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agentcore import Approval, Attachment, ClientCall, Message, Source, ToolCall, as_message
from agentcore.chat_state import is_notice, is_set_aside, request_id_of, split_interrupts
from agentcore.types import Interrupt, UnknownEffect

from .._caller import Caller
from .._values import plain

SERVERS_ID = "stored:"
"""Starts the shown id of a user's message that no page has sent. If a page sends it back, it is not new."""
FIRST_TURN = f"{SERVERS_ID}start"
"""The id of the turn with which a graph has spoken before any user."""

WAITING = {"status": "waiting-for-review"}
"""The output of a call that someone else must approve."""
_REVIEWED = {"status": "reviewed"}
_FROM_PAGE = "page:"
"""Starts the `request_id` of a page's message."""


@dataclass(frozen=True, slots=True)
class Result:
    """What a page is shown of a tool's message."""

    id: str
    call_id: str
    text: str
    is_error: bool = False

    @classmethod
    def of(cls, message: Message, *, is_reviewed: bool = False) -> Result:
        id = str(message.id)
        call_id = str(message.tool_call_id)
        if is_set_aside(message):
            return cls(id, call_id, json.dumps(_REVIEWED if is_reviewed else WAITING))
        return cls(id, call_id, message.text, is_error=message.status == "error")

    @classmethod
    def waiting(cls, approval: Approval) -> Result:
        """Stand in for the result of a call that has paused its run for a reviewer."""
        return cls(f"waiting-{approval.id}", approval.call.id, json.dumps(WAITING))

    @property
    def output(self) -> Any:
        """The text, or the object or array that it spells."""
        if self.text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return plain(json.loads(self.text))
        return self.text


@dataclass(frozen=True, slots=True)
class Turn:
    """A user's message or a notice, and all that followed it."""

    id: str
    """The id under which its first message is shown."""
    question: Message | None
    """None if the agent spoke first."""
    replies: list[Message | Result] = field(default_factory=list)

    @property
    def reply_id(self) -> str:
        return reply_id(self.id)

    @property
    def calls(self) -> list[ToolCall]:
        return [call for each in self.replies if isinstance(each, Message) for call in each.tool_calls]


@dataclass(frozen=True, slots=True)
class Questions:
    """What a thread is paused for, sorted by who can answer."""

    approvals: Sequence[Approval] = ()
    """Those that the caller may give."""
    reviews: Sequence[Approval] = ()
    """Those that someone else must give."""
    client_calls: Mapping[str, ToolCall] = field(default_factory=dict)
    """By the id of its interrupt."""
    others: Sequence[Interrupt] = ()
    has_unknown_effect: bool = False

    @classmethod
    def among(cls, interrupts: Sequence[Interrupt], caller: Caller) -> Questions:
        approvals, rest = split_interrupts(interrupts, "")
        return cls(
            approvals=approvals if caller.may_approve else (),
            reviews=() if caller.may_approve else approvals,
            client_calls={each.id: each.value.call for each in rest if isinstance(each.value, ClientCall)},
            others=[each for each in rest if not isinstance(each.value, (ClientCall, UnknownEffect))],
            has_unknown_effect=any(isinstance(each.value, UnknownEffect) for each in rest),
        )

    @property
    def calls(self) -> list[ToolCall]:
        """The calls that they are about. One of an inner agent is in none of the thread's messages."""
        return [*(each.call for each in (*self.approvals, *self.reviews)), *self.client_calls.values()]


def request_id(client_id: str) -> str:
    """The `request_id` of a page's message, which the message's stored id then contains."""
    return f"{_FROM_PAGE}{client_id}"


def reply_id(turn_id: str) -> str:
    """The id of all of a turn's replies, for a protocol that shows them as one message."""
    return f"{turn_id}:reply"


def shown_id(question: Message) -> str:
    """The id by which a page knows a message with the user's role."""
    sent_as = request_id_of(question) or ""
    return (
        sent_as.removeprefix(_FROM_PAGE) if sent_as.startswith(_FROM_PAGE) else f"{SERVERS_ID}{question.id}"
    )


def identified(messages: Iterable[Any], start: int = 0) -> list[Message]:
    """A state's messages from the index `start` on. One without an id is named after its place."""
    numbered = enumerate(map(as_message, messages), start)
    return [message if message.id else message.with_id(f"message-{index}") for index, message in numbered]


def turns_of(messages: Sequence[Message], waiting: Sequence[Approval]) -> list[Turn]:
    """Sort a thread's messages into turns. `waiting` are the approvals that it still has set aside."""
    turns: list[Turn] = []
    calls: dict[str | None, ToolCall] = {}
    for message in messages:
        if message.role == "system":
            continue
        if message.role == "user":
            turns.append(Turn(shown_id(message), None if is_notice(message) else message))
            calls = {}
            continue
        if not turns:
            turns.append(Turn(FIRST_TURN, None))
        if message.role == "assistant":
            calls = {call.id: call for call in message.tool_calls}
            turns[-1].replies.append(message)
        elif call := calls.get(message.tool_call_id):
            is_reviewed = not any(_is_about(approval, call) for approval in waiting)
            turns[-1].replies.append(Result.of(message, is_reviewed=is_reviewed))
    return turns


def files_of(message: Message) -> list[Attachment]:
    return [part for part in message.parts if isinstance(part, Attachment)]


def sources_of(message: Message) -> list[Source]:
    """The sources that a page can safely link to."""
    return [source for source in message.sources if source.url.lower().startswith(("https://", "http://"))]


def _is_about(approval: Approval, call: ToolCall) -> bool:
    """Whether an approval is for this call, or for an equal one: a thread sets that aside only once."""
    if approval.outer_call:
        return approval.outer_call.id == call.id
    return approval.name == call.name and (approval.call.id == call.id or approval.args == call.args)
