"""What a thread needs a person for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from agentcore import Approval, ToolCall
from agentcore.checkpoint.base import ThreadOverview
from agentcore.types import Interrupt, UnknownEffect
from agentcore_console._values import EDIT, OUTCOME, conversation_in


@dataclass(frozen=True)
class Waiting:
    thread: str
    approvals: list[Approval]
    questions: list[Interrupt]
    effects: tuple[UnknownEffect, ...]
    """Cut off in the thread's unfinished step."""
    doubts: dict[str, ToolCall]
    """Cut off, and a chat has moved past them. By the id of the message that tells the model so."""
    calls: dict[str, ToolCall]
    """The model's calls, by the key of their effects."""

    def __bool__(self) -> bool:
        return bool(self.approvals or self.questions or self.effects or self.doubts)


def waiting_in(thread: ThreadOverview) -> Waiting:
    name = thread.thread_id
    if thread.status in ("running", "dispatched"):
        return Waiting(name, [], [], (), {}, {})
    asked: dict[str | None, ToolCall] = {}
    doubts = {}
    for message in conversation_in(thread.values):
        asked.update((call.id, call) for call in message.tool_calls)
        if message.extra.get(OUTCOME) == "unknown" and message.tool_call_id in asked:
            call = asked[message.tool_call_id]
            doubts[str(message.id)] = replace(call, args=message.extra.get(EDIT, call.args))
    return Waiting(
        name,
        [replace(q.value, id=q.id, thread=name) for q in thread.interrupts if isinstance(q.value, Approval)],
        [q for q in thread.interrupts if not isinstance(q.value, Approval)],
        thread.unknown_effects,
        doubts,
        {f"{call.name}:{call.id}": call for call in asked.values()},
    )
