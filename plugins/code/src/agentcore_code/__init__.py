"""Code mode: an agent calls its tools from a script that can pause for a person."""

import agentcore

agentcore.require_contract(2)

from ._toolset import code_mode  # noqa: E402

__all__ = ["code_mode"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool spec `code:`, which wraps another spec."""
    registry.tools.add("code", code_mode)
