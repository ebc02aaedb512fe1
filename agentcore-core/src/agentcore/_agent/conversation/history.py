"""Keeps a conversation one that providers accept, wherever its last turn stopped."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._agent.conversation.extras import marked, sent_digest
from agentcore._agent.conversation.omissions import WITHDRAWN
from agentcore._agent.conversation.unknown_outcomes import unknown_outcome
from agentcore._agent.tool_step.approvals import Approval
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._runtime.tasks.ids import derive_id
from agentcore.types import PregelTask, StateSnapshot

TOOL_FAILED = "The tool failed with an unexpected error."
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
"""These do not show that the user's message was at fault. If it was, the next turn will find that out."""
_REFUSALS = ("ContextTooLongError", "RefusedError")


def question_id(history: Sequence[Message]) -> str | None:
    """The id of the user's latest message."""
    for message in reversed(history):
        if message.role == "user":
            return message.id
    return None


def question_place(history: Sequence[Message]) -> int | None:
    """Where the user's latest message is."""
    return next((at for at in reversed(range(len(history))) if history[at].role == "user"), None)


def since_question(history: Sequence[Message]) -> tuple[Message, ...]:
    """What follows the user's latest message, or else the first message."""
    at = len(history) - 1
    while at > 0 and history[at].role != "user":
        at -= 1
    return tuple(history[at + 1 :])


def last_turn(messages: Sequence[Any]) -> list[Message]:
    """The user's latest message, and all that followed it."""
    turn = []
    for message in map(as_message, reversed(messages)):
        turn.append(message)
        if message.role == "user":
            break
    return turn[::-1]


def is_answered(turn: Sequence[Message]) -> bool:
    return bool(turn) and turn[-1].role == "assistant" and not turn[-1].tool_calls


def repeats_open_question(question: Message, turn: Sequence[Message]) -> bool:
    """Whether a message without an id repeats the one whose turn has not ended."""
    return bool(turn) and not is_answered(turn) and sent_digest(turn[0]) == sent_digest(question)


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
        withdrawn.append(marked(unanswered, {WITHDRAWN: True}))
    if all(error.startswith(_REFUSALS) for error in errors):
        withdrawn = withdrawn[:1]  # Leaving out those before it was tried, and did not help.
    return [*withdrawn, message]


def why_abandoned(task: PregelTask) -> str:
    """For the model: why a tool's task has no result, if the tool never started."""
    if any(isinstance(question.value, Approval) for question in task.interrupts):
        return "The call was not approved, and did not run."
    if task.error:
        return TOOL_FAILED
    return "The call was stopped before it had a result."


def answer_lost_calls(history: list[Message]) -> list[ToolCall]:
    """Insert a reply to each of the model's latest calls that has none, and return those calls.

    An input that goes straight to the graph drops the step that would have answered them.
    """
    at = len(history) - 1
    while at >= 0 and history[at].role != "assistant":
        at -= 1
    if at < 0 or not (calls := history[at].tool_calls):
        return []
    answered = {message.tool_call_id for message in history[at + 1 :]}
    if lost := [call for call in calls if call.id not in answered]:
        history[at + 1 : at + 1] = map(unknown_outcome, lost)
    return lost


def given_history(given: Iterable[Any]) -> list[Message]:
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
        history.append(message)
    return [*history, *map(unknown_outcome, open_calls.values())]


def with_distinct_call_ids(reply: Message, seed: str) -> Message:
    """A result finds its call by id, and some servers leave ids out or repeat them."""
    if len({call.id for call in reply.tool_calls if call.id}) == len(reply.tool_calls):
        return reply
    calls = [replace(c, id=f"call_{derive_id(seed, at)[:24]}") for at, c in enumerate(reply.tool_calls)]
    return replace(reply, tool_calls=calls)
