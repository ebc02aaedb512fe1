"""The error for a call's bad arguments, which is both ours and langchain-core's."""

from __future__ import annotations

from typing import Any

from agentcore._agent.langchain.bases import ToolException
from agentcore._contract.errors import ToolArgumentsError


class ToolInvocationError(ToolArgumentsError, ToolException):
    """The model's arguments do not fit the tool. The text names no injected parameter and no value."""

    def __init__(self, tool_name: str, source: Exception, tool_kwargs: dict[str, Any], message: str) -> None:
        super().__init__(message)
        self.tool_name = tool_name
        self.source = source
        self.tool_kwargs = tool_kwargs
        self.message = message
