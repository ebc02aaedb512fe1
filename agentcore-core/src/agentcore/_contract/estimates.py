"""Estimates the tokens of a request, before a provider has counted them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcore._contract.deferred_tools import sent_tools
from agentcore._contract.messages import Message
from agentcore._contract.requests import ModelRequest

if TYPE_CHECKING:
    from agentcore._contract.models import Model


def request_tokens(model: Model, request: ModelRequest) -> int:
    """An estimate of a request's tokens, with the tools that are sent."""
    tools = [
        Message("system", f"{tool.name}{tool.description}{tool.parameters}") for tool in sent_tools(request)
    ]
    return sum(map(model.count_tokens, (*request.messages, *tools)))
