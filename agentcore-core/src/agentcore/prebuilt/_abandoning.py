"""Answers a ToolNode's call that an earlier run has left open, from its records and without its tool."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentcore._agent.conversation.history import NOT_APPROVED, STOPPED, TOOL_FAILED
from agentcore._agent.conversation.tool_messages import error_message
from agentcore._agent.langchain.conversation import read_field
from agentcore._agent.tool_step.abandoning import STOPPED_PARTWAY, UNCHECKED
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.tool_step.effects import effect_key
from agentcore._contract.messages import ToolCall
from agentcore._journal.log.entries import EffectEntry
from agentcore._runtime.tasks.delegation import after_withdrawal
from agentcore._types.controls import Command, Interrupt
from agentcore.prebuilt._replies import ReplyFormat
from agentcore.prebuilt.tool_node import WRAPPER_EFFECT, ToolNode

_NOT_RUN = "The call was stopped, and did not run."
_NO_RESULT = "The tool has run, but the turn stopped before it had a result to show."


def closing_updates(
    node: ToolNode,
    call: ToolCall,
    replies: ReplyFormat,
    effects: Sequence[EffectEntry],
    questions: Sequence[Interrupt],
) -> list[Any]:
    """The updates that answer a call. `effects` and `questions` are its step's, and no outcome is unknown."""
    wrapped = (each.result for each in effects if each.key == WRAPPER_EFFECT and each.status == "done")
    for result in wrapped:
        if updates := _updates_in(result, call, replies):
            return updates
    withdraw = tool.declaration.withdraw if (tool := node._tools.get(call.name)) else None
    withdrawers = {call.name: withdraw} if withdraw else {}
    tries = [after_withdrawal(each, withdrawers) for each in effects if each.key == effect_key(call)]
    done = [each for each in tries if each.status == "done"]
    if done and node._is_wrapped:
        reason = UNCHECKED
    elif done:
        result = done[-1].result
        is_from_graph = isinstance(result, tuple)  # The commands of a graph inside the tool.
        reply = list(result) if is_from_graph else replies.storable(call, result)
        if updates := _updates_in(reply, call, replies):
            return updates
        reason = _NO_RESULT
    elif tries and tries[-1].status == "entered":
        reason = _why_agent_is_unfinished(tries[-1], effects)
    else:
        reason = _why_unfinished(node, call, tries[-1] if tries else None, questions)
    return [replies.combined([replies.storable(call, error_message(call, reason))])]


def _updates_in(reply: Any, call: ToolCall, replies: ReplyFormat) -> list[Any]:
    """What a reply writes to the state, if that answers the call. Where it would have led is left out."""
    items = reply if isinstance(reply, list) else [reply]
    own = [item for item in items if not isinstance(item, Command) or item.graph is None]
    written = (message for item in own for message in replies.messages_in(item))
    if not any(read_field(message, "tool_call_id") == call.id for message in written):
        return []
    return [item.update if isinstance(item, Command) else replies.combined([item]) for item in own]


def _why_agent_is_unfinished(entered: EffectEntry, effects: Sequence[EffectEntry]) -> str:
    done = (each for each in effects if each.task == entered.task and each.status == "done")
    if called := ", ".join(dict.fromkeys(each.key.partition(":")[0] for each in done)):
        return f"{STOPPED} It had called {called}, and that stands. Do not just repeat it."
    return STOPPED


def _why_unfinished(
    node: ToolNode, call: ToolCall, last: EffectEntry | None, questions: Sequence[Interrupt]
) -> str:
    if last and last.status == "paused":
        return STOPPED_PARTWAY
    if last and last.result:  # One that was withdrawn before it began has no error.
        return TOOL_FAILED
    if any(isinstance(each.value, Approval) and each.value.call.id == call.id for each in questions):
        return NOT_APPROVED
    tool = node._tools.get(call.name)
    # A tool that is safe to repeat leaves no record of its start, and a wrapper may have changed the call.
    may_have_begun = tool is None or tool.declaration.safe_to_repeat or node._is_wrapped
    return STOPPED if may_have_begun else _NOT_RUN
