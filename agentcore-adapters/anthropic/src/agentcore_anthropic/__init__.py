"""Claude, from Anthropic or on Amazon Bedrock, Vertex AI and Microsoft Foundry, as AgentCore models."""

import agentcore

agentcore.require_contract(2)

from ._models import AnthropicModel, BedrockModel, FoundryModel, VertexModel  # noqa: E402

__all__ = ["AnthropicModel", "BedrockModel", "FoundryModel", "VertexModel"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    for model_class in (AnthropicModel, BedrockModel, FoundryModel, VertexModel):
        registry.models.add(model_class.provider, model_class)
