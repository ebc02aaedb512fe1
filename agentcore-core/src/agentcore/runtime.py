"""What a node can ask of the run that it is in."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from agentcore import _kernel
from agentcore._kernel import Task, current_task
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.streams.stream import emit
from agentcore._runtime.tasks.effects import Effect, idempotency_key
from agentcore._runtime.tasks.scope import attempt_scope_of, lineage, running_task, show_progress

if TYPE_CHECKING:
    from datetime import datetime
    from random import Random

    from agentcore._knowledge.intelligence import Intelligence
    from agentcore._knowledge.triples import KnowledgeGraph
    from agentcore.store.base import BaseStore

__all__ = ["ExecutionInfo", "Runtime", "get_runtime"]

ContextT = TypeVar("ContextT")
T = TypeVar("T")

_PREVIOUS = "__previous__"


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    """Which attempt at which task this is."""

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None


class Runtime(Generic[ContextT]):
    """A node gets one through a parameter named `runtime`. To test a node alone, make one by keywords."""

    context: ContextT
    """What the caller passed as `context=`."""
    store: BaseStore | None
    _task: Task | None = None

    def __init__(self, *, context: Any = None, store: BaseStore | None = None, **parts: Any) -> None:
        self.context, self.store = context, store
        for name in parts.keys() - {"stream_writer", "heartbeat", "previous", "execution_info"}:
            raise TypeError(f"Runtime has no {name!r}.")
        vars(self).update(parts)

    @classmethod
    def _of(cls, task: Task) -> Runtime[Any]:
        runtime: Runtime[Any] = object.__new__(cls)
        run = task.run
        runtime._task, runtime.context, runtime.store = task, run.place.context, run.place.store
        return runtime

    @cached_property
    def stream_writer(self) -> Callable[[Any], None]:
        """Sends a chunk to the `custom` stream."""
        return partial(emit, self._task, "custom") if self._task else lambda chunk: None

    @cached_property
    def previous(self) -> Any:
        """In an entrypoint: what its last run on this thread saved."""
        for run in (task.run for task in lineage(self._task)):
            if _PREVIOUS in run.graph._blueprint.key_ids:
                return run.machine.read(run.graph._blueprint.stored_view, False).get(_PREVIOUS)
        return None

    @cached_property
    def execution_info(self) -> ExecutionInfo | None:
        """The ids and the attempt of the running task, or None outside a graph."""
        if (task := self._task) is None:
            return None
        run, run_id = task.run, task.run.place.settings.get("run_id")
        return ExecutionInfo(
            _kernel.checkpoint_id(run.place.origin, task.ordinal),
            f"{run.place.prefix}{task.node.stored_name}:{task.id}",
            task.id,
            thread_id_of(run.place.settings),
            run_id and str(run_id),
            task.attempt,
            attempt_scope_of(task).first_attempt_time,
        )

    @cached_property
    def intelligence(self) -> Intelligence:
        """The state's tasks, claims, evidence, decisions and memories. Writes commit with the node's."""
        from agentcore._knowledge.intelligence import Intelligence

        return Intelligence(self._task or _kernel.KnowledgeBase())

    @cached_property
    def knowledge(self) -> KnowledgeGraph:
        """The state's entities and triples. Writes commit with the node's."""
        from agentcore._knowledge.triples import KnowledgeGraph

        return KnowledgeGraph(self._task or _kernel.KnowledgeBase())

    def heartbeat(self) -> None:
        """Tell the node's idle timeout that it is making progress."""
        if self._task:
            show_progress(self._task, heartbeat=True)

    def override(self, **parts: Any) -> Runtime[Any]:
        """A copy with other values for some of the constructor's keywords."""
        runtime: Runtime[Any] = Runtime(**{"context": self.context, "store": self.store, **parts})
        runtime.__dict__ = {**vars(self), **vars(runtime)}
        return runtime

    def effect(self, key: str, function: Callable[[], T], *, safe_to_repeat: bool = False) -> T:
        """Call `function` once, however often the node is retried or resumed, and return its result.

        `key` names the effect within the node. If the call is cut off, its outcome is unknown: unless it is
        `safe_to_repeat`, the run then pauses with an `UnknownEffect` rather than call it again.
        """
        return (
            Effect(self._place(), key, safe_to_repeat=safe_to_repeat).run(function)
            if self._task
            else function()
        )

    def aeffect(
        self, key: str, function: Callable[[], Awaitable[T]], *, safe_to_repeat: bool = False
    ) -> Awaitable[T]:
        """`effect` for an async function."""
        return (
            Effect(self._place(), key, safe_to_repeat=safe_to_repeat).arun(function)
            if self._task
            else function()
        )

    def now(self) -> datetime:
        """The time in UTC. It is recorded, so a retry, a resume or a replay gets the same."""
        from datetime import datetime, timezone

        return self._observe("now", lambda: datetime.now(timezone.utc))

    def random(self) -> Random:
        """A generator whose seed is recorded likewise. So it is not for secrets."""
        from random import Random

        return Random(self._observe("random", lambda: os.urandom(16)))

    @property
    def idempotency_key(self) -> str:
        """Read inside an effect: a key to pass on, which is the same each time that effect is tried."""
        return idempotency_key(self._place())

    def invoke_tool(self, name: str, request: Any) -> Any:
        """Call one of `compiled.tools`, as an effect."""
        return self._handlers("tools", name).invoke(name, request)

    def invoke_tool_with_metadata(self, name: str, request: Any) -> Any:
        """`invoke_tool`, with the report of `compiled.tools.invoke_with_metadata`."""
        return self._handlers("tools", name).invoke_with_metadata(name, request)

    def invoke_model(self, name: str, prompt: Any, **options: Any) -> Any:
        """Call one of `compiled.models`. When the node runs again, it gets the same reply."""
        return self._handlers("models", name).invoke(name, prompt, **options)

    def invoke_model_with_metadata(self, name: str, prompt: Any, **options: Any) -> Any:
        """`invoke_model`, with the report of `compiled.models.invoke_with_metadata`."""
        return self._handlers("models", name).invoke_with_metadata(name, prompt, **options)

    def _observe(self, key: str, look: Callable[[], T]) -> T:
        return (
            Effect(self._place(), key, safe_to_repeat=True, acts_on_answers=False).run(look)
            if self._task
            else look()
        )

    def _handlers(self, kind: str, name: str) -> Any:
        """Those of the nearest graph that has the name, or else the root's."""
        layers = [getattr(task.run.graph, kind) for task in lineage(self._place())]
        return next((layer for layer in layers if layer.describe(name)), layers[-1])

    def _place(self) -> Task:
        """Inside an effect, that effect's branch of the task."""
        running = current_task.get()
        if self._task is None or running is None or running.run is not self._task.run:
            return self._task or running_task("This part of Runtime")
        return running


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """The running node's Runtime. `context_schema` only tells a type checker what its context is."""
    return Runtime._of(running_task("get_runtime()"))
