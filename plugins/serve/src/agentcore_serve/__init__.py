"""A server for agents and graphs."""

from typing import TYPE_CHECKING

import agentcore

agentcore.require_contract(2)

from ._caller import Caller, user_namespace  # noqa: E402
from ._command import serve_command  # noqa: E402

if TYPE_CHECKING:
    from ._app import create_app
else:

    def __getattr__(name: str) -> object:
        """Import `create_app` on first use, so that listing the plugins imports no web framework."""
        if name != "create_app":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._app import create_app

        return create_app


__all__ = ["Caller", "create_app", "user_namespace"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the command `agentcore serve`."""
    registry.commands.add("serve", serve_command)
