"""The classes by which langchain-core recognises ours, or empty ones if it is not installed.

A class cannot gain a base later, and programs import us before it. So this imports it at once.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

__all__ = ["HAS_LANGCHAIN", "HiddenArgument", "HiddenType", "Runnable", "ToolException"]

HAS_LANGCHAIN = find_spec("langchain_core") is not None

if HAS_LANGCHAIN and not TYPE_CHECKING:
    from langchain_core.runnables import Runnable
    from langchain_core.tools import base

    HiddenArgument = base.InjectedToolArg
    ToolException = base.ToolException
    HiddenType = getattr(base, "_DirectlyInjectedToolArg", HiddenArgument)  # New in its 1.0.
else:

    class Runnable:
        """Stands in for the base of what can be a step of a chain."""

    class HiddenArgument:
        """Stands in for the base of an annotation that hides a parameter from the model."""

    class HiddenType:
        """Stands in for the base of a type whose parameters are hidden from the model."""

    class ToolException(Exception):
        """Stands in for the base of a tool's errors."""
