"""The SQLite store under LangGraph's async name. `SqliteStore` serves async graphs just as well."""

from agentcore.store.backend import AwaitedUpkeep
from agentcore.store.sqlite.base import SqliteStore

__all__ = ["AsyncSqliteStore"]


class AsyncSqliteStore(AwaitedUpkeep, SqliteStore):
    """A SqliteStore whose `setup` and sweeper methods are async."""
