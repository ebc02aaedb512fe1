"""Finds and settles a stored thread's unknown outcomes, also those that a chat has moved past."""

from __future__ import annotations

from agentcore import AgentCoreError, ChatAgent, Message, ToolCall
from agentcore.chat_state import cut_off_effects, unknown_calls
from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedEffect, ThreadOverview


def has_unknown_outcomes(thread: ThreadOverview) -> bool:
    """Whether an effect or a call may or may not have happened, in the unfinished step or earlier."""
    return bool(thread.unknown_effects or _calls_moved_past(thread))


def effects_moved_past(saver: BaseCheckpointSaver, thread: ThreadOverview) -> list[RecordedEffect]:
    """List the effects that were cut off in the calls which a chat has gone on without."""
    calls = _calls_moved_past(thread)
    return [effect for call in calls for effect in cut_off_effects(saver, thread.thread_id, call)]


def find_call_moved_past(
    saver: BaseCheckpointSaver, thread: ThreadOverview, key: str
) -> tuple[ToolCall, RecordedEffect] | None:
    """Find the earlier call whose effect has this key or idempotency key. Raises if that is ambiguous."""
    matches = []
    for call in _calls_moved_past(thread):
        effects = cut_off_effects(saver, thread.thread_id, call)
        named = [effect for effect in effects if key in (effect.key, effect.idempotency_key)]
        if named and len(effects) > 1:
            raise AgentCoreError(
                f"Several effects were cut off in that call to {call.name}, and one answer settles them all. "
                "Look up each of them, and then use the console or the agent's reconcile."
            )
        matches += [(call, effect) for effect in named]
    if not matches:
        return None
    if len(matches) > 1 or any(effect.key == key for effect in thread.unknown_effects):
        raise AgentCoreError(
            f"Thread {thread.thread_id!r} has several such effects. Give an idempotency key from show."
        )
    return matches[0]


def reconcile_call(
    saver: BaseCheckpointSaver, thread: str, call: ToolCall, result: object, *, done: bool, by: str | None
) -> None:
    """Record what became of a chat's call, through an agent that has only the name of the thread's own."""
    info = saver.get_thread(thread)
    with ChatAgent("mock:", checkpointer=saver, name=(info and info.agent) or "agent") as stand_in:
        stand_in.reconcile(call, result, thread=thread, done=done, by=by)


def _calls_moved_past(thread: ThreadOverview) -> list[ToolCall]:
    stored = thread.values.get("messages")
    messages = [each for each in stored if isinstance(each, Message)] if isinstance(stored, list) else []
    return [call for call, _ in unknown_calls(messages)]
