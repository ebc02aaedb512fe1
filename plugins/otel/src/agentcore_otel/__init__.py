"""Runs, nodes, model calls and tools as OpenTelemetry spans."""

import agentcore

agentcore.require_contract(1)

from ._observer import OpenTelemetryObserver  # noqa: E402

__all__ = ["OpenTelemetryObserver"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the observer spec `otel:`."""
    registry.observers.add("otel", OpenTelemetryObserver)
