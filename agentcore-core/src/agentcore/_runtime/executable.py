"""What a run needs from a compiled graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcore._contract.observing import Observer
    from agentcore._kernel import Program
    from agentcore._runtime.blueprint import Blueprint
    from agentcore._runtime.own_threads import OwnThreads
    from agentcore.cache.base import BaseCache
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore


class Executable:
    """The attributes of a CompiledStateGraph that the runtime reads. It has no behaviour of its own."""

    name: str
    checkpointer: BaseCheckpointSaver | bool | None
    store: BaseStore | None
    cache: BaseCache | None
    config: Mapping[str, Any] | None
    context_schema: type[Any] | None
    interrupt_before_nodes: Sequence[str] | str
    interrupt_after_nodes: Sequence[str] | str
    debug: bool
    runtime: Any
    """The GraphRuntime whose workers run its tasks, or None. That class is of a layer above this one."""
    stream_mode: str = "updates"
    """What `stream` yields unless its call says otherwise."""
    step_timeout: float | None = None
    """Seconds for each step. Past them the run stops, as if cancelled, and raises TimeoutError."""

    _blueprint: Blueprint
    _program: Program
    _own_threads: OwnThreads
    _has_sessions: bool
    """It, or a graph inside it, keeps persistent sessions, and so needs a journal."""
    _is_function: bool
    """It is an entrypoint or a task: its state is private, and callers see what it returns."""
    _is_inline: bool
    """It is a task: it has no checkpoints, and streams as a part of its caller."""
    _is_caught: bool = False
    """Its errors lead to a retry or a fallback, so it pauses at an unknown outcome instead of failing."""
    _is_traced_unasked: bool = True
    """The environment or a block around its call is enough to trace it. Not so for a ChatAgent's graph."""
    _is_tracing_switched_on: bool | None = None
    """Whether the environment asked for LangSmith's traces at its first call."""
    _traced_program: Program | None = None
    """What its traced runs perform, once it has had one."""
    _agent_names: Sequence[str] = ()
    """Of a ChatAgent's graph: the name that its threads record, and then the others that it answers to."""
    _worker_observers: Sequence[Observer] = ()
    """Of a ChatAgent's graph: who is told of its tasks on a worker, where no caller passes them."""
