"""What an agent notes on a message, under `extra`.

The conversation is the only record of these things, so they hold wherever it goes: in a thread, in the state
of a graph around the agent, or through a caller's `history=`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._agent.calling import error_message, noting_edit
from agentcore._contract.messages import Message, ToolCall
from agentcore._runtime.tasks.ids import BLANK, derive_id

REQUEST_PREFIX = "request:"
"""Starts the id of a message that came with a `request_id`."""
# Stored keys. The prefix keeps them apart from the application's own.
CAUSE, COST, DIGEST, EDIT, HANDOFF, OUTCOME, PROTECTED = (
    f"agentcore.{name}" for name in ("cause", "cost", "digest", "edit", "handoff", "outcome", "protected")
)
INNER_TOOLS = "agentcore.inner_tools"


def request_message_id(request_id: str) -> str:
    """The id that a message is sent with. The thread puts its own suffix in place of the blank one."""
    return f"{REQUEST_PREFIX}{request_id}~{BLANK}"


def is_stored_as(sent_id: str, stored_id: object) -> bool:
    """Whether a message that is sent with the first id is the one that a thread has under the second."""
    if not (isinstance(sent_id, str) and isinstance(stored_id, str) and sent_id.endswith(f"~{BLANK}")):
        return stored_id == sent_id
    stem = sent_id.removesuffix(BLANK)
    # Version 1 of the journal has no suffixes.
    return stored_id[: -len(BLANK)] == stem or f"{stored_id}~" == stem


def is_among(sent_id: str, stored_ids: Sequence[str]) -> bool:
    """`is_stored_as` for many ids. A long chat has thousands, so one search of them all comes first."""
    stem = str(sent_id).removesuffix(f"~{BLANK}")
    return stem in "\0".join(stored_ids) and any(is_stored_as(sent_id, each) for each in stored_ids)


def marked(message: Message, marks: Mapping[str, Any]) -> Message:
    return replace(message, extra={**message.extra, **marks})


def sent_digest(question: Message) -> str:
    """The digest of a user's message as it was sent, though middleware has changed it since."""
    digest: str = question.extra.get(DIGEST) or derive_id(question.content)
    return digest


def unknown_outcome(
    call: ToolCall, edit: Mapping[str, Any] | None = None, inner_tools: Sequence[str] = ()
) -> Message:
    """The reply to a call that was cut off, until someone reconciles it.

    `edit` is a reviewer's arguments. If the tool is an agent, `inner_tools` are those that it may have used.
    """
    text = (
        "The call was cut off, and its outcome is unknown: it may have taken effect. Do not just repeat it."
    )
    reply = noting_edit(error_message(call, text), edit)
    marks: dict[str, Any] = {OUTCOME: "unknown"}
    if edit is not None:
        marks[EDIT] = edit
    if inner_tools:
        marks[INNER_TOOLS] = list(inner_tools)
    return marked(reply, marks)


def invalid_call(call: ToolCall, error: object) -> Message:
    return marked(error_message(call, error), {OUTCOME: "invalid"})


def is_invalid_call(result: Message) -> bool:
    """Whether a tool message refuses a call that the model got wrong, as with bad arguments."""
    return result.extra.get(OUTCOME) == "invalid"


def failure_cause(result: Message) -> str | None:
    """For a tool that raised unexpectedly, the exception's type and place, as in "KeyError at shop.py:12".

    The model is not told. The exception's text is not kept, since it may hold a key.
    """
    cause: str | None = result.extra.get(CAUSE)
    return cause


def is_in_doubt(result: Message) -> bool:
    return result.extra.get(OUTCOME) == "unknown"


def unknown_calls(history: Sequence[Message]) -> list[tuple[ToolCall, Message]]:
    """Each call whose outcome is unknown, with a reviewer's edit if any, and the message that says so."""
    found = []
    for at, result in enumerate(history):
        if result.extra and is_in_doubt(result) and (call := _call_answered_at(history, at)):
            found.append((replace(call, args=result.extra.get(EDIT, call.args)), result))
    return found


def tools_in_doubt(history: Sequence[Message], except_agent_with: Sequence[str] = ()) -> set[str]:
    """The names of the tools that may have acted unseen: in a call that was cut off, or inside one.

    The calls to an agent whose tools are `except_agent_with` are left out.
    """
    names: set[str] = set()
    for call, result in unknown_calls(history):
        inner = list(result.extra.get(INNER_TOOLS, ()))
        if not inner or inner != list(except_agent_with):
            names.update((call.name, *inner))
    return names


def _call_answered_at(history: Sequence[Message], at: int) -> ToolCall | None:
    calls = (call for before in range(at, -1, -1) for call in history[before].tool_calls)
    return next((call for call in calls if call.id == history[at].tool_call_id), None)


def latest_handoff(history: Sequence[Message]) -> Message | None:
    """The result that names the agent which has the conversation."""
    return next((message for message in reversed(history) if HANDOFF in message.extra), None)
