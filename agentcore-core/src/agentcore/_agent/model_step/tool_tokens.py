"""How much of a context window the tools take, when middleware may change which of them are sent.

A conversation is compressed before its step's hooks run. So the window goes by the tools of the request
before, and the step starts again if more are about to be sent than there is room for.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from agentcore._agent.graph_state import ChatState
from agentcore._contract.errors import ContextTooLongError
from agentcore._contract.estimates import request_tokens
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore.errors import GraphBubbleUp


class NoRoomForTools(GraphBubbleUp):
    """The conversation must be compressed for the tools. Middleware might swallow an ordinary error."""

    def __init__(self, overflow: ContextTooLongError | None = None) -> None:
        self.overflow = overflow
        """The error to raise, if no cut can make room."""


class ToolTokens:
    """The tokens of a step's tools: at first an expectation, and after `measure` a fact."""

    def __init__(
        self,
        model: Model,
        request: ModelRequest,
        state: ChatState,
        update: ChatState,
        fits_window: Callable[[], bool],
    ) -> None:
        """`request` has all of the agent's tools. A count that later steps need goes into `update`."""
        self._model = model
        self._update = update
        self._fits_window = fits_window
        self._is_measured = False
        self._overflow: ContextTooLongError | None = None
        stored = state.get("agent_tool_tokens")
        self._previous = self._tokens(request) if stored is None else stored
        # A history that the caller has brought must not be cut for tools that may never be sent.
        self.count = self._previous if stored is not None or "agent_spent" in state else 0

    def hope_for_fewer(self, overflow: ContextTooLongError) -> bool:
        """Put the error off until the tools are measured. Returns False if they cannot be its cause."""
        self._overflow = overflow
        expected = self.count
        self.count = 0
        return expected > 0

    def measure(self, request: ModelRequest) -> None:
        """Count the tools of the step's first request, as middleware has left it.

        Raises:
            NoRoomForTools: They fit only after a cut, or not at all.
        """
        if self._is_measured:
            return
        self._is_measured = True
        expected = self.count
        self.count = self._tokens(request)
        if self._overflow and self.count >= self._previous:
            raise NoRoomForTools(self._overflow)
        lacks_room = (self._overflow or self.count > expected) and not self._fits_window()
        if lacks_room or self.count != self._previous:
            self._update["agent_tool_tokens"] = self.count
        if lacks_room:
            raise NoRoomForTools

    def _tokens(self, request: ModelRequest) -> int:
        return request_tokens(self._model, replace(request, messages=()))
