"""A control plane for the actions that agents propose."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
