"""PostgreSQL as a checkpointer and a store, for many processes on many machines.

The classes are imported when first used, so listing the plugins does not import psycopg.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from agentcore import Registry, hookimpl

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore, IndexConfig, TTLConfig
    from agentcore_postgres._saver import AsyncPostgresSaver, PostgresSaver
    from agentcore_postgres._store import AsyncPostgresStore, PoolConfig, PostgresStore

__all__ = ["AsyncPostgresSaver", "AsyncPostgresStore", "PoolConfig", "PostgresSaver", "PostgresStore"]


@hookimpl
def register(registry: Registry) -> None:
    for prefix in ("postgres", "postgresql"):
        registry.checkpointers.add(prefix, _build_saver)
        registry.stores.add(prefix, _build_store)


def _build_saver(
    address: str, *, schema: str | None = None, pool_size: int | None = None
) -> BaseCheckpointSaver:
    from agentcore_postgres._saver import PostgresSaver

    return PostgresSaver(_whole(address), schema=schema, pool_size=pool_size)


def _build_store(
    address: str,
    *,
    schema: str | None = None,
    pool_size: int | None = None,
    index: IndexConfig | None = None,
    ttl: TTLConfig | None = None,
) -> BaseStore:
    from agentcore_postgres._store import PostgresStore

    return PostgresStore(_whole(address), schema=schema, pool_size=pool_size, index=index, ttl=ttl)


def _whole(address: str) -> str:
    """A URL that is given as a spec has lost its scheme, which was the prefix."""
    return f"postgresql:{address}" if address.startswith("//") else address


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("._saver" if name.endswith("Saver") else "._store", __name__), name)
