"""What `get_state` and `invoke` return. `agentcore.types` exports them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from agentcore._types.controls import Interrupt

T = TypeVar("T")


class PregelTask(NamedTuple):
    """One task of the step after a checkpoint."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: str | None = None
    """The repr of the exception with which it last failed."""
    interrupts: tuple[Interrupt, ...] = ()
    state: dict[str, Any] | StateSnapshot | None = None
    """For a subgraph, its config or, under `get_state(subgraphs=True)`, its snapshot."""
    result: Any = None
    """Its writes, once it has finished."""


class StateSnapshot(NamedTuple):
    """A thread at one checkpoint."""

    values: Any
    next: tuple[str, ...]
    """The nodes that are still to run in the next step."""
    config: dict[str, Any]
    """Names this checkpoint. Pass it to `invoke` or `update_state` to continue from here."""
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: dict[str, Any] | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]
    """The questions that the thread waits on."""


class StateUpdate(NamedTuple):
    """One part of a `bulk_update_state`."""

    values: Any
    as_node: str | None = None


@dataclass(frozen=True)
class GraphOutput(Generic[T]):
    """What `invoke` returns under `version="v2"`."""

    value: T
    interrupts: tuple[Interrupt, ...] = ()


@dataclass(frozen=True)
class Departure:
    """The first step of a replay that came out differently."""

    step: int
    checkpoint_id: str
    """The id of the checkpoint that the recorded step made."""
    nodes: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Replay:
    """What `replay` found."""

    steps: int
    """How many steps came out as they were recorded."""
    proof: str | None
    """The thread's proof, if every step came out as it was recorded."""
    departure: Departure | None
