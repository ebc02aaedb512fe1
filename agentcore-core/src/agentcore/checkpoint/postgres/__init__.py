"""LangGraph's path to the PostgreSQL checkpointer, which is in the package agentcore-postgres."""

from typing import TYPE_CHECKING

from agentcore._toolkit.postgres import loader

if TYPE_CHECKING:
    from agentcore_postgres import AsyncPostgresSaver, PostgresSaver

__all__ = ["AsyncPostgresSaver", "PostgresSaver"]

_load = loader(__name__, __all__)

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load
