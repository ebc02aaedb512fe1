"""Makes a step's request from the prompt, the conversation and the tools, and estimates its tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from agentcore._agent.conversation.omissions import ModelView
from agentcore._agent.conversation.window import summary_messages
from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.graph_state import ChatState
from agentcore._agent.model_step.instructions import add_instructions, with_instructions
from agentcore._agent.model_step.tool_tokens import ToolTokens
from agentcore._agent.turn.state import Turn
from agentcore._contract.estimates import request_tokens
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.messages import Message
from agentcore._contract.requests import ModelRequest


class RequestBuilder:
    """Makes one agent's requests, as they are before any middleware."""

    written_instructions = ""
    """What the toolsets' functions have added to the prompt for this turn."""
    tool_tokens: ToolTokens | None = None
    """The tokens of the tools, if middleware may change which of them are sent."""

    def __init__(self, turn: Turn, agent: ResolvedAgent, state: ChatState) -> None:
        self._turn = turn
        self._state = state
        self.agent = agent
        self.view = ModelView(agent.model)

    def request_for(self, history: Sequence[Message]) -> ModelRequest:
        """The request for a conversation as this model is shown it, after any summary."""
        shown = self.view.messages(history)
        if archive := self._state.get("agent_archive"):
            shown = [*summary_messages(archive), *shown]
        return self._request_with(shown)

    def bare_request(self) -> ModelRequest:
        """The request with only the prompt and the tools."""
        return self._request_with(())

    def tokens_for(self, history: Sequence[Message]) -> int:
        return self.tokens_of(self.request_for(history))

    def tokens_of(self, request: ModelRequest) -> int:
        """The tokens of a request, with the tools that middleware leaves in it."""
        if self.tool_tokens:
            return request_tokens(self.agent.model, replace(request, tools=())) + self.tool_tokens.count
        return request_tokens(self.agent.model, request)

    def _request_with(self, shown: Sequence[Message]) -> ModelRequest:
        agent = self.agent
        messages = agent.prompt.messages(self._state.get("variables", EMPTY_DICT), shown)
        if agent.output or agent.tools.instructions:
            add_instructions(messages, agent, self.written_instructions)
        rehearsal = self._turn.rehearsal
        if rehearsal and agent.definition.name in rehearsal.instructions:
            messages = with_instructions(messages, rehearsal.instructions[agent.definition.name])
        tools = agent.request_tools
        if client_tools := self._turn.client_tools:
            # An agent that a handoff has led to may have chosen its tools only now.
            tools += tuple(tool for tool in client_tools if tool.name not in agent.tools)
        if self._turn.forbids_tools and tools:
            return ModelRequest(messages, tools, tool_choice="none")
        return ModelRequest(messages, tools)
