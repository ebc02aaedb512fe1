"""A language model that runs inside your process, as an AgentCore model."""

import agentcore

from ._model import LocalModel

__all__ = ["LocalModel"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the model spec `local:`."""
    registry.models.add("local", LocalModel)
