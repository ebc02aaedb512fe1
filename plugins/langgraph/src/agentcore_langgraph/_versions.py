"""The releases of LangGraph and its libraries that this package was tested with."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata

TESTED_WITH: Mapping[str, str] = {
    "deepagents": "0.7.32",
    "langchain": "1.7.1",
    "langchain-mcp-adapters": "0.3.2",
    "langgraph": "1.3.6",
    "langgraph-supervisor": "0.0.31",
    "langgraph-swarm": "0.1.0",
    "langmem": "0.0.30",
}
"""The version of each library that was tested. That of `langgraph` is the one whose names are given."""


class UntestedVersionWarning(UserWarning):
    """A library is installed in another version than the tested one, and may want what AgentCore lacks."""


def warn_of_other_versions() -> None:
    """Warn once of all the installed libraries whose versions are not the tested ones."""
    others = []
    for library, tested in TESTED_WITH.items():
        with suppress(metadata.PackageNotFoundError):
            if (installed := metadata.version(library)) != tested:
                others.append(f"{library} {installed} (tested: {tested})")
    if others:
        warnings.warn(
            f"agentcore-langgraph was not tested with {', '.join(others)}. "
            "Run your program's tests on it, or install the tested versions.",
            UntestedVersionWarning,
            stacklevel=3,
        )
