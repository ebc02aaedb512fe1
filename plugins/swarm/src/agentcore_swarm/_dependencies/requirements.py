"""What a run was given, as data. Code cannot be stored, so whoever runs a node must have the same."""

from __future__ import annotations

from collections import Counter
from typing import Final, TypeAlias, TypedDict

from .._errors import ConfigurationError

REQUIREMENTS_KEY: Final = "swarm_given"
"""In the config of a resume: what the resumer was given, which holds for that call."""

Described: TypeAlias = list[str] | str
"""Specs, which any process can build, or else the name of an object."""


class Requirements(TypedDict, total=False):
    model_gateway: Described
    router: dict[str, Described] | str
    middleware: list[str]
    tools: list[str]
    """Those that the architect may hand out."""


def merged(earlier: Requirements, later: Requirements) -> Requirements:
    """A later model or router replaces the earlier. Middleware and tools are only added to."""
    both: Requirements = {**earlier, **later}
    both["middleware"] = _union(earlier.get("middleware", []), later.get("middleware", []))
    both["tools"] = _union(earlier.get("tools", []), later.get("tools", []))
    return both


def _union(some: list[str], more: list[str]) -> list[str]:
    """Two guards of one class stay two."""
    return [*(Counter(some) | Counter(more)).elements()]


def name_of(code: object) -> str:
    """Without its module, which is `__main__` for a program and `app` for its worker."""
    return getattr(code, "__name__", type(code).__name__)


def lacking(part: str) -> ConfigurationError:
    return ConfigurationError(
        f"The run needs {part}, which the process that runs it lacks: code is neither stored nor sent. "
        "Define the Korch or Swarm in a module, and have each worker or resumer load that one, as in "
        "`agentcore worker app:swarm` or `agentcore swarm resume RUN --app app:swarm`."
    )
