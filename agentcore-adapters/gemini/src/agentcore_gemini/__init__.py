"""Google's Gemini as AgentCore models and embedders."""

import agentcore


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    pass
