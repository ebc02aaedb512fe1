"""A language model and an embedder that run inside your process."""

import agentcore

agentcore.require_contract(1)

from ._embedder import LocalEmbedder  # noqa: E402
from ._model import LocalModel  # noqa: E402

__all__ = ["LocalEmbedder", "LocalModel"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the spec `local:`, for a model and for an embedder."""
    registry.models.add("local", LocalModel)
    registry.embedders.add("local", LocalEmbedder)
