"""OpenAI, and any server that speaks its Chat Completions, as the AgentCore model "openai:MODEL"."""

import agentcore

from ._model import OpenAIModel

__all__ = ["OpenAIModel"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    registry.models.add("openai", OpenAIModel)
