"""Reads a stored chat as the turns of a case.

The conversation says what the user and the model did. The journal adds what it lacks: who decided what, and
each tool's own result, before middleware changed it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentcore import Approval, Decision, Message, ToolCall, as_message
from agentcore.chat_state import (
    effect_key,
    is_answered,
    is_notice,
    is_set_aside,
    read_notice,
    split_interrupts,
    tool_name_in,
    unknown_calls,
)
from agentcore_evals._calls import is_valid, replies_of

if TYPE_CHECKING:
    from agentcore.checkpoint.base import (
        BaseCheckpointSaver,
        RecordedCheckpoint,
        RecordedEffect,
        ThreadOverview,
    )

Data = dict[str, Any]
"""A part of a case, as its file has it."""


@dataclass(frozen=True, slots=True)
class _PastCall:
    """A call of the conversation, with all that the thread has of it."""

    call: ToolCall
    result: Message | None
    """What the model was shown. An open call has none."""
    step: RecordedCheckpoint | None
    """The step in which it was answered, unless that has been pruned."""
    effect: RecordedEffect | None
    """Its execution. One that was refused, rejected or never begun has none."""

    @property
    def decision(self) -> Decision | None:
        digest = Approval(self.call).digest
        return next((each for each in _decisions(self.step) if each.digest == digest), None)


def _decisions(step: RecordedCheckpoint | None) -> list[Decision]:
    return [answer for answer in step.answers if isinstance(answer, Decision)] if step else []


def read_turns(saver: BaseCheckpointSaver, thread: ThreadOverview, history: Sequence[Message]) -> list[Data]:
    """The turns of a case that has this conversation again, and expects it to go the same way."""
    record = _ChatRecord(saver, thread, history)
    turns: list[list[Message]] = []
    for message in history:
        if message.role == "user":
            turns.append([])
        if turns:
            turns[-1].append(message)
    # From the last, since pruning takes the first steps, and a model may use a call's id more than once.
    return [record.take_turn(messages) for messages in reversed(turns)][::-1]


class _ChatRecord:
    """A thread's journal, arranged by the calls of its conversation."""

    def __init__(
        self, saver: BaseCheckpointSaver, thread: ThreadOverview, history: Sequence[Message]
    ) -> None:
        effects = [effect for effect in saver.read_effects(thread.thread_id) if effect.stage == "tool"]
        self._effects = {(effect.checkpoint_id, effect.key): effect for effect in effects}
        self._unsafe_tools = {tool_name_in(effect.key) for effect in effects if not effect.safe_to_repeat}
        self._cut_off = {message.id for _, message in unknown_calls(history)}
        self._paused = {effect_key(each.call): each for each in split_interrupts(thread.interrupts, "")[0]}
        steps = list(_steps_back_from(thread.checkpoint_id, saver.read_checkpoints(thread.thread_id)))
        self._head = steps[0]
        self._steps: dict[str, list[RecordedCheckpoint]] = defaultdict(list)
        """By a call's key, the steps that have answered such a call, oldest first."""
        self._set_aside: dict[str, Approval] = {}
        for step in reversed(steps):
            self._index(step)

    def _index(self, step: RecordedCheckpoint) -> None:
        for key, value in (write for task in step.tasks if task.node == "tools" for write in task.writes):
            if key == "messages":
                for message in value:
                    self._steps[effect_key(as_message(message))].append(step)
            elif key == "agent_set_aside":
                self._set_aside |= {each["approval"].id: each["approval"] for each in value.values() if each}

    def take_turn(self, messages: list[Message]) -> Data:
        """The case's turn for the latest turn that has not been taken."""
        replies = [
            [self._take_call(*pair) for pair in reply] for reply in reversed(list(replies_of(messages)))
        ]
        replies = [
            valid
            for reply in reversed(replies)
            if (valid := [each for each in reply if is_valid(each.result)])
        ]
        calls = [past for reply in replies for past in reply]
        is_vague = any(_has_unknown_decisions(reply) for reply in replies)

        turn = self._opening(messages[0], calls)
        is_decision_turn = "approvals" in turn
        if any(past.result and is_set_aside(past.result) for past in calls):
            turn["may_approve"] = False
        if approvals := [review for past in calls if (review := self._review(past, is_vague))]:
            turn["approvals"] = [*turn.get("approvals", ()), *approvals]
        if is_vague:
            turn["approve_all"] = True
        is_edited = is_decision_turn and "edit" in turn["approvals"][0]
        expect: Data = {
            "calls": [self._expected_call(past, is_vague, is_edited and past is calls[0]) for past in calls]
        }
        if len(replies) == 1 and len(calls) > 1:
            expect["order"] = "any"
        if is_answered(messages) and messages[-1].text:
            expect["like"] = messages[-1].text
        return {**turn, "expect": expect}

    def _take_call(self, call: ToolCall, result: Message | None) -> _PastCall:
        steps = self._steps[effect_key(call)]
        step = self._head if result is None else steps.pop() if steps else None
        effect = self._effects.get((step.id, effect_key(call))) if step else None
        return _PastCall(call, result, step, effect)

    def _opening(self, message: Message, calls: list[_PastCall]) -> Data:
        if not is_notice(message):
            return {"say": message.to_dict()["content"]}
        notice = read_notice(message)
        if notice.approval_id is None:
            return {"notice": notice.text}
        approval = self._set_aside.get(notice.approval_id)
        asked = {"args": _arguments(approval.call)} if approval else {}
        if not notice.is_approved:
            return {"approvals": [{"reject": notice.tool, **asked, "reason": notice.reason}]}
        review = {"approve": notice.tool, **asked}
        if approval and calls and calls[0].call.args != approval.args:
            review["edit"] = _arguments(calls[0].call)
        return {"approvals": [review]}

    def _review(self, past: _PastCall, is_vague: bool) -> Data | None:
        """What a reviewer did with the call, if it asked for approval."""
        name = past.call.name
        asked = {"args": _arguments(past.call)}
        if decision := past.decision:
            if not decision.approved:
                return {"reject": name, **asked, "reason": decision.reason}
            return {"approve": name, **asked, **({"edit": decision.args} if decision.args else {})}
        if past.result is None:
            waits = effect_key(past.call) in self._paused
        else:
            was_withdrawn = past.step is not None and past.step.was_held and not (past.effect or is_vague)
            waits = was_withdrawn or is_set_aside(past.result)
        return {"wait": name} if waits else None

    def _expected_call(self, past: _PastCall, is_vague: bool, is_edited: bool) -> Data:
        """The call, with an answer only if its tool ran. If it must not run now either, none is needed."""
        expected = {"tool": past.call.name, "args": _arguments(past.call)}
        effect = past.effect
        if effect and effect.safe_to_repeat and past.call.name in self._unsafe_tools:
            return expected  # A repeat, which once_per has answered.
        if effect and isinstance(effect.result, Message):
            is_edited = is_edited or bool(past.decision and past.decision.args)
            return expected | _answer(effect.result, is_edited=is_edited)
        if past.result is None:
            return expected if effect_key(past.call) in self._paused else {**expected, "cut_off": True}
        if past.result.id in self._cut_off:
            return {**expected, "cut_off": True}
        if effect or (is_vague and not is_set_aside(past.result)):
            return expected | _answer(past.result, is_edited=False)
        return expected


def _steps_back_from(head: str, checkpoints: list[RecordedCheckpoint]) -> Iterator[RecordedCheckpoint]:
    """The checkpoints that have led to the head, without those of forks and inner agents."""
    by_id = {each.id: each for each in checkpoints if not each.namespace}
    step = by_id.get(head)
    while step:
        yield step
        step = by_id.get(step.parent_id or "")


def _has_unknown_decisions(reply: list[_PastCall]) -> bool:
    """Whether it cannot be told which calls were decided: they are pruned, or middleware changed them."""
    digests = {Approval(past.call).digest for past in reply}
    decided = {decision.digest for past in reply for decision in _decisions(past.step)}
    return any(past.step is None for past in reply) or not decided <= digests


def _arguments(call: ToolCall) -> Data:
    arguments: Data = call.to_dict()["args"]
    return arguments


def _answer(result: Message, *, is_edited: bool) -> Data:
    """A tool message as the keys with which a case answers a call."""
    fields = result.to_dict()
    content = fields["content"]
    if is_edited:  # Its first line tells of the edit, and the agent will add that again.
        content = content.partition("\n")[2] if isinstance(content, str) else content[1:]
    if isinstance(content, str) and result.status == "error" and content.startswith("Error: "):
        return {"error": content.removeprefix("Error: ")}
    kept = (
        ("status",) if result.usage else ("status", "extra")
    )  # An inner agent's spending is not made again.
    more = {key: fields[key] for key in kept if key in fields}
    return (
        {"result": content}
        if isinstance(content, str) and not more
        else {"message": {"content": content, **more}}
    )
