"""A SQLite file as read-only tools for an AgentCore agent."""

import agentcore

from ._tools import sqlite_tools

__all__ = ["sqlite_tools"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool spec `sqlite:`."""
    registry.tools.add("sqlite", sqlite_tools)
