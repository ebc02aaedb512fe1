"""Google's Gemini as the AgentCore model and embedder "gemini:MODEL"."""

import agentcore

agentcore.require_contract(2)

from ._embedder import GeminiEmbedder  # noqa: E402
from ._model import GeminiModel  # noqa: E402

__all__ = ["GeminiEmbedder", "GeminiModel"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    registry.models.add("gemini", GeminiModel)
    registry.embedders.add("gemini", GeminiEmbedder)
