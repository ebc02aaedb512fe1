"""MCP servers as AgentCore tools, and AgentCore tools as an MCP server."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
