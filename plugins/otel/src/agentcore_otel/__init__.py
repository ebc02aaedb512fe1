"""Runs, nodes, model calls and tools as OpenTelemetry spans."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
