"""LangGraph's path to the PostgreSQL store, which is in the package agentcore-postgres."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcore_postgres import AsyncPostgresStore, PoolConfig, PostgresStore

__all__ = ["AsyncPostgresStore", "PoolConfig", "PostgresStore"]


def _load(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("agentcore_postgres") is None:
        raise ModuleNotFoundError(
            f"{name} needs the package agentcore-postgres. "
            "In a checkout of AgentCore, run: pip install ./agentcore-core ./plugins/postgres",
            name="agentcore_postgres",
        )
    return getattr(import_module("agentcore_postgres"), name)


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load
