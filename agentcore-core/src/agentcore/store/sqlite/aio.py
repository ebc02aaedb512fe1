"""The SQLite store under LangGraph's async name. `SqliteStore` serves async graphs just as well."""

from agentcore._threads import in_thread
from agentcore.store.sqlite.base import SqliteStore

__all__ = ["AsyncSqliteStore"]


class AsyncSqliteStore(SqliteStore):
    """A SqliteStore whose upkeep is awaited."""

    async def setup(self) -> None:  # type: ignore[override]
        """Does nothing: opening makes the tables."""

    async def sweep_ttl(self) -> int:  # type: ignore[override]
        return await in_thread(super().sweep_ttl)

    async def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> None:  # type: ignore[override]
        super().start_ttl_sweeper(sweep_interval_minutes)

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:  # type: ignore[override]
        return await in_thread(super().stop_ttl_sweeper, timeout)
