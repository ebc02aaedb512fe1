"""MCP servers as AgentCore tools, and AgentCore tools as an MCP server."""

import agentcore

agentcore.require_contract(2)

from ._command import mcp_command  # noqa: E402
from ._entry import mcp_tools, serve  # noqa: E402

__all__ = ["mcp_tools", "serve"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool spec `mcp:`, and the command `agentcore mcp`."""
    registry.tools.add("mcp", mcp_tools)
    registry.commands.add("mcp", mcp_command)
