"""What a run requires, as data. Code cannot be stored, so whoever runs a node must have the same.

Objects are compared by the name of their class, function, tool or model, and not by their arguments.
"""

from __future__ import annotations

from collections import Counter
from typing import Final, TypeAlias, TypedDict

from .._errors import ConfigurationError

REQUIREMENTS_KEY: Final = "swarm_given"
"""The config's key for what a resumer provides, which joins the run's requirements for that call."""

Described: TypeAlias = list[str] | str
"""A choice of models as data: a list of specs, which any process can build, or an object's name."""


class Requirements(TypedDict, total=False):
    """The names of a run's models, router, middleware and tools. The state keeps them as `given`."""

    model_gateway: Described
    router: dict[str, Described] | str
    middleware: list[str]
    tools: list[str]
    """The tools that the architect may hand out."""


def merged(earlier: Requirements, later: Requirements) -> Requirements:
    """Combine two sets of requirements. A later model or router wins; middleware and tools add up."""
    both: Requirements = {**earlier, **later}
    both["middleware"] = _union(earlier.get("middleware", []), later.get("middleware", []))
    both["tools"] = _union(earlier.get("tools", []), later.get("tools", []))
    return both


def _union(some: list[str], more: list[str]) -> list[str]:
    """Unite two lists of names, and keep repeats: two guards of one class stay two."""
    return list((Counter(some) | Counter(more)).elements())


def name_of(code: object) -> str:
    """Name a function or an object's class. Its module is left out, as a worker's differs from `__main__`."""
    return getattr(code, "__name__", type(code).__name__)


def missing_code_error(part: str) -> ConfigurationError:
    """Return the error for a part of a run's code that this process does not have."""
    return ConfigurationError(
        f"The run needs {part}, which the process that runs it lacks: code is neither stored nor sent. "
        "Define the Korch or Swarm in a module, and have each worker or resumer load that one, as in "
        "`agentcore worker app:swarm` or `agentcore swarm resume RUN --app app:swarm`."
    )
