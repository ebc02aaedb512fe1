"""Recognises a message that was sent before, so that a retry gets the first turn and starts no other."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

from agentcore._agent.conversation.extras import sent_digest
from agentcore._agent.conversation.history import last_turn, repeats_open_question
from agentcore._agent.conversation.request_ids import is_among, is_stored_as
from agentcore._agent.turn.stored_thread import Thread
from agentcore._contract.messages import Message, as_message
from agentcore.errors import ResumeError


def earlier_turn(thread: Thread, question: Message) -> list[Message]:
    """The turn that this message began when it was sent before, if it was."""
    if not question.id:
        latest = last_turn(thread.values.get("messages", ()))
        is_unreported = thread.has_unreported_answer and sent_digest(latest[0]) == sent_digest(question)
        return latest if is_unreported or repeats_open_question(question, latest) else []
    messages = thread.values.get("messages", [])
    is_its_id = partial(is_stored_as, question.id)
    is_archived = is_among(question.id, thread.values.get("agent_archived_requests", ()))
    if is_archived or any(is_its_id(message.id) for message in messages):
        messages = thread.history()  # A window may have dropped the message, or just its answer.
    at = next((at for at, message in enumerate(messages) if is_its_id(message.id)), None)
    if at is None and is_archived:
        raise ResumeError("That request was answered, and its reply has been pruned since.")
    if at is None:
        return []
    first, *later = map(as_message, messages[at:])
    if sent_digest(first) != sent_digest(question):
        raise ValueError("That id was used for another message on this thread. Give each message its own.")
    return [first, *takewhile(lambda message: message.role != "user", later)]


def never_answered_error(turn_messages: list[Message]) -> ResumeError:
    """The error for a request that is sent again after its thread has gone on without answering it."""
    called = dict.fromkeys(str(message.name) for message in turn_messages if message.role == "tool")
    advice = "Send it anew."
    if called:
        advice = f"It had called {', '.join(called)}, so read the history before you ask again."
    return ResumeError(f"That request was never answered, and the thread has moved on. {advice}")
