"""The PostgreSQL checkpointer under LangGraph's async name."""

from typing import TYPE_CHECKING

from agentcore.checkpoint.postgres import _load

if TYPE_CHECKING:
    from agentcore_postgres import AsyncPostgresSaver
else:
    __getattr__ = _load

__all__ = ["AsyncPostgresSaver"]
