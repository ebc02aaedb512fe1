"""Keeps a caller's `request_id` in the id of its message, where a retry finds it again."""

from __future__ import annotations

from collections.abc import Sequence

from agentcore._contract.messages import Message
from agentcore._runtime.tasks.ids import BLANK

REQUEST_PREFIX = "request:"
"""Starts the id of a message that came with a `request_id`."""


def request_message_id(request_id: str) -> str:
    """The id to send a message with, so that it keeps a `request_id`. The thread gives it its own suffix."""
    return f"{REQUEST_PREFIX}{request_id}~{BLANK}"


def request_id_of(message: Message) -> str | None:
    """The `request_id` that a message was sent with, if any."""
    if not (isinstance(message.id, str) and message.id.startswith(REQUEST_PREFIX)):
        return None
    rest = message.id.removeprefix(REQUEST_PREFIX)
    stem, tilde, suffix = rest.rpartition("~")
    return stem if tilde and len(suffix) == len(BLANK) else rest  # Version 1 of the journal has no suffixes.


def is_stored_as(sent_id: str, stored_id: object) -> bool:
    """Whether a message that is sent with the first id is the one that a thread has under the second."""
    if not (isinstance(sent_id, str) and isinstance(stored_id, str) and sent_id.endswith(f"~{BLANK}")):
        return stored_id == sent_id
    stem = sent_id.removesuffix(BLANK)
    # Version 1 of the journal has no suffixes.
    return stored_id[: -len(BLANK)] == stem or f"{stored_id}~" == stem


def is_among(sent_id: str, stored_ids: Sequence[str]) -> bool:
    """Whether `is_stored_as` holds for any of the ids.

    A long chat has thousands, so one search of their joined text comes first.
    """
    stem = str(sent_id).removesuffix(f"~{BLANK}")
    return stem in "\0".join(stored_ids) and any(is_stored_as(sent_id, each) for each in stored_ids)
