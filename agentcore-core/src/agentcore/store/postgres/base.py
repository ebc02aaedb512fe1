"""The PostgreSQL store at LangGraph's longer path."""

from typing import TYPE_CHECKING

from agentcore.store.postgres import _load

if TYPE_CHECKING:
    from agentcore_postgres import PoolConfig, PostgresStore
else:
    __getattr__ = _load

__all__ = ["PoolConfig", "PostgresStore"]
