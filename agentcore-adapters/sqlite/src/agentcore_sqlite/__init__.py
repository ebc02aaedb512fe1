"""A SQLite file as tools for an AgentCore agent."""

import agentcore

agentcore.require_contract(2)

from ._key_value import key_value_tools  # noqa: E402
from ._queries import Query, query  # noqa: E402
from ._tools import sqlite_tools  # noqa: E402

__all__ = ["Query", "key_value_tools", "query", "sqlite_tools"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool specs `sqlite:` and `sqlite-kv:`."""
    registry.tools.add("sqlite", sqlite_tools)
    registry.tools.add("sqlite-kv", key_value_tools)
