"""JSON endpoints and OpenAPI documents as AgentCore tools."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
