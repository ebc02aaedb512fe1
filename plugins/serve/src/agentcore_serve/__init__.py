"""An agent as an OpenAI-compatible endpoint."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
