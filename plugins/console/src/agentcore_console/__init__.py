"""A web page over threads, runs and approvals."""

from typing import TYPE_CHECKING

import agentcore
from agentcore_console._command import console

agentcore.require_contract(2)

if TYPE_CHECKING:
    from agentcore_console._app import create_app
else:

    def __getattr__(name: str) -> object:
        """Import `create_app` on first use, so that listing the plugins imports no web framework."""
        if name != "create_app":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from agentcore_console._app import create_app

        return create_app


__all__ = ["create_app"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the command `agentcore console`."""
    registry.commands.add("console", console)
