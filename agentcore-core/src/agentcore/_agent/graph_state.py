"""What an agent's graph stores. Stored threads name these nodes and keys."""

from __future__ import annotations

import operator
from typing import Annotated, Any, Final, TypeAlias, TypedDict

from agentcore._agent.conversation.window import Archive, ContextLimit
from agentcore._agent.spending.totals import Spent
from agentcore._agent.tool_step.set_aside import DecidedCall, SetAside, merge
from agentcore._contract.messages import Message, ToolCall
from agentcore.graph import add_messages

MODEL: Final = "model"
TOOLS: Final = "tools"
SET_ASIDE: Final = "agent_set_aside"


class _RareToolTaskInput(TypedDict, total=False):
    """The keys that most calls' tasks lack."""

    sets_aside: bool
    """Whether a call that needs approval is set aside, so that the turn does not pause."""
    waiting_keys: list[str]
    """The keys of the calls that are set aside already, which this one must not repeat."""
    decided: DecidedCall
    """The call that was set aside, if this one runs it."""
    hidden_tools: list[str]
    """The deferred tools that middleware took out of the request, which this call must not learn of."""
    is_clients: bool
    """Whether the tool is one that the client has declared for the turn."""


class ToolTaskInput(_RareToolTaskInput):
    """The input of a tool call's task.

    Whether the call needs approval is stored here, so that no later process can skip the question.
    """

    call: ToolCall
    ask: bool
    """Whether the call needs approval."""
    note: str
    """What the person who is asked should know."""
    refusal: str
    """If the call must not run, the reason that the model is given."""
    speaker: str
    """The name of the agent whose model made the call."""


CallQueue: TypeAlias = list[list[ToolTaskInput]]
"""Batches of calls, which run one after another."""


class TurnInstructions(TypedDict):
    """What the functions among an agent's instructions have given. It holds for one turn."""

    message: str | None
    """The id of the user's message that began the turn."""
    agent: str
    text: str


class TurnStart(TypedDict):
    """The first messages of a turn that was too long for its context window."""

    user_message_id: str | None
    messages: list[Message]


class ChatState(TypedDict, total=False):
    """The state of `agent.graph`."""

    messages: Annotated[list[Any], add_messages]
    """The conversation. The prompt is no part of it, so a new prompt applies to old threads."""
    variables: Annotated[dict[str, Any], operator.or_]
    # These have a prefix, so that the keys of a graph around the agent do not flow into them.
    agent_spent: Spent
    """What the latest turn has spent: its `steps` and `usage`, and its `cost` if all prices are known."""
    agent_archive: Archive
    """The `summary` of what a context window has dropped, and where `agent.history` finds that."""
    agent_archived_requests: Annotated[list[str], operator.add]
    """The ids of the dropped messages that came with a `request_id`."""
    agent_turn_start: TurnStart | None
    """What a context window has dropped of the latest turn, for that turn's reply."""
    agent_context_limit: ContextLimit
    """What the thread has learned of its model's context, from a request that was too long."""
    agent_instructions: TurnInstructions
    """What the toolsets' functions have added to the prompt in the latest turn."""
    agent_tool_tokens: int
    """What the tools of the latest request took, if that has ever differed from a window's expectation."""
    agent_queued_calls: CallQueue
    """The calls of the latest reply that wait for its earlier ones."""
    agent_set_aside: Annotated[SetAside | None, merge]
    """The calls that wait for a reviewer while the conversation goes on."""
