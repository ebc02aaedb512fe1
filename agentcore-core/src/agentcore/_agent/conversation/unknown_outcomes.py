"""Tool calls that were cut off, so that nobody knows whether they took effect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._agent.conversation.extras import EDIT, INNER_TOOLS, OUTCOME, UNKNOWN_CALLS, with_extra
from agentcore._agent.conversation.tool_messages import (
    describe_call,
    error_message,
    result_message,
    with_edit_note,
    with_text_after,
)
from agentcore._contract.messages import Message, ToolCall


def unknown_outcome(
    call: ToolCall, edit: Mapping[str, Any] | None = None, inner_tools: Sequence[str] = ()
) -> Message:
    """The reply to a call that was cut off, until someone reconciles it.

    `edit` is a reviewer's arguments. If the tool is an agent, `inner_tools` are those that it may have used.
    """
    text = (
        "The call was cut off, and its outcome is unknown: it may have taken effect. Do not just repeat it."
    )
    reply = with_edit_note(error_message(call, text), edit)
    extra: dict[str, Any] = {OUTCOME: "unknown"}
    if edit is not None:
        extra[EDIT] = edit
    if inner_tools:
        extra[INNER_TOOLS] = list(inner_tools)
    return with_extra(reply, extra)


def with_unknown_inner_calls(
    reply: Message, calls: Sequence[ToolCall], inner_tools: Sequence[str]
) -> Message:
    """The reply of a tool whose own calls were cut off. Those are reconciled one by one, and it is not."""
    listed = [{"id": call.id, "name": call.name, "args": call.args} for call in calls]
    extra = {OUTCOME: "unknown", UNKNOWN_CALLS: listed, INNER_TOOLS: list(inner_tools)}
    return with_extra(replace(reply, status="error"), extra)


def reconciled(placeholder: Message, call: ToolCall, result: object) -> Message:
    """What replaces the message that calls an outcome unknown, once the call's result is known."""
    if UNKNOWN_CALLS not in placeholder.extra:
        reply = with_edit_note(result_message(call, result), placeholder.extra.get(EDIT))
        return reply.with_id(placeholder.id)
    verdict = f"Someone has since looked into {describe_call(call)}: {result_message(call, result).text}"
    reply = with_text_after(placeholder, verdict)
    if others := [each for each in reply.extra[UNKNOWN_CALLS] if each["id"] != call.id]:
        return with_extra(reply, {UNKNOWN_CALLS: others})
    settled = (OUTCOME, UNKNOWN_CALLS, INNER_TOOLS)
    return replace(reply, extra={key: value for key, value in reply.extra.items() if key not in settled})


def has_unknown_outcome(result: Message) -> bool:
    """Whether a tool message stands in for the result of a call that was cut off, and is not reconciled."""
    return result.extra.get(OUTCOME) == "unknown"


def unknown_calls(history: Sequence[Message]) -> list[tuple[ToolCall, Message]]:
    """Each call whose outcome is unknown, with a reviewer's edit if any, and the message that says so."""
    found = []
    for index, result in enumerate(history):
        if not (result.extra and has_unknown_outcome(result)):
            continue
        if inner_calls := result.extra.get(UNKNOWN_CALLS):
            found += [(ToolCall(**each), result) for each in inner_calls]
        elif call := _call_answered_by(history, index):
            found.append((replace(call, args=result.extra.get(EDIT, call.args)), result))
    return found


def tools_with_unknown_outcome(history: Sequence[Message], except_agent_with: Sequence[str] = ()) -> set[str]:
    """The names of the tools that may have acted unseen: in a call that was cut off, or inside one.

    The calls to an agent whose tools are `except_agent_with` are left out.
    """
    names: set[str] = set()
    for call, result in unknown_calls(history):
        inner = list(result.extra.get(INNER_TOOLS, ()))
        if not inner or inner != list(except_agent_with):
            names.update((call.name, *inner))
    return names


def _call_answered_by(history: Sequence[Message], index: int) -> ToolCall | None:
    """The call that the tool message at this index answers."""
    calls = (call for before in range(index, -1, -1) for call in history[before].tool_calls)
    return next((call for call in calls if call.id == history[index].tool_call_id), None)
