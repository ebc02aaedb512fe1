"""A thread's model calls, tool calls and other effects, with what became of each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agentcore import Message, ToolCall, Usage
from agentcore.chat_state import as_approved, effect_key, failure_cause, is_invalid_call, tool_name_in
from agentcore.checkpoint.base import RecordedCheckpoint, RecordedEffect
from agentcore.checkpoint.steps import stored_message
from agentcore_console._web.values import as_code, as_text, messages_in


@dataclass(frozen=True, kw_only=True)
class ShownCall:
    """A model call, a tool call or another effect, as the timeline shows it."""

    stage: str
    name: str
    status: str
    """The effect's status, "not run" for a call that was rejected or withdrawn, or "reconciled"."""
    checkpoint_id: str
    result: str
    arguments: str = ""
    errors: tuple[str, ...] = ()
    """The errors of the tries that raised."""
    cause: str | None = None
    """The type and place of an exception that the model was not told of."""
    usage: Usage | None = None
    microseconds: int | None = None
    seconds: float | None = None

    @property
    def why_failed(self) -> str:
        return f"It raised {self.cause}." if self.cause else self.result or "".join(self.errors[-1:])


def read_calls(
    checkpoints: Sequence[RecordedCheckpoint],
    effects: Sequence[RecordedEffect],
    conversation: Sequence[Message],
) -> list[ShownCall]:
    """List a thread's calls, in the order of the root graph's steps.

    A failed tool is an effect that returned an error message. A call that never ran has no effect, and is
    known only by the error message that answers it.
    """
    results = {effect_key(each): each for each in conversation if each.role == "tool"}
    effects_at: dict[str, list[RecordedEffect]] = {}
    for effect in effects:
        effects_at.setdefault(effect.checkpoint_id, []).append(effect)
    asked: dict[str, ToolCall] = {}  # By the key of its effect. Some models use one id again and again.
    ran = {effect.key for effect in effects}
    calls: list[ShownCall] = []
    for checkpoint in checkpoints:
        for effect in effects_at.get(checkpoint.id, ()):
            # A call that a chat has moved past is reconciled in the conversation, and not in its effect.
            told = results.get(effect.key)
            if effect.status == "unknown" and told and told.status != "error":
                effect = replace(effect, status="done", result=told)
            message = stored_message(effect.result)
            call = asked.get(effect.key)
            calls.append(_from_effect(effect, message, call and as_approved(call, checkpoint.answers)))
            if message:
                asked.update((effect_key(call), call) for call in message.tool_calls)
        for message in _written(checkpoint):
            asked.update((effect_key(call), call) for call in message.tool_calls)
            if message.status != "error":
                continue
            key = effect_key(message)
            if key not in ran:
                ran.add(key)  # A subgraph's message is written again by its caller.
                calls.append(_refused(message, asked.get(key), checkpoint))
    return calls


def tokens_of(calls: Sequence[ShownCall]) -> Usage:
    """Sum the calls' usage. Tools are left out: one that is an agent reports its model's calls again."""
    return sum((call.usage for call in calls if call.usage and call.stage != "tool"), Usage())


def _written(checkpoint: RecordedCheckpoint) -> Iterator[Message]:
    """Yield the messages that a checkpoint's tasks wrote."""
    for task in checkpoint.tasks:
        for key, value in task.writes:
            if key == "messages":
                yield from messages_in(value)


def _from_effect(effect: RecordedEffect, message: Message | None, call: ToolCall | None) -> ShownCall:
    """Describe an effect. `message` is its result if that is a message, and `call` is what asked for it."""
    result = as_text(effect.result) if effect.status == "done" else ""
    if message:
        requested = (f"{each.name}({as_code(each.args, indent=None)})" for each in message.tool_calls)
        result = "\n".join(filter(None, (message.text, *requested)))
    return ShownCall(
        stage=effect.stage,
        name=tool_name_in(effect.key) if effect.stage == "tool" else effect.key,
        status=_status_of(effect, message),
        checkpoint_id=effect.checkpoint_id,
        result=result,
        arguments=_arguments(call),
        errors=effect.errors,
        cause=failure_cause(message) if message else None,
        usage=message.usage if message else None,
        microseconds=effect.microseconds,
        seconds=effect.seconds,
    )


def _status_of(effect: RecordedEffect, message: Message | None) -> str:
    if message and message.status == "error":
        return "failed"
    if effect.status == "done" and effect.microseconds and effect.seconds is None:
        return "reconciled"  # It has a start and no duration, so a person supplied its result.
    return effect.status


def _refused(message: Message, call: ToolCall | None, checkpoint: RecordedCheckpoint) -> ShownCall:
    """Describe a call that never ran. Unless a person declined it, it failed, as with bad arguments."""
    was_declined = checkpoint.was_held and not is_invalid_call(message)
    return ShownCall(
        stage="tool",
        name=message.name or "",
        status="not run" if was_declined else "failed",
        checkpoint_id=checkpoint.parents.get("", checkpoint.id),
        result=message.text,
        arguments=_arguments(call),
    )


def _arguments(call: ToolCall | None) -> str:
    if call is None:
        return ""
    return call.invalid_args or as_code(call.args, indent=None)
