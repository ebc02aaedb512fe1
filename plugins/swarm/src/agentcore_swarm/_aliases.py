"""The types of a swarm's collaborators, under the names that programs for Korchestrator import."""

from __future__ import annotations

from typing import TypeAlias

from agentcore import Model, Toolset
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.workers import GraphRuntime

ConnectorRegistry: TypeAlias = Toolset
"""What `connectors=` takes besides a list: `agentcore.Toolset`."""

GraphRepository: TypeAlias = BaseCheckpointSaver
"""What `repository=` takes besides a spec: the base of every checkpointer."""

IDurableRuntime: TypeAlias = GraphRuntime
"""What `runtime=` takes besides a spec: `agentcore.workers.GraphRuntime`."""

IModelGateway: TypeAlias = Model
"""What `model_gateway=` takes besides specs and functions: `agentcore.Model`."""
