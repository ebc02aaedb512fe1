"""OpenAI, and the vendors and servers that speak its APIs, as AgentCore models and embedders."""

import agentcore

agentcore.require_contract(2)

from ._embedder import OpenAIEmbedder  # noqa: E402
from ._model import OpenAIModel  # noqa: E402
from ._preset import Preset  # noqa: E402
from ._vendors import OPENAI, PRESETS  # noqa: E402

__all__ = ["OpenAIEmbedder", "OpenAIModel", "Preset", "add_preset"]


def add_preset(registry: agentcore.Registry, preset: Preset) -> None:
    """Make the preset's name a prefix of models and, if it has embeddings, of embedders.

    Example:
        add_preset(registry, Preset("acme", "https://api.acme.example/v1"))
        model = registry.models.build("acme:MODEL")
    """
    registry.models.add(preset.name, _with_preset(OpenAIModel, preset))
    if preset.embeddings:
        registry.embedders.add(preset.name, _with_preset(OpenAIEmbedder, preset))


def _with_preset(base: type, preset: Preset) -> type:
    """A subclass of the model or the embedder that has this preset."""
    return base if preset is OPENAI else type(base.__name__, (base,), {"preset": preset})


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    for preset in PRESETS:
        add_preset(registry, preset)
