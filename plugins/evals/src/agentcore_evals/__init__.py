"""Regression tests for agents, from written cases and stored threads.

Each name is imported when it is first used, so that listing the plugins stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import agentcore
from agentcore_evals._command import test

agentcore.require_contract(2)

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore_evals._case_files import CaseFileError, load_cases, save_cases
    from agentcore_evals._cases import Case
    from agentcore_evals._pytest import as_tests
    from agentcore_evals._results import Attempt, CaseResult, Report
    from agentcore_evals._running import arun_cases, run_cases
    from agentcore_evals._stored_threads import cases_from_threads

__all__ = [
    "Attempt",
    "Case",
    "CaseFileError",
    "CaseResult",
    "Report",
    "arun_cases",
    "as_tests",
    "cases_from_threads",
    "load_cases",
    "run_cases",
    "save_cases",
]

_EXPORTS = {
    "_case_files": ("CaseFileError", "load_cases", "save_cases"),
    "_cases": ("Case",),
    "_pytest": ("as_tests",),
    "_results": ("Attempt", "CaseResult", "Report"),
    "_running": ("arun_cases", "run_cases"),
    "_stored_threads": ("cases_from_threads",),
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the command `agentcore test`, and a thread as a file of cases."""
    registry.commands.add("test", test)
    registry.kind("thread_exports").add("cases", _export_thread)


def _export_thread(saver: "BaseCheckpointSaver", thread: str) -> str:
    from agentcore_evals._stored_threads import as_case_file

    return as_case_file(saver, thread)
