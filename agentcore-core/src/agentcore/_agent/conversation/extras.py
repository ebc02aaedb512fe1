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
CAUSE = "agentcore.cause"
"""On a tool's result: the type and place of the exception that the tool raised."""
COST = "agentcore.cost"
"""On a tool's result: what the tool's own model calls cost, as those of an inner agent, or None."""
DECISION = "agentcore.decision"
"""On the notice that begins the turn of a call that was set aside: what was decided, and by whom."""
DIGEST = "agentcore.digest"
"""On a user's message that middleware has changed: the digest of what was sent."""
EDIT = "agentcore.edit"
"""On the result of a call that was cut off: the arguments that a reviewer gave it."""
HANDOFF = "agentcore.handoff"
"""On a tool's result: the name of the agent that has the conversation from here on."""
INNER_TOOLS = "agentcore.inner_tools"
"""On the result of an inner agent that was cut off: the tools that it may have used."""
IS_TEXT = "agentcore.is_text"
"""On the result of an inner call: the tool gave a text, however much that looks like JSON."""
KEPT = "agentcore.kept"
"""On a tool's result: the key under which a context window keeps it, until a later result has that key."""
NOTICE = "agentcore.notice"
"""On a message with the user's role: the application wrote it."""
OUTCOME = "agentcore.outcome"
"""On a tool's result: "unknown" if the call was cut off, "invalid" if the model got it wrong, or
"set_aside" if it waits for a reviewer."""
PROTECTED = "agentcore.protected"
"""On a message that a context window must keep."""
RECONCILED_BY = "agentcore.reconciled_by"
"""On the result of a call that was cut off: the names of those who have said what became of it."""
UNKNOWN_CALLS = "agentcore.unknown_calls"
"""On the result of a tool that calls others: the `id`, `name` and `args` of those that were cut off."""


def with_extra(message: Message, extra: Mapping[str, Any]) -> Message:
    """A copy of the message, with these entries added to its `extra`."""
    return replace(message, extra={**message.extra, **extra})


def sent_digest(user_message: Message) -> str:
    """The digest of a user's message as it was sent, though middleware has changed it since."""
    digest: str = user_message.extra.get(DIGEST) or derive_id(user_message.content)
    return digest


def invalid_call(call: ToolCall, error: object) -> Message:
    """The reply to a call that the model got wrong. Such replies count against the budget's repairs."""
    return with_extra(error_message(call, error), {OUTCOME: "invalid"})


def is_invalid_call(result: Message) -> bool:
    """Whether a tool message refuses a call that the model got wrong, as with bad arguments."""
    return result.extra.get(OUTCOME) == "invalid"


def failure_cause(result: Message) -> str | None:
    """The type and place of a tool's unexpected exception, as in "KeyError at shop.py:12", or None.

    The model is not told. The exception's text is not kept, since it may hold a key.
    """
    cause: str | None = result.extra.get(CAUSE)
    return cause


def reconciled_by(result: Message) -> list[str]:
    """Who has said what became of a call that a chat had moved past, or of the calls of its script."""
    return list(result.extra.get(RECONCILED_BY, ()))


def latest_handoff(history: Sequence[Message]) -> Message | None:
    """The result that names the agent which has the conversation."""
    return next((message for message in reversed(history) if HANDOFF in message.extra), None)
