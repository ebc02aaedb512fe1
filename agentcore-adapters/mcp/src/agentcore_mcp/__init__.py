"""MCP servers as AgentCore tools, and AgentCore tools as an MCP server."""

import agentcore

agentcore.require_contract(2)

from ._command import mcp_command  # noqa: E402
from ._elicitation import Elicitation  # noqa: E402
from ._entry import mcp_servers, mcp_tools, serve, tools_from_spec  # noqa: E402
from ._toolset import McpServers, McpToolset, PromptInfo, ResourceInfo  # noqa: E402

__all__ = [
    "Elicitation",
    "McpServers",
    "McpToolset",
    "PromptInfo",
    "ResourceInfo",
    "mcp_servers",
    "mcp_tools",
    "serve",
]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool spec `mcp:`, and the command `agentcore mcp`."""
    registry.tools.add("mcp", tools_from_spec)
    registry.commands.add("mcp", mcp_command)
