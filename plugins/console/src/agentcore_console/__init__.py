"""A web page over threads, runs and approvals."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
