"""A web page over threads, runs and approvals. `agentcore_console.app` has it as an ASGI app."""

import agentcore
from agentcore_console._command import console

agentcore.require_contract(1)


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    registry.commands.add("console", console)
