"""What follows a step of the model's node. graph.py turns each into an update and a route."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from agentcore._agent.graph_state import ChatState, ToolTaskInput


@dataclass(frozen=True, slots=True)
class RunTools:
    """The model has called tools. Each call gets a task, and then the model has another step."""

    update: ChatState
    tool_tasks: Sequence[ToolTaskInput]


@dataclass(frozen=True, slots=True)
class FinishTurn:
    """The model has given its answer."""

    update: ChatState


@dataclass(frozen=True, slots=True)
class RewriteHistory:
    """The conversation was mended or compressed, or calls were skipped. That is stored first."""

    update: ChatState


@dataclass(frozen=True, slots=True)
class StopRun:
    """The run has settled the open calls, which is all that it was asked for."""

    update: ChatState | None = None


NextStep: TypeAlias = RunTools | FinishTurn | RewriteHistory | StopRun
