"""What the journal has of the calls that a running tool has made.

Each inner call has a branch of the outer call's task, named by its number. In that are two notes, with the
call's own approvals and effects between them: its plan before it begins, and its reply once it has one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import TypeVar

from agentcore._agent.conversation.tool_messages import as_reply
from agentcore._agent.graph_state import ToolTaskInput
from agentcore._agent.tool_step.effects import (
    INNER_CALLS_PREFIX,
    earlier_decision,
    effect_key,
    inner_calls_key,
    last_execution,
)
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.observing import current_span
from agentcore._journal.log.entries import EffectEntry
from agentcore._kernel import Task
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.scope import branch_of

T = TypeVar("T")

_REPLY_KEY = "inner reply"


class InnerCallNotes:
    """The notes of one inner call, and the branch that it runs in."""

    def __init__(self, outer_branch: Task, outer: ToolCall, number: int, inside: Task | None = None) -> None:
        """`inside` is the outer call's effect. The ids do not derive from it, so a retry finds the notes."""
        self.branch = branch_of(outer_branch, f"inner call {number}", inside=inside)
        self._plan = Effect(self.branch, inner_calls_key(outer), safe_to_repeat=True, acts_on_answers=False)
        self._reply = Effect(self.branch, _REPLY_KEY, safe_to_repeat=True)

    @property
    def plan(self) -> ToolTaskInput | None:
        """The input of the call's pipeline, if the call was ever made."""
        entry = self._plan.last_entry
        return entry.result if entry and entry.status == "done" else None

    @property
    def reply(self) -> Message | None:
        """The reply as the middleware has left it, if the call came so far."""
        entry = self._reply.last_entry
        return entry.result if entry else None

    def restore_knowledge(self, call: ToolCall) -> None:
        """Stage again what the call's tool wrote to the knowledge. Its noted reply skips its effects."""
        while entry := (effect := Effect(self.branch, effect_key(call), safe_to_repeat=True)).last_entry:
            if entry.status == "done" and (entry.knowledge or entry.writes):
                effect.run(lambda: None)  # It is done, so it is only recalled.

    def note_plan(self, plan: ToolTaskInput) -> ToolTaskInput:
        return _note(self._plan, lambda: plan)

    def note_reply(self, reply: Message) -> Message:
        return _note(self._reply, lambda: reply)


def is_inner_note(key: str) -> bool:
    """Whether an effect's key is that of a note on a tool's own call, such as a script's. It does no work.

    The result of the note before a call is a dict with the `call`, and that of the one after is its reply.
    """
    return key == _REPLY_KEY or key.startswith(INNER_CALLS_PREFIX)


def _note(effect: Effect, value: Callable[[], T]) -> T:
    """Record a value. Observers are not told, since no work is done."""
    token = current_span.set(None)
    try:
        return effect.run(value)
    finally:
        current_span.reset(token)


@dataclass(frozen=True, slots=True, kw_only=True)
class InnerOutcome:
    """What became of an inner call."""

    call: ToolCall
    """With the reviewer's arguments, if it was edited."""
    is_edited: bool
    effect: EffectEntry | None
    """The latest record of its tool's work."""
    reply: Message | None
    """None if it has no result, or only one that the middleware has not checked."""


def noted_calls(outer_branch: Task, outer: ToolCall) -> Iterator[tuple[InnerCallNotes, ToolCall]]:
    """Each call that the outer one has made, in this run or an earlier one, with its notes."""
    for number in count(1):
        notes = InnerCallNotes(outer_branch, outer, number)
        if (plan := notes.plan) is None:
            return
        yield notes, plan["call"]


def inner_outcomes(outer_branch: Task, outer: ToolCall, *, has_middleware: bool) -> Iterator[InnerOutcome]:
    """What became of each call that the outer one has made."""
    for notes, call in noted_calls(outer_branch, outer):
        effect = last_execution(notes.branch, call)
        reply = notes.reply
        if reply is None and effect and effect.status == "done" and not has_middleware:
            reply = as_reply(call, effect.result)
        decision = earlier_decision(notes.branch)
        edit = decision.args if decision else None
        if edit is not None:
            call = replace(call, args=edit)
        yield InnerOutcome(call=call, is_edited=edit is not None, effect=effect, reply=reply)


def inner_calls_among(
    effects: Iterable[EffectEntry], outer_calls: Iterable[ToolCall] | None = None
) -> list[ToolCall]:
    """The calls that these outer ones have made, or that any has, from the effects of their step."""
    plans = [each for each in effects if each.key.startswith(INNER_CALLS_PREFIX) and each.status == "done"]
    if outer_calls is not None:
        keys = set(map(inner_calls_key, outer_calls))
        plans = [each for each in plans if each.key in keys]
    return [each.result["call"] for each in plans]
