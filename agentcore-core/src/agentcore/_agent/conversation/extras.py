"""What an agent notes on a message, under `extra`.

The conversation is the only record of these things, so they hold wherever it goes: in a thread, in the state
of a graph around the agent, or through a caller's `history=`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._agent.conversation.tool_messages import error_message
from agentcore._contract.messages import Message, ToolCall
from agentcore._runtime.tasks.ids import derive_id

# Stored keys. The prefix keeps them apart from the application's own.
CAUSE, COST, DIGEST, EDIT, HANDOFF, OUTCOME, PROTECTED = (
    f"agentcore.{name}" for name in ("cause", "cost", "digest", "edit", "handoff", "outcome", "protected")
)
INNER_TOOLS = "agentcore.inner_tools"


def marked(message: Message, marks: Mapping[str, Any]) -> Message:
    return replace(message, extra={**message.extra, **marks})


def sent_digest(question: Message) -> str:
    """The digest of a user's message as it was sent, though middleware has changed it since."""
    digest: str = question.extra.get(DIGEST) or derive_id(question.content)
    return digest


def invalid_call(call: ToolCall, error: object) -> Message:
    return marked(error_message(call, error), {OUTCOME: "invalid"})


def is_invalid_call(result: Message) -> bool:
    """Whether a tool message refuses a call that the model got wrong, as with bad arguments."""
    return result.extra.get(OUTCOME) == "invalid"


def failure_cause(result: Message) -> str | None:
    """For a tool that raised unexpectedly, the exception's type and place, as in "KeyError at shop.py:12".

    The model is not told. The exception's text is not kept, since it may hold a key.
    """
    cause: str | None = result.extra.get(CAUSE)
    return cause


def latest_handoff(history: Sequence[Message]) -> Message | None:
    """The result that names the agent which has the conversation."""
    return next((message for message in reversed(history) if HANDOFF in message.extra), None)
