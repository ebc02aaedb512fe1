"""What a thread needs a person for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentcore import Approval, ToolCall
from agentcore.chat_state import (
    PENDING_LABEL,
    as_approved,
    effect_key,
    open_inner_calls,
    set_aside_approvals,
    split_interrupts,
    unknown_calls,
)
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo, ThreadOverview
from agentcore.types import Interrupt, UnknownEffect
from agentcore_console._web.values import conversation_in

UNFINISHED = ("failed", "crashed", "stopped")


@dataclass(frozen=True)
class Waiting:
    """The approvals, questions and unknown outcomes that a thread has. It is false if there are none."""

    info: ThreadInfo
    approvals: tuple[Approval, ...]
    questions: tuple[Interrupt, ...]
    effects: tuple[UnknownEffect, ...]
    """The effects that were cut off in the thread's unfinished step."""
    unknown_calls: dict[str, ToolCall]
    """The cut-off calls that a chat has moved past, by the id of the message that tells the model so."""
    calls: dict[str, ToolCall]
    """The model's calls and those of its scripts, by the key of their effects."""
    answers: tuple[object, ...] = ()

    @property
    def thread(self) -> str:
        return self.info.id

    def edit_of(self, call: ToolCall) -> Mapping[str, Any] | None:
        """Return the arguments that ran, if a reviewer changed them."""
        approved = as_approved(call, self.answers)
        return None if approved is call else approved.args

    def __bool__(self) -> bool:
        return bool(self.approvals or self.questions or self.effects or self.unknown_calls)


def waiting_in(saver: BaseCheckpointSaver, thread: ThreadOverview, info: ThreadInfo) -> Waiting:
    """Find what a thread waits for. One that is running waits for nothing."""
    if thread.status in ("running", "dispatched"):
        return Waiting(info, (), (), (), {}, {})
    messages = conversation_in(thread.values)
    approvals, questions = split_interrupts(thread.interrupts, thread.thread_id)
    if info.metadata.get(PENDING_LABEL):
        approvals += set_aside_approvals(saver, info.id)
    calls = [call for message in messages for call in message.tool_calls]
    if thread.unknown_effects:
        calls += open_inner_calls(saver, info.id)
    return Waiting(
        info=info,
        approvals=approvals,
        questions=questions,
        effects=thread.unknown_effects,
        unknown_calls={str(result.id): call for call, result in unknown_calls(messages)},
        calls={effect_key(call): call for call in calls},
        answers=thread.answers,
    )


def can_go_on(thread: ThreadOverview) -> bool:
    """Whether a thread can continue without an answer, as after a failure or at a breakpoint."""
    is_at_rest = thread.status in ("paused", *UNFINISHED)
    return is_at_rest and not (thread.interrupts or thread.unknown_effects)
