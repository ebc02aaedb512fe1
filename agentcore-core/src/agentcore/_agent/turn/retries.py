"""Recognises a message that was sent before, so that a retry gets the first turn and starts no other."""

from __future__ import annotations

from functools import partial
from itertools import takewhile
from typing import Any

from agentcore._agent.conversation.extras import sent_digest
from agentcore._agent.conversation.history import is_answered, last_turn, repeats_unanswered_message
from agentcore._agent.conversation.request_ids import is_among, is_stored_as
from agentcore._agent.turn.replies import Reply, reply_from
from agentcore._agent.turn.state import Turn
from agentcore._agent.turn.stored_thread import StoredThread
from agentcore._contract.messages import Message, as_message
from agentcore._runtime.streams.reporter import INTERRUPT
from agentcore.errors import ResumeError


def earlier_turn(thread: StoredThread, user_message: Message) -> list[Message]:
    """The messages of the turn that this message began when it was sent before. Empty if it is new."""
    if user_message.id:
        return _turn_with_id(thread, user_message, user_message.id)
    latest = last_turn(thread.values.get("messages", ()))
    if thread.has_unreported_answer and sent_digest(latest[0]) == sent_digest(user_message):
        return latest
    return latest if repeats_unanswered_message(user_message, latest) else []


def may_be_known_id(thread: StoredThread, sent_id: str | None) -> bool:
    """Whether the thread has had a message with this id, as far as its state can tell."""
    if not sent_id:
        return False
    is_stored = any(is_stored_as(sent_id, message.id) for message in thread.values.get("messages", ()))
    return is_stored or _is_archived(thread, sent_id)


def _is_archived(thread: StoredThread, sent_id: str) -> bool:
    return is_among(sent_id, thread.values.get("agent_archived_requests", ()))


def _turn_with_id(thread: StoredThread, user_message: Message, sent_id: str) -> list[Message]:
    """The turn whose first message was sent with this id. Raises if that was another, or is pruned."""
    if not may_be_known_id(thread, sent_id):
        return []
    messages = thread.history()  # A window may have dropped the message, or just its answer.
    is_its_id = partial(is_stored_as, sent_id)
    index = next((index for index, message in enumerate(messages) if is_its_id(message.id)), None)
    if index is None and _is_archived(thread, sent_id):
        raise ResumeError("That request was answered, and its reply has been pruned since.")
    if index is None:
        return []
    first, *later = map(as_message, messages[index:])
    if sent_digest(first) != sent_digest(user_message):
        raise ValueError("That id was used for another message on this thread. Give each message its own.")
    return [first, *takewhile(lambda message: message.role != "user", later)]


def earlier_reply(thread: StoredThread, turn_messages: list[Message], turn: Turn) -> Reply[Any] | None:
    """The reply that a turn gave. None if it is the latest and was cut short, so that it goes on now."""
    if last_turn(thread.values["messages"])[0].id == turn_messages[0].id:
        state = {**thread.values, INTERRUPT: thread.snapshot.interrupts}
        has_reply = is_answered(turn_messages) or state[INTERRUPT]
        return reply_from(state, turn, thread.name) if has_reply else None
    if not is_answered(turn_messages):
        raise _never_answered_error(turn_messages)
    state = {**thread.values, "messages": turn_messages, "agent_spent": {}}
    return reply_from(state, turn, thread.name)


def _never_answered_error(turn_messages: list[Message]) -> ResumeError:
    """The error for a request that is sent again after its thread has gone on without answering it."""
    called = dict.fromkeys(str(message.name) for message in turn_messages if message.role == "tool")
    advice = "Send it anew."
    if called:
        advice = f"It had called {', '.join(called)}, so read the history before you ask again."
    return ResumeError(f"That request was never answered, and the thread has moved on. {advice}")
