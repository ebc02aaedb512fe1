"""A ChatAgent's state, for code that has a thread or the agent's graph, and no `Reply`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentcore._agent.conversation import history
from agentcore._agent.conversation.extras import failure_cause, is_invalid_call, reconciled_by
from agentcore._agent.conversation.notices import StoredNotice, is_notice, read_notice
from agentcore._agent.conversation.request_ids import request_id_of, request_message_id
from agentcore._agent.conversation.unknown_outcomes import has_unknown_outcome, unknown_calls
from agentcore._agent.graph_state import ChatState
from agentcore._agent.past_requests import PastRequest, instructions_for, rebuild_request
from agentcore._agent.tool_step import effects
from agentcore._agent.tool_step.approvals import Approval, as_approved
from agentcore._agent.tool_step.inner_records import is_inner_note
from agentcore._agent.tool_step.set_aside import is_set_aside
from agentcore._agent.turn.cut_off import cut_off_effects
from agentcore._agent.turn.pending import (
    PENDING_LABEL,
    open_inner_calls,
    set_aside_approvals,
    set_aside_times,
)
from agentcore._agent.turn.replies import approvals_among
from agentcore._contract.messages import Message, ToolCall
from agentcore.types import Interrupt

__all__ = [
    "PENDING_LABEL",
    "ChatState",
    "PastRequest",
    "StoredNotice",
    "as_approved",
    "cut_off_effects",
    "effect_key",
    "failure_cause",
    "has_unknown_outcome",
    "instructions_for",
    "is_answered",
    "is_inner_note",
    "is_invalid_call",
    "is_notice",
    "is_set_aside",
    "open_inner_calls",
    "read_notice",
    "rebuild_request",
    "reconciled_by",
    "request_id_of",
    "request_message_id",
    "set_aside_approvals",
    "set_aside_times",
    "split_interrupts",
    "tool_name_in",
    "unknown_calls",
]


def is_answered(messages: Sequence[Any]) -> bool:
    """Whether a conversation ends with the model's answer: a message of its own that calls no tool."""
    return history.is_answered(history.last_turn(messages))


def split_interrupts(
    interrupts: Sequence[Interrupt], thread: str
) -> tuple[tuple[Approval, ...], tuple[Interrupt, ...]]:
    """A thread's open questions as a `Reply` has them: its `pending` approvals, and its other `interrupts`.

    Each approval has its `id` and its `thread`, so its decision can be given to the agent as it is.
    """
    others = tuple(question for question in interrupts if not isinstance(question.value, Approval))
    return approvals_among(interrupts, thread), others


def effect_key(call: ToolCall | Message) -> str:
    """The key of the effect that runs a tool call. `call` is the call, or the tool message that answers it.

    It is the `key` of a `RecordedEffect` or an `UnknownEffect`. A model may use a call's id again in a later
    step, and the two effects then have the same key.
    """
    if isinstance(call, Message):
        call = ToolCall(id=call.tool_call_id or "", name=call.name or "", args={})
    return effects.effect_key(call)


def tool_name_in(key: str) -> str:
    """The name of the tool that an effect ran, from the key of an effect whose stage is "tool"."""
    return key.partition(":")[0]
