"""What an agent's graph stores. Stored threads name these nodes and keys."""

from __future__ import annotations

import operator
from typing import Annotated, Any, Final, TypedDict

from agentcore._agent.conversation.window import Archive, ContextLimit
from agentcore._agent.turn.budgets import Spent
from agentcore._contract.messages import ToolCall
from agentcore.graph import add_messages

MODEL: Final = "model"
TOOLS: Final = "tools"


class ChatState(TypedDict, total=False):
    """The state of `agent.graph`."""

    messages: Annotated[list[Any], add_messages]
    """The conversation. The prompt is no part of it, so a new prompt applies to old threads."""
    variables: Annotated[dict[str, Any], operator.or_]
    # These have a prefix, so that the keys of a graph around the agent do not flow into them.
    agent_spent: Spent
    """The latest turn's account: its `steps` and `usage`, and its `cost` if the budget has prices."""
    agent_archive: Archive
    """Of what a context window has dropped: its `summary`, and where `agent.history` finds it."""
    agent_archived_requests: Annotated[list[str], operator.add]
    """The ids of the dropped messages that came with a `request_id`."""
    agent_context_limit: ContextLimit
    """What the thread has learned of its model's context, from a request that was too long."""


class CallOrder(TypedDict):
    """What a tool's task is sent. Whether to ask is settled here, so that no later process can skip it."""

    call: ToolCall
    ask: bool
    note: str
    """For the person who is asked."""
    refusal: str
    """For the model, if the call must not run."""
    speaker: str
    """The name of the agent whose model made the call."""
