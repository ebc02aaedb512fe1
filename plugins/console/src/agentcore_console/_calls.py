"""A thread's model calls, tool calls and other effects, with what became of each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agentcore import Message, ToolCall, Usage
from agentcore.chat_state import as_approved, effect_key, failure_cause, is_invalid_call, tool_name_in
from agentcore.checkpoint.base import RecordedCheckpoint, RecordedEffect
from agentcore_console._values import as_code, as_text, message_in, messages_in


@dataclass(frozen=True, kw_only=True)
class Call:
    stage: str
    name: str
    status: str
    """An effect's, "not run" for a call that was rejected or withdrawn, or "reconciled"."""
    checkpoint_id: str
    result: str
    arguments: str = ""
    errors: tuple[str, ...] = ()
    """Of the tries that raised."""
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
) -> list[Call]:
    """In the order of the root's steps. A failed tool is an effect that returned an error message."""
    results = {effect_key(each): each for each in conversation if each.role == "tool"}
    effects_at: dict[str, list[RecordedEffect]] = {}
    for effect in effects:
        effects_at.setdefault(effect.checkpoint_id, []).append(effect)
    asked: dict[str, ToolCall] = {}  # By the key of its effect. Some models use one id again and again.
    ran = {effect.key for effect in effects}
    calls: list[Call] = []
    for checkpoint in checkpoints:
        for effect in effects_at.get(checkpoint.id, ()):
            # A call that a chat has moved past is reconciled in the conversation, and not in its effect.
            if effect.status == "unknown" and (told := results.get(effect.key)) and told.status != "error":
                effect = replace(effect, status="done", result=told)
            message = message_in(effect.result)
            call = asked.get(effect.key)
            calls.append(_from_effect(effect, message, call and as_approved(call, checkpoint.answers)))
            asked.update((effect_key(call), call) for call in (message.tool_calls if message else ()))
        for message in _written(checkpoint):
            asked.update((effect_key(call), call) for call in message.tool_calls)
            if message.status == "error" and (key := effect_key(message)) not in ran:
                ran.add(key)  # A subgraph's message is written again by its caller.
                calls.append(_refused(message, asked.get(key), checkpoint))
    return calls


def tokens_of(calls: Sequence[Call]) -> Usage:
    """A tool that is an agent reports its model's calls again."""
    return sum((call.usage for call in calls if call.usage and call.stage != "tool"), Usage())


def _written(checkpoint: RecordedCheckpoint) -> Iterator[Message]:
    for task in checkpoint.tasks:
        for key, value in task.writes:
            yield from messages_in(value) if key == "messages" else ()


def _from_effect(effect: RecordedEffect, message: Message | None, call: ToolCall | None) -> Call:
    status, result = effect.status, as_text(effect.result) if effect.status == "done" else ""
    if message:
        status = "failed" if message.status == "error" else status
        wishes = (f"{each.name}({as_code(each.args, indent=None)})" for each in message.tool_calls)
        result = "\n".join(filter(None, (message.text, *wishes)))
    return Call(
        stage=effect.stage,
        name=tool_name_in(effect.key) if effect.stage == "tool" else effect.key,
        status="reconciled"
        if status == "done" and effect.seconds is None and effect.microseconds
        else status,
        checkpoint_id=effect.checkpoint_id,
        result=result,
        arguments=_arguments(call),
        errors=effect.errors,
        cause=failure_cause(message) if message else None,
        usage=message.usage if message else None,
        microseconds=effect.microseconds,
        seconds=effect.seconds,
    )


def _refused(message: Message, call: ToolCall | None, checkpoint: RecordedCheckpoint) -> Call:
    """It has no effect. Where nobody was asked, the fault was the call's, as with bad arguments."""
    was_declined = checkpoint.was_held and not is_invalid_call(message)
    return Call(
        stage="tool",
        name=message.name or "",
        status="not run" if was_declined else "failed",
        checkpoint_id=checkpoint.parents.get("", checkpoint.id),
        result=message.text,
        arguments=_arguments(call),
    )


def _arguments(call: ToolCall | None) -> str:
    return call.invalid_args or as_code(call.args, indent=None) if call else ""
