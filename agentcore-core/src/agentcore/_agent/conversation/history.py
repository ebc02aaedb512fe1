"""Keeps a conversation one that providers accept, wherever its last turn stopped."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._agent.conversation.extras import sent_digest, with_extra
from agentcore._agent.conversation.notices import as_users_own
from agentcore._agent.conversation.omissions import WITHDRAWN
from agentcore._agent.conversation.unknown_outcomes import unknown_outcome
from agentcore._agent.tool_step.approvals import Approval
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._runtime.tasks.ids import derive_id
from agentcore.types import PregelTask, StateSnapshot

TOOL_FAILED = "The tool failed with an unexpected error."
NOT_APPROVED = "The call was not approved, and did not run."
STOPPED = "The call was stopped before it had a result."
"""All that the model learns of an exception, whose text may hold secrets."""
_BLAMELESS_FAILURES = (
    "AuthenticationError",
    "CutShortError",
    "MissingSettingError",
    "ModelError",
    "QuotaError",
    "RateLimitError",
    "SettingError",
    "UnavailableError",
    "UnsupportedError",
)
"""Errors that do not show the user's message to be at fault. If it is, the next turn will find out."""
_REFUSALS = ("ContextTooLongError", "RefusedError")


def user_message_id(history: Sequence[Message]) -> str | None:
    """The id of the user's latest message."""
    for message in reversed(history):
        if message.role == "user":
            return message.id
    return None


def user_message_index(history: Sequence[Message]) -> int | None:
    """The index of the user's latest message."""
    return next((index for index in reversed(range(len(history))) if history[index].role == "user"), None)


def after_user_message(history: Sequence[Message]) -> tuple[Message, ...]:
    """The messages after the user's latest one. Without one, all but the first message."""
    index = len(history) - 1
    while index > 0 and history[index].role != "user":
        index -= 1
    return tuple(history[index + 1 :])


def last_turn(messages: Sequence[Any]) -> list[Message]:
    """The user's latest message, and all that followed it."""
    turn = []
    for message in map(as_message, reversed(messages)):
        turn.append(message)
        if message.role == "user":
            break
    return turn[::-1]


def is_answered(turn: Sequence[Message]) -> bool:
    """Whether a turn ends with a message of the model that calls no tool."""
    return bool(turn) and turn[-1].role == "assistant" and not turn[-1].tool_calls


def repeats_unanswered_message(user_message: Message, turn: Sequence[Message]) -> bool:
    """Whether a message without an id repeats the one whose turn has not ended."""
    return bool(turn) and not is_answered(turn) and sent_digest(turn[0]) == sent_digest(user_message)


def changes_for(message: Message, thread: StateSnapshot) -> list[Message]:
    """What to write to a thread's messages so that the model answers a new `message` next."""
    errors = [str(task.error) for task in thread.tasks if task.error]
    if all(error.startswith(_BLAMELESS_FAILURES) for error in errors):
        return [message]
    # What the turn failed on may be the cause, as when it is too long, and would fail every later turn.
    withdrawn = []
    for unanswered in map(as_message, reversed(thread.values.get("messages", ()))):
        if unanswered.role != "user":
            break
        withdrawn.append(with_extra(unanswered, {WITHDRAWN: True}))
    if all(error.startswith(_REFUSALS) for error in errors):
        withdrawn = withdrawn[:1]  # Leaving out those before it was tried, and did not help.
    return [*withdrawn, message]


def abandonment_reason(task: PregelTask) -> str:
    """The reason that the model is given for a call whose tool never started."""
    if any(isinstance(question.value, Approval) for question in task.interrupts):
        return NOT_APPROVED
    if task.error:
        return TOOL_FAILED
    return STOPPED


def answer_lost_calls(history: list[Message]) -> list[ToolCall]:
    """Insert a reply to each of the model's latest calls that has none, and return those calls.

    An input that goes straight to the graph drops the step that would have answered them.
    """
    index = len(history) - 1
    while index >= 0 and history[index].role != "assistant":
        index -= 1
    calls = history[index].tool_calls if index >= 0 else ()
    if not calls:
        return []
    answered = {message.tool_call_id for message in history[index + 1 :]}
    lost = [call for call in calls if call.id not in answered]
    history[index + 1 : index + 1] = map(unknown_outcome, lost)
    return lost


def history_from_caller(given: Iterable[Any]) -> list[Message]:
    """A caller's conversation, with a reply to every call."""
    if isinstance(given, (str, Mapping, Message)):
        raise TypeError("history= takes a list of messages, such as reply.history.")
    history: list[Message] = []
    open_calls: dict[str | None, ToolCall] = {}
    for message in map(as_message, given):
        if message.role != "tool":
            history += map(unknown_outcome, open_calls.values())
            open_calls = {call.id: call for call in message.tool_calls}
        elif open_calls.pop(message.tool_call_id, None) is None:
            raise ValueError(
                f"Message {len(history) + 1} of the history is a tool's result, and follows no call with "
                f"the id {message.tool_call_id!r}. Keep each call together with its results."
            )
        history.append(as_users_own(message) if message.role == "user" else message)
    return [*history, *map(unknown_outcome, open_calls.values())]


def with_distinct_call_ids(reply: Message, seed: str) -> Message:
    """The reply, with new ids for its calls unless each has its own.

    A result finds its call by id, and some servers leave ids out or repeat them.
    """
    if len({call.id for call in reply.tool_calls if call.id}) == len(reply.tool_calls):
        return reply
    calls = [
        replace(call, id=f"call_{derive_id(seed, index)[:24]}") for index, call in enumerate(reply.tool_calls)
    ]
    return replace(reply, tool_calls=calls)
