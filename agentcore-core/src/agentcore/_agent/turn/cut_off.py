"""Finds the effects of a chat's calls whose outcome is unknown, and so the keys to ask about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from agentcore._agent.conversation.unknown_outcomes import unknown_calls
from agentcore._agent.tool_step.effects import effect_key
from agentcore._contract.messages import Message, ToolCall
from agentcore._journal.log.cut_off_effects import read_pruned_cut_offs
from agentcore._journal.log.entries import EFFECT
from agentcore._journal.log.records import check
from agentcore._journal.values.codec import encode
from agentcore.checkpoint._effects import summary_of
from agentcore.checkpoint.steps._steps import OPEN

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedEffect
    from agentcore.checkpoint.steps import RecordedStep, StepTask


def cut_off_effects(saver: BaseCheckpointSaver, thread: str, call: ToolCall) -> list[RecordedEffect]:
    """Read the effects that were cut off in one of `agent.unknown(thread)`, with their idempotency keys.

    That is the call's own effect, or for an inner agent those of its tools. The thread is read from its end
    back to the call. If that part has been pruned, they are those of every call with the same tool and id.
    """
    messages = saver.read_thread(thread).values.get("messages", ())
    unknown = unknown_calls([message for message in messages if isinstance(message, Message)])
    # A model may use a call's id again, so the step is known by the reply that it has added.
    reply_id = next((reply.id for each, reply in unknown if each == call), None)
    key = effect_key(call)
    latest = saver.read_steps(thread, limit=1)
    for step in latest.steps if reply_id is None else _steps_with_effect(saver, thread, latest.branch, key):
        if reply_id is None or any(message.id == reply_id for message in step.messages):
            return [each for task in step.tasks for each in _unknown_among(_effects_of_call(task, key), task)]
    return [summary_of([entry], "unknown", "") for entry in read_pruned_cut_offs(saver, thread, key)]


def _steps_with_effect(
    saver: BaseCheckpointSaver, thread: str, branch: str, key: str
) -> Iterator[RecordedStep]:
    """A branch's steps that may have an effect of that key, the latest first. No others are decoded."""
    encoded = encode(key)
    records = (check(record, thread) for record in saver.scan_records(thread, ""))
    starts = (record.checkpoint for record in records if record.kind == EFFECT and encoded in record.body)
    for start, _ in groupby(starts):
        yield from saver.read_steps(thread, at=f"{start}{OPEN}", branch=branch, limit=1).steps


def _effects_of_call(task: StepTask, key: str) -> list[RecordedEffect]:
    """A task's effects of that key, and those inside them."""
    found: dict[str, RecordedEffect] = {}
    for effect in task.effects:
        if effect.key == key or effect.parent_id in found:
            found[effect.id] = effect
    return list(found.values())


def _unknown_among(effects: Iterable[RecordedEffect], task: StepTask) -> Iterator[RecordedEffect]:
    """Those of a task's effects that are unknown. For an inner agent, its own effects stand in."""
    for effect in effects:
        steps = (step for each in task.subgraphs if each.effect_id == effect.id for step in each.steps)
        inner_tasks = (inner for step in steps for inner in step.tasks)
        inside = [each for inner in inner_tasks for each in _unknown_among(inner.effects, inner)]
        if inside:
            yield from inside
        elif effect.status == "unknown":
            yield effect
