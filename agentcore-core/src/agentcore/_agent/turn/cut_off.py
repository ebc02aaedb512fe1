"""Finds the effects of a chat's calls whose outcome is unknown, and so the keys to ask about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from agentcore._agent.conversation.unknown_outcomes import unknown_calls
from agentcore._agent.tool_step.effects import effect_key
from agentcore._contract.messages import Message, ToolCall

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedEffect
    from agentcore.checkpoint.steps import RecordedStep, StepTask


def cut_off_effects(saver: BaseCheckpointSaver, thread: str, call: ToolCall) -> list[RecordedEffect]:
    """Read the effects that were cut off in one of `agent.unknown(thread)`, with their idempotency keys.

    That is the call's own effect, or for an inner agent those of its tools. The thread is read from its end
    back to the call. There are none if that part has been pruned.
    """
    messages = saver.read_thread(thread).values.get("messages", ())
    unknown = unknown_calls([message for message in messages if isinstance(message, Message)])
    # A model may use a call's id again, so the step is known by the reply that it has added.
    reply_id = next((reply.id for each, reply in unknown if each == call), None)
    for step in _steps_from_end(saver, thread):
        if reply_id is None or any(message.id == reply_id for message in step.messages):
            key = effect_key(call)
            return [each for task in step.tasks for each in _unknown_among(_effects_of_call(task, key), task)]
    return []


def _steps_from_end(saver: BaseCheckpointSaver, thread: str) -> Iterator[RecordedStep]:
    page = saver.read_steps(thread)
    yield from reversed(page.steps)
    while page.has_earlier:
        page = saver.read_steps(thread, before=page.steps[0].cursor)
        yield from reversed(page.steps)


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
