"""The SQLite checkpointer under LangGraph's async name. `SqliteSaver` serves async graphs just as well."""

from agentcore.checkpoint.sqlite import SqliteSaver

__all__ = ["AsyncSqliteSaver"]


class AsyncSqliteSaver(SqliteSaver):
    """A SqliteSaver whose `setup` is awaited."""

    async def setup(self) -> None:  # type: ignore[override]
        """Does nothing: opening makes the tables."""
