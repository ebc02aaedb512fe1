"""A store on a SQLite file, which several processes on one machine can share."""

from agentcore.store.sqlite.aio import AsyncSqliteStore
from agentcore.store.sqlite.base import SqliteStore

__all__ = ["AsyncSqliteStore", "SqliteStore"]
