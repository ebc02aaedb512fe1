"""Builds a recorded model call's request again.

The journal has only digests of a request's parts, since a prompt may hold what a context gave it. So each
part is built anew, and counts only if it matches its digest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from agentcore._agent.conversation.history import is_answered
from agentcore._agent.conversation.window import summary_messages
from agentcore._agent.graph_state import ChatState
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.model_step.instructions import split_instructions
from agentcore._agent.model_step.request_builder import RequestBuilder
from agentcore._agent.model_step.request_digests import (
    instructions_digest,
    messages_digest,
    own_messages,
    tools_digest,
)
from agentcore._agent.modes import BLOCKING
from agentcore._agent.turn.state import Turn
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._contract.messages import Message, as_messages
from agentcore._contract.requests import ModelRequest
from agentcore._contract.tools import Tool

if TYPE_CHECKING:
    from agentcore._agent.chat import ChatAgent
    from agentcore.checkpoint.base import RecordedModelCall
    from agentcore.checkpoint.steps import RecordedStep


@dataclass(frozen=True, kw_only=True)
class PastRequest:
    """What an agent's model call was sent. A part is None if nothing was found that matches its digest."""

    instructions: str | None
    """The text of the system messages that the agent added."""
    tools: tuple[Tool, ...] | None
    """Without those that a client declared."""
    messages: tuple[Message, ...] | None
    """The conversation, with any summary and a template's examples."""


def rebuild_request(
    call: RecordedModelCall,
    step: RecordedStep,
    agent: ChatAgent[Any, Any] | None = None,
    *,
    user: str | None = None,
    context: Any = None,
) -> PastRequest:
    """Find out what a model call was sent, as far as its record can prove that. No model or middleware runs.

    Args:
        call: The call's record.
        step: The step of the agent's graph that has made the call, from `read_steps`.
        agent: The thread's agent. Without it, or if its prompt or tools have changed since, only the
            messages may be found.
        user: The thread's user.
        context: For the agent's functions of the context. By default it is what `context_for` gives.
    """
    if not call.digests:
        return PastRequest(instructions=None, tools=None, messages=None)
    # The state after the step has what it added to the prompt, and lacks an answer that it replaced.
    values = step.read_values()
    added_ids = {message.id for message in step.messages}
    history = [each for each in as_messages(values.get("messages", ())) if each.id not in added_ids]
    state = {**values, "messages": history}
    bare = ModelRequest([*summary_messages(values.get("agent_archive", {})), *history])
    knows_history = _began_with(step, history)
    instructions = tools = messages = None
    for request in (bare, *(_requests_of(agent, call.agent, state, user, context) if agent else ())):
        own = own_messages(request.messages, history)
        added = [each for each in own if each.role == "system"]
        if instructions_digest(own) == call.digests.get("instructions"):
            instructions, _ = split_instructions(added)
        if tools_digest(request.tools) == call.digests.get("tools"):
            tools = tuple(request.tools)
        if knows_history and messages_digest(own) == call.digests.get("messages"):
            messages = (*(each for each in own if each.role != "system"), *request.messages[len(own) :])
    return PastRequest(instructions=instructions, tools=tools, messages=messages)


def instructions_for(
    agent: ChatAgent[Any, Any], state: Mapping[str, Any], *, user: str | None = None, context: Any = None
) -> tuple[str, str]:
    """The name of the agent that has a state's conversation, and the instructions that it would send now.

    `rehearse` takes such a pair, to try the conversation with other instructions. `user` and `context`
    are as in `chat`.
    """
    group = agent._own_graphs.group
    name = group.speaker_after(state.get("messages", ())).name
    request = _request_of(group, name, state, _context_of(agent, user, context))
    text, _ = split_instructions(request.messages)
    return name, text


def _began_with(step: RecordedStep, history: Sequence[Message]) -> bool:
    """Whether the step's calls were surely made for this conversation, which no digest covers."""
    was_cut = bool(step.removed_messages and not step.messages)
    # A last answer is left out of a request to redo it, and only a step that succeeds shows that.
    return not (step.unsaved or step.kind == "update" or was_cut or is_answered(history))


def _requests_of(
    agent: ChatAgent[Any, Any], name: str | None, state: Mapping[str, Any], user: str | None, context: Any
) -> list[ModelRequest]:
    """The request of each agent of that name that the thread's agent can hand over to, or call."""
    requests = []
    for group in agent._own_graphs.group.with_inner_groups():
        if name and group.has_member(name):
            with suppress(Exception):  # Today's prompt may need a variable or a context that is missing.
                requests.append(_request_of(group, name, state, _context_of(agent, user, context)))
    return requests


def _context_of(agent: ChatAgent[Any, Any], user: str | None, context: Any) -> Any:
    if context is None and agent.context_for and user is not None:
        return run_unsuspended(BLOCKING.call(agent.context_for, user))
    return context


def _request_of(group: AgentGroup, name: str, state: Mapping[str, Any], context: Any) -> ModelRequest:
    turn = Turn.begin(group, context, None)
    builder = RequestBuilder(turn, turn.agent_named(name), cast(ChatState, state))
    written = state.get("agent_instructions")
    if written and written["agent"] == name:
        builder.written_instructions = written["text"]
    return builder.request_for(as_messages(state.get("messages", ())))
