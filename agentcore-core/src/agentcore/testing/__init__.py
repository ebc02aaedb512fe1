"""Conformance suites for the authors of plugins. Each needs pytest, and is imported when it is first used."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcore.testing._checkpointers import CheckpointerSuite

__all__ = ["CheckpointerSuite"]

_SUITES = {"CheckpointerSuite": "agentcore.testing._checkpointers"}


def _load(name: str) -> object:
    if name not in _SUITES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("pytest") is None:
        raise ModuleNotFoundError(f"{name} needs pytest. Run: pip install pytest", name="pytest")
    import pytest

    pytest.register_assert_rewrite(_SUITES[name])  # So that a failure shows the values.
    suite = globals()[name] = getattr(import_module(_SUITES[name]), name)
    return suite


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load
