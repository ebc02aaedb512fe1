"""The events of a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentcore._runs.records import Run
from agentcore._types.controls import Interrupt


@dataclass(frozen=True, slots=True)
class RunEvent:
    """One thing that has happened in a run."""

    id: str
    """Give it to `follow` as `after=`, in any process, to get what comes next."""
    data: Any
    """An event of an agent's stream, or a graph's `Chunk`; or else a `Step`, a `Restart` or the `RunEnd`."""
    message_id: str | None = None
    """For an agent's text, reasoning and calls, the id of the model's message that they are part of."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A chunk of a graph's stream. It is no part of the journal, so a follower that comes late misses it."""

    mode: str
    data: Any
    namespace: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """A step that has been stored. A run's first one only takes the input."""

    __stored_name__ = "agentcore:RunStep"  # Workers have a Step too.

    checkpoint_id: str
    values: Any
    """The state after it."""
    updates: Sequence[tuple[str, Any]]
    """The node and the update of each of its tasks."""
    messages: Sequence[Any]
    """The messages that it has added to the state's key "messages"."""


@dataclass(frozen=True, slots=True)
class Restart:
    """The text and reasoning since the last `Step` are void: the model was asked again, as after a crash."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunEnd:
    """A run's last event."""

    run: Run
    output: Any = None
    """An agent's `Reply`, or what a graph's `invoke` returns. None if the run failed, or never began."""
    interrupts: tuple[Interrupt, ...] = ()
    """The questions that the run has paused with, approvals among them."""
