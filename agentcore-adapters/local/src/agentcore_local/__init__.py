"""A language model, an embedder and a reranker that run inside your process."""

import agentcore

agentcore.require_contract(1)

from ._embedder import LocalEmbedder  # noqa: E402
from ._model import LocalModel  # noqa: E402
from ._reranker import LocalReranker  # noqa: E402

__all__ = ["LocalEmbedder", "LocalModel", "LocalReranker"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the spec `local:`, for a model, an embedder and a reranker."""
    registry.models.add("local", LocalModel)
    registry.embedders.add("local", LocalEmbedder)
    registry.rerankers.add("local", LocalReranker)
