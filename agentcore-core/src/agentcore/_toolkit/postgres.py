"""Serves LangGraph's import paths for PostgreSQL from agentcore-postgres, which may not be installed."""

from collections.abc import Callable, Collection
from importlib import import_module
from importlib.util import find_spec


def loader(module: str, names: Collection[str]) -> Callable[[str], object]:
    """Return a module's `__getattr__`, which imports these names from agentcore-postgres on first use."""

    def load(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if find_spec("agentcore_postgres") is None:
            raise ModuleNotFoundError(
                f"{name} needs the package agentcore-postgres. "
                "In a checkout of AgentCore, run: pip install ./agentcore-core ./plugins/postgres",
                name="agentcore_postgres",
            )
        return getattr(import_module("agentcore_postgres"), name)

    return load
