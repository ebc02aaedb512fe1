"""Keeps what a context window drops of the turn under way, since the turn's reply must still have it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from agentcore._agent.conversation.history import after_user_message, user_message_id, user_message_index
from agentcore._agent.graph_state import ChatState, TurnStart
from agentcore._contract.messages import Message


def turn_messages(state: Mapping[str, Any], history: Sequence[Message]) -> tuple[Message, ...]:
    """All the messages after the user's latest one, with those that a window has dropped."""
    messages = after_user_message(history)
    start: TurnStart | None = state.get("agent_turn_start")
    if not start or start["user_message_id"] != user_message_id(history):
        return messages
    # A protected message is in both: it takes its first place, and its last version.
    return tuple({message.id: message for message in (*start["messages"], *messages)}.values())


def keep_turn_start(state: ChatState, history: Sequence[Message], cut_position: int) -> ChatState:
    """The update for a cut that looks at the messages before `cut_position`."""
    if cut_position <= (user_message_index(history) or 0) + 1:
        return {}
    messages = list(turn_messages(state, history[:cut_position]))
    return {"agent_turn_start": {"user_message_id": user_message_id(history), "messages": messages}}


def forget_earlier_turn_start(state: ChatState, history: Sequence[Message]) -> ChatState:
    """The update that removes what was kept for an earlier turn, if anything was."""
    start = state.get("agent_turn_start")
    is_outdated = start and start["user_message_id"] != user_message_id(history)
    return {"agent_turn_start": None} if is_outdated else {}
