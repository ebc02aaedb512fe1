"""What a client asks for, in any protocol. Nothing else of its request is used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any, TypeAlias

from agentcore.runs import IfBusy

from .._failures import Failure, invalid_request

Json: TypeAlias = dict[str, Any]

_MAX_ID_LENGTH = 128
_MAX_NEW_MESSAGES = 20


@dataclass(frozen=True, slots=True)
class UserMessage:
    """A message of the user's, under the id that their client gave it."""

    id: str
    parts: Sequence[Json]


@dataclass(frozen=True, slots=True)
class Verdict:
    """A user's answer to an approval."""

    approved: bool
    reason: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Ask:
    """A client's request. Its answers and results count only if the stored thread waits for them."""

    thread: str
    messages: Sequence[UserMessage] = ()
    """The user's messages that end the client's history. The thread may have some or all of them."""
    answers: Mapping[str, Any] = field(default_factory=dict)
    """By the id of an interrupt or an approval: a `Verdict`, or the client's JSON."""
    results: Mapping[str, Any] = field(default_factory=dict)
    """By the id of a call: the client's JSON, or a `ToolError`."""
    must_answer: bool = False
    """Whether it is an error if nothing waits for these answers and results."""
    regenerates: bool = False
    last_id: str | None = None
    """For a regeneration, the message that the new answer is to follow, if the client says."""
    tools: Sequence[Json] = ()
    if_busy: IfBusy = "queue"


def edit_refused() -> Failure:
    message = "A message that was sent cannot be changed, since its turn may have acted. Send a new one."
    return Failure(409, "cannot_edit", message, "messages")


def last_user_messages(
    history: Sequence[Json], read_parts: Callable[[Json], list[Json]]
) -> list[UserMessage]:
    """Read the user's messages at the end of a client's history."""
    trailing = takewhile(lambda message: message.get("role") == "user", reversed(history))
    found: list[UserMessage] = []
    for given in islice(trailing, _MAX_NEW_MESSAGES):
        try:
            found.append(_user_message(given.get("id"), read_parts(given)))
        except Failure:
            if not found:  # A page keeps a message that was refused, and that must not fail the next one.
                raise
    return found[::-1]


def objects_in(value: object) -> Iterable[Json]:
    """The objects in what should be a JSON array of them."""
    return (each for each in value if isinstance(each, dict)) if isinstance(value, list) else ()


def _user_message(id: object, parts: list[Json]) -> UserMessage:
    if not (isinstance(id, str) and id.isprintable() and 0 < len(id) <= _MAX_ID_LENGTH):
        raise invalid_request(
            f"A message needs an id of its own, of 1 to {_MAX_ID_LENGTH} characters.", "messages"
        )
    parts = [part for part in parts if part.get("text") != ""]
    if not parts:
        raise invalid_request("The user's message is empty. Send a text or a file.", "messages")
    return UserMessage(id, parts)
