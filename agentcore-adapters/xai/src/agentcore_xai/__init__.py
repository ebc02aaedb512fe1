"""xAI's Grok as the AgentCore model "xai:MODEL"."""

import agentcore

agentcore.require_contract(1)

from ._model import XAIModel  # noqa: E402

__all__ = ["XAIModel"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    registry.models.add("xai", XAIModel)
