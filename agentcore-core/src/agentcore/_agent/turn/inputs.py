"""What a caller may send an agent, and how that becomes the user's message and a history."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from agentcore._agent.config.prompts import Variables
from agentcore._agent.conversation.extras import PROTECTED, with_extra
from agentcore._agent.conversation.history import history_from_caller
from agentcore._agent.conversation.notices import Notice, as_users_own, notice_message
from agentcore._agent.conversation.request_ids import request_message_id
from agentcore._agent.tool_step.approvals import Decision
from agentcore._agent.tool_step.client_tools import name_taken_error, tools_declared
from agentcore._agent.turn.events import Sink
from agentcore._agent.turn.state import Turn
from agentcore._contract.attachments import Attachment
from agentcore._contract.messages import Message, as_message
from agentcore._contract.text_files import with_files_as_text
from agentcore._contract.tools import Tool
from agentcore._journal.log.labels import is_storable_label
from agentcore._journal.log.records import Scalar
from agentcore.graph._typing import ContextT, GenericOptions
from agentcore.types import Command


@dataclass(frozen=True, slots=True)
class Regenerate:
    """A request, sent in place of a message, to redo the last answer or continue a turn that failed."""


@dataclass(frozen=True, slots=True)
class Continue:
    """A request to finish the turn of a run that was cut short. It is a Runner's, after a crash."""


Input: TypeAlias = str | Message | Notice | Decision | Command[Any] | Regenerate


class TurnOptions(GenericOptions[ContextT], total=False):
    """The keywords of whatever begins or continues a turn."""

    thread: str | None
    """A thread remembers its messages and its variables. A call without one stands alone."""
    user: str | None
    """Whose thread it is. A thread keeps its first user, and refuses a call that names another."""
    context: ContextT | None
    """For this call's tools, middleware and functions of the context. It is neither stored nor shown."""
    sinks: Sequence[Sink]
    """Each gets every event, and is awaited. If one raises, the turn stops with that error."""
    may_approve: bool
    """Whether the caller can decide on calls. If not, one that needs approval is set aside for a reviewer,
    and the turn goes on. It is True by default, except in the turn of a decision on such a call."""
    client_tools: Sequence[Mapping[str, Any]] | None
    """The tools that the client runs itself, each with a "name", a "description" and "parameters".
    There may be 64, of 100,000 characters together and 32 levels deep, with no `$ref` to another document."""


class ChatOptions(TurnOptions[ContextT], total=False):
    """The keywords of `chat` and `stream`. Those below go only with a message."""

    variables: Variables | None
    metadata: Mapping[str, Scalar] | None
    """Labels to store with the thread, and to find it by."""
    attachments: Iterable[Attachment | os.PathLike[str]]
    history: Iterable[Any]
    """The conversation so far, for a call without a thread."""
    request_id: str | None
    """A message that is sent again under this id gets the reply of the first."""
    protect: bool
    """Whether the message stays word for word when a context window drops its neighbours."""


CHAT_OPTIONS = ChatOptions.__annotations__
MESSAGE_OPTIONS = [name for name in CHAT_OPTIONS if name not in TurnOptions.__annotations__]


def user_message_from(given: str | Message | Notice, options: ChatOptions) -> Message:
    """The user's message, with the attachments, protection and request id that the options give it."""
    user_message = notice_message(given.text) if isinstance(given, Notice) else as_message(given)
    if user_message.role != "user":
        raise ValueError(
            f"An agent is sent the user's messages, and this one's role is {user_message.role!r}."
        )
    if attachments := [_as_attachment(each) for each in options.get("attachments", ())]:
        text = [{"type": "text", "text": user_message.text}] if user_message.text else []
        parts = text if isinstance(user_message.content, str) else user_message.content
        user_message = replace(user_message, content=[*parts, *attachments])
    user_message = with_files_as_text(user_message)  # Now, so that the input checks read them.
    if not isinstance(given, Notice):
        user_message = as_users_own(user_message)
    if options.get("protect"):
        user_message = with_extra(user_message, {PROTECTED: True})
    request_id = options.get("request_id")
    if request_id is not None:
        user_message = user_message.with_id(request_message_id(request_id))
    return user_message


def history_from(options: ChatOptions) -> list[Message]:
    """The `history` option of a call without a thread, checked."""
    if options.get("request_id") is not None:
        raise ValueError("A request_id needs a thread, which is what remembers the reply.")
    return history_from_caller(options["history"]) if "history" in options else []


def user_from(options: TurnOptions) -> str | None:
    """The `user` option, checked."""
    user = options.get("user")
    if user is not None and not (isinstance(user, str) and user):
        raise TypeError(f"user= takes a text that is not empty, such as str(account.id), not {user!r}.")
    return user


def may_approve_from(options: TurnOptions, *, default: bool) -> bool:
    """The `may_approve` option, checked."""
    may_approve = options.get("may_approve")
    if not isinstance(may_approve, (bool, type(None))):
        raise TypeError(f"may_approve= takes True or False, not {may_approve!r}.")
    return default if may_approve is None else may_approve


def client_tools_from(options: TurnOptions, turn: Turn, state: Mapping[str, Any]) -> tuple[Tool, ...]:
    """The tools of the `client_tools` option. One that has the name of one of the agent's is refused."""
    declared = options.get("client_tools")
    if not declared:
        return ()
    tools = tools_declared(declared)
    agent = turn.agent_after(state.get("messages", ()))
    for tool in tools:
        if tool.name in agent.tools or turn.group.has_fixed_tool(tool.name):
            raise name_taken_error(tool)
    return tools


def metadata_from(options: ChatOptions) -> dict[str, Scalar]:
    """The `metadata` option. What a thread would not store is refused, and not dropped."""
    metadata = options.get("metadata") or {}
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata= takes a dict, such as {{'plan': 'pro'}}, not {type(metadata).__name__}.")
    for key, value in metadata.items():
        if not (isinstance(key, str) and is_storable_label(key, value)):
            raise ValueError(
                f"The metadata {key!r} cannot be stored. Give a text, a number or a boolean, "
                "under a name that the runtime does not use itself."
            )
    return dict(metadata)


def _as_attachment(given: object) -> Attachment:
    if isinstance(given, os.PathLike):
        return Attachment.from_path(given)
    if not isinstance(given, Attachment):  # A text is no path, or a user could name any file to read.
        raise TypeError(
            f"An attachment is an Attachment or a pathlib.Path, not {type(given).__name__}. "
            "See Attachment.from_path, from_url and from_bytes."
        )
    return given
