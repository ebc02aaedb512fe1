"""What follows a step of the model's node. loop.py tells the graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from agentcore._agent.graph_state import CallOrder, ChatState


@dataclass(frozen=True, slots=True)
class RunTools:
    """The model has called tools. Each call gets a task, and then the model has another step."""

    update: ChatState
    orders: Sequence[CallOrder]


@dataclass(frozen=True, slots=True)
class FinishTurn:
    """The model has given its answer."""

    update: ChatState


@dataclass(frozen=True, slots=True)
class RewriteHistory:
    """The conversation was mended or compressed. That is stored first, and the model's step comes next."""

    update: ChatState


@dataclass(frozen=True, slots=True)
class StopRun:
    """The run has settled the open calls, which is all that it was asked for."""


NextStep: TypeAlias = RunTools | FinishTurn | RewriteHistory | StopRun
