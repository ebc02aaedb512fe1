"""JSON endpoints and OpenAPI documents as AgentCore tools."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import agentcore

agentcore.require_contract(2)

from ._api import Api  # noqa: E402
from ._openapi import openapi_tools  # noqa: E402

__all__ = ["Api", "openapi_tools"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool specs `http:` and `https:`."""
    for scheme in ("http", "https"):
        registry.tools.add(scheme, _factory(scheme))


def _factory(scheme: str) -> Callable[..., agentcore.Toolset]:
    """Make the factory of a scheme's specs.

    A spec splits at its first colon, so of a plain URL the factory gets "//host/...".
    """

    @wraps(openapi_tools)
    def build(source: str, **settings: Any) -> agentcore.Toolset:
        return openapi_tools(f"{scheme}:{source}" if source.startswith("//") else source, **settings)

    return build
