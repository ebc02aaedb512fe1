"""How much of a context window the tools take, when middleware may change which of them are sent.

A conversation is compressed before its step's hooks run. So the window goes by the tools of the request
before, and the step starts again if more are about to be sent than there is room for.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from agentcore._agent.turn.budgets import request_tokens
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore.errors import GraphBubbleUp


class NoRoomForTools(GraphBubbleUp):
    """The conversation must be compressed for the tools. Middleware might swallow an ordinary error."""


class ToolTokens:
    """The tokens of a step's tools: at first an expectation, and after `measure` a fact."""

    def __init__(self, model: Model, expected: int, fits_window: Callable[[], bool]) -> None:
        self._model = model
        self._fits_window = fits_window
        self.count = expected
        self.is_measured = False

    def measure(self, request: ModelRequest) -> None:
        """Count the tools of the step's first request, as middleware has left it. Raises NoRoomForTools."""
        if self.is_measured:
            return
        self.is_measured = True
        expected = self.count
        self.count = request_tokens(self._model, replace(request, messages=()))
        if self.count > expected and not self._fits_window():
            raise NoRoomForTools
