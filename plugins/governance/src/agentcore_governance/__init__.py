"""A control plane for the actions that agents propose."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import agentcore

agentcore.require_contract(2)

if TYPE_CHECKING:
    from ._client import Client
    from ._errors import GovernanceError, ReviewPendingError
    from ._graph import build_action_graph
    from ._plane import ControlPlane
    from ._records import (
        Action,
        AuditEntry,
        AuditHead,
        Budget,
        Capability,
        Identity,
        IssuedToken,
        Operation,
        Policy,
        Receipt,
        Review,
        Token,
        Workload,
    )
    from ._tools import govern
    from ._worker import Worker
else:

    def __getattr__(name: str) -> object:
        """Import a name at its first use, so that listing the plugins does not import pydantic."""
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(module, __name__), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Action",
    "AuditEntry",
    "AuditHead",
    "Budget",
    "Capability",
    "Client",
    "ControlPlane",
    "GovernanceError",
    "Identity",
    "IssuedToken",
    "Operation",
    "Policy",
    "Receipt",
    "Review",
    "ReviewPendingError",
    "Token",
    "Worker",
    "Workload",
    "build_action_graph",
    "govern",
]
_MODULES = ("._errors", "._records", "._client", "._plane", "._worker", "._tools", "._graph")


def _governance(arguments: Sequence[str]) -> int:
    """Govern the actions that agents propose."""
    from ._commands import run_governance

    return run_governance(arguments)


def _evaluate(arguments: Sequence[str]) -> int:
    """Check governed actions end to end, on this machine."""
    from ._evaluation.command import run_evaluation

    return run_evaluation(arguments)


def _pages(argument: str) -> dict[str, Any]:
    from ._pages import pages

    return pages(argument)


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the commands `agentcore governance` and `agentcore evaluate`, and pages for the console."""
    registry.commands.add("governance", _governance)
    registry.commands.add("evaluate", _evaluate)
    registry.kind("console_pages").add("governance", _pages)
