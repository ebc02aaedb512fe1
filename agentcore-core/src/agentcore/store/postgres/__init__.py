"""LangGraph's path to the PostgreSQL store, which is in the package agentcore-postgres."""

from typing import TYPE_CHECKING

from agentcore._toolkit.postgres import loader

if TYPE_CHECKING:
    from agentcore_postgres import AsyncPostgresStore, PoolConfig, PostgresStore

__all__ = ["AsyncPostgresStore", "PoolConfig", "PostgresStore"]

_load = loader(__name__, __all__)

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load
