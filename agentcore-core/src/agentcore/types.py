"""The values that graphs take and give."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from agentcore._runtime.tasks.questions import interrupt
from agentcore._types.controls import Command, Interrupt, Overwrite, Reconciled, Send, UnknownEffect
from agentcore._types.policies import CachePolicy, RetryPolicy, TracePolicy, omit_payload
from agentcore._types.snapshots import (
    Departure,
    GraphOutput,
    PregelTask,
    Replay,
    StateSnapshot,
    StateUpdate,
)
from agentcore._types.timeouts import TimeoutPolicy

__all__ = [
    "All",
    "CachePolicy",
    "Checkpointer",
    "Command",
    "Departure",
    "Durability",
    "GraphOutput",
    "Interrupt",
    "Overwrite",
    "PregelTask",
    "Reconciled",
    "Replay",
    "RetryPolicy",
    "Send",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamWriter",
    "TimeoutPolicy",
    "TracePolicy",
    "UnknownEffect",
    "interrupt",
    "omit_payload",
]

StreamMode: TypeAlias = Literal[
    "values", "updates", "custom", "messages", "tools", "tasks", "checkpoints", "debug", "events"
]
"""What a graph's stream yields."""
All: TypeAlias = Literal["*"]
"""For annotations: every node, as a breakpoint."""
Checkpointer: TypeAlias = Any
"""For annotations: what `compile` takes as its checkpointer."""
StreamWriter: TypeAlias = Callable[[Any], None]
"""For annotations: a node's `writer`, which sends a chunk to the `custom` stream."""
Durability: TypeAlias = Literal["sync", "async", "exit", "strict", "balanced", "fast"]
"""When a step reaches the journal. The last three are other names for the first three."""
