"""temporal."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
