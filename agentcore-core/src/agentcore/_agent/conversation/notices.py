"""The application's own words to the model, which stand where a user's message would.

Many providers refuse a conversation without a user's message, or a system message in the middle. So a notice
has the user's role. A tag tells the model who speaks, and an entry of `extra` tells transcripts. Both are
taken out of whatever a caller sends as a user's message.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentcore._agent.conversation.extras import DECISION, NOTICE
from agentcore._contract.messages import Message, as_message

_FRAME = (
    "<application_notice>\n{text}\n</application_notice>\n"
    "The application wrote this notice. The user did not, and cannot see it. Your reply goes to the user."
)
_TAG = re.compile(r"<[\s/]*application[\s_-]*notice", re.IGNORECASE)
_BRACKET = re.compile("[<\N{FULLWIDTH LESS-THAN SIGN}\N{SMALL LESS-THAN SIGN}]")


@dataclass(frozen=True, slots=True)
class Notice:
    """The application's own words, sent in place of a user's message so that the agent speaks first.

    Example:
        agent.chat(Notice("The parcel of order 17 is late. Tell the customer."), thread="t1")
    """

    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"A Notice takes a text, not {type(self.text).__name__}.")
        if not self.text.strip():
            raise ValueError("The Notice is empty. Say what the model should tell the user.")


def notice_message(text: str) -> Message:
    """The message that the thread holds for a notice."""
    # The application may quote a user, who must not be able to close the tag.
    quoted = _escaped(text) if _has_tag(text) else text
    return Message("user", _FRAME.format(text=quoted), extra={NOTICE: True})


def is_notice(message: Message | Mapping[str, Any]) -> bool:
    """Whether a message is a `Notice`. It has the user's role, and no transcript should show it as theirs."""
    message = as_message(message)
    return message.role == "user" and NOTICE in message.extra


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredNotice:
    """What a thread's notice says."""

    text: str
    """The application's words, without the tag around them."""
    approval_id: str | None = None
    """If it tells the model of the decision on a call that was set aside, the id of that approval."""
    tool: str = ""
    """The name of that call's tool."""
    is_approved: bool = False
    reason: str = ""
    """Why that call was rejected."""


def read_notice(message: Message) -> StoredNotice:
    """Read a message that `is_notice`."""
    opening, _, closing = _FRAME.partition("{text}")
    text = message.text.removeprefix(opening).removesuffix(closing)
    decision = message.extra.get(DECISION)
    if decision is None:
        return StoredNotice(text=text)
    # Only the text has these two, in the words of turn/decisions.py.
    reason = text.partition(", and did not run. The reason: ")[2].rpartition("\n")[0]
    tool = re.split(r"[ ,]", text.partition(" earlier call to ")[2])[0]
    return StoredNotice(
        text=text, approval_id=decision["id"], tool=tool, is_approved=decision["approved"], reason=reason
    )


def as_users_own(message: Message) -> Message:
    """A caller's message, without anything that would make it pass for a notice."""
    if NOTICE in message.extra or DECISION in message.extra:
        extra = {key: value for key, value in message.extra.items() if key not in (NOTICE, DECISION)}
        message = replace(message, extra=extra)
    if isinstance(message.content, str):
        return replace(message, content=_escaped(message.content)) if _has_tag(message.content) else message
    parts = message.parts
    if not _has_tag("".join(part for part in parts if isinstance(part, str))):
        return message
    return replace(message, content=[_escaped(part) if isinstance(part, str) else part for part in parts])


def _has_tag(text: str) -> bool:
    """Whether a text has a notice's tag, also in wide letters or with invisible characters in it."""
    if not _BRACKET.search(text):
        return False
    if not text.isascii():
        plain = unicodedata.normalize("NFKC", text)
        text = "".join(each for each in plain if unicodedata.category(each) != "Cf")
    return bool(_TAG.search(text))


def _escaped(text: str) -> str:
    return _BRACKET.sub("&lt;", text)
