"""The PostgreSQL store under LangGraph's async name."""

from typing import TYPE_CHECKING

from agentcore.store.postgres import _load

if TYPE_CHECKING:
    from agentcore_postgres import AsyncPostgresStore
else:
    __getattr__ = _load

__all__ = ["AsyncPostgresStore"]
