"""What a node can ask of the run that it is in."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from agentcore import _kernel
from agentcore._journal.values.keys import PREVIOUS_KEY
from agentcore._kernel import Task, current_task
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.streams.stream import emit
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.ids import idempotency_key
from agentcore._runtime.tasks.scope import attempt_scope_of, call_chain, running_task, show_progress
from agentcore._runtime.tasks.staging import read_staged, stage_writes

if TYPE_CHECKING:
    from datetime import datetime
    from random import Random

    from agentcore._knowledge.intelligence import Intelligence
    from agentcore._knowledge.triples import KnowledgeGraph
    from agentcore.store.base import BaseStore

__all__ = ["ExecutionInfo", "Runtime", "ServerInfo", "get_runtime"]

ContextT = TypeVar("ContextT")
T = TypeVar("T")

_REPLACEABLE = frozenset({"stream_writer", "heartbeat", "previous", "execution_info", "server_info"})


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


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """Which of a server's assistants a run is for, and who has asked for it."""

    assistant_id: str
    graph_id: str
    user: Any = None


class Runtime(Generic[ContextT]):
    """What a node can ask of its run: the context, the store, effects, the stream and the knowledge.

    A node gets one through a parameter named `runtime`. To test a node alone, make one yourself. Its effects
    are then plain calls.

    ```python
    def refund(state, runtime):
        bank = runtime.context["bank"]
        return {"receipt": runtime.effect("refund", lambda: bank(state["order"]))}

    runtime = Runtime(context={"bank": lambda order: f"Refunded {order}"})
    assert refund({"order": 17}, runtime) == {"receipt": "Refunded 17"}
    ```

    Args:
        context: What the node reads as `runtime.context`.
        store: What the node reads as `runtime.store`.
        parts: Stand-ins for `stream_writer`, `heartbeat`, `previous`, `execution_info` and `server_info`.

    Raises:
        TypeError: A keyword is none of these.
    """

    context: ContextT
    """What the caller passed as `context=`."""
    store: BaseStore | None
    """The store that the graph was compiled with."""
    _task: Task | None = None

    def __init__(self, *, context: Any = None, store: BaseStore | None = None, **parts: Any) -> None:
        if unknown := parts.keys() - _REPLACEABLE:
            raise TypeError(f"Runtime has no {min(unknown)!r}.")
        self.context = context
        self.store = store
        vars(self).update(parts)

    @classmethod
    def _of(cls, task: Task) -> Runtime[Any]:
        """The runtime of a running task. It skips `__init__`, since a node may need one at every step."""
        runtime: Runtime[Any] = object.__new__(cls)
        place = task.run.place
        runtime._task = task
        runtime.context = place.context
        runtime.store = place.store
        return runtime

    @cached_property
    def stream_writer(self) -> Callable[[Any], None]:
        """Sends a chunk to the `custom` stream."""
        return partial(emit, self._task, "custom") if self._task else lambda chunk: None

    @cached_property
    def previous(self) -> Any:
        """In an entrypoint: what its last run on this thread saved."""
        for task in call_chain(self._task):
            blueprint = task.run.graph._blueprint
            if PREVIOUS_KEY in blueprint.key_ids:
                return task.run.machine.read(blueprint.stored_view, False).get(PREVIOUS_KEY)
        return None

    @cached_property
    def execution_info(self) -> ExecutionInfo | None:
        """The ids and the attempt of the running task, or None outside a graph."""
        task = self._task
        if task is None:
            return None
        place = task.run.place
        run_id = place.settings.get("run_id")
        return ExecutionInfo(
            checkpoint_id=_kernel.checkpoint_id(place.origin, task.ordinal),
            checkpoint_ns=f"{place.prefix}{task.node.stored_name}:{task.id}",
            task_id=task.id,
            thread_id=thread_id_of(place.settings),
            run_id=run_id and str(run_id),
            node_attempt=task.attempt,
            node_first_attempt_time=attempt_scope_of(task).first_attempt_time,
        )

    @cached_property
    def server_info(self) -> ServerInfo | None:
        """What a server has put in the run's `configurable`, or None if that names no assistant or graph."""
        given = self._task.run.place.settings["configurable"] if self._task else {}
        ids = (given.get("assistant_id"), given.get("graph_id"))
        user = given.get("langgraph_auth_user")
        if ids == (None, None) and user is None:
            return None
        assistant_id, graph_id = ("" if id is None else str(id) for id in ids)
        return ServerInfo(assistant_id, graph_id, user)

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

    def write(self, update: Mapping[str, Any]) -> None:
        """Update keys of the state from code that cannot return them, such as a tool.

        The writes commit with the node's result, and before it. Those of an effect are recorded with it.
        """
        stage_writes(self._current_task(), [[key, value] for key, value in update.items()])

    def read(self, key: str, default: Any = None) -> Any:
        """A key of the state, with what this task has given to `write` so far."""
        return read_staged(self._current_task(), key, default)

    def heartbeat(self) -> None:
        """Tell the node's idle timeout that it is making progress."""
        if self._task:
            show_progress(self._task, heartbeat=True)

    def override(self, **parts: Any) -> Runtime[Any]:
        """A copy with other values for some of the constructor's keywords."""
        runtime: Runtime[Any] = Runtime(**{"context": self.context, "store": self.store, **parts})
        runtime.__dict__ = {**vars(self), **vars(runtime)}
        return runtime

    def merge(self, other: Runtime[Any]) -> Runtime[Any]:
        """A copy with those of the other's context, store and stand-ins that are not None."""
        parts = {name: vars(other).get(name) for name in ("context", "store", *_REPLACEABLE)}
        return self.override(**{name: part for name, part in parts.items() if part is not None})

    def effect(self, key: str, function: Callable[[], T], *, safe_to_repeat: bool = False) -> T:
        """Call a function once, however often the node is retried or resumed.

        An effect is known by its task, its key, and how often this attempt has used that key. So coroutines
        of one node need distinct keys. Retries, resumes and edits of the newest checkpoint keep its identity,
        and a fork does not. Without a checkpointer, it is remembered only for the run's retries.

        If the function raises, the node gets that exception. If your code has found out that a request which
        timed out did fail, raise outside the `except` block, or the outcome counts as unknown.

        Args:
            key: Names the effect within the node.
            function: Does the work. It can pass `idempotency_key` on to the service that it calls.
            safe_to_repeat: Whether to call it again if it was cut off, so that its outcome is unknown.
                By default the run pauses with an `UnknownEffect` instead, until someone reconciles it.

        Returns:
            The function's result, or the recorded one if it has already run.
        """
        if self._task is None:
            return function()
        return Effect(self._current_task(), key, safe_to_repeat=safe_to_repeat).run(function)

    def aeffect(
        self, key: str, function: Callable[[], Awaitable[T]], *, safe_to_repeat: bool = False
    ) -> Awaitable[T]:
        """`effect` for an async function."""
        if self._task is None:
            return function()
        return Effect(self._current_task(), key, safe_to_repeat=safe_to_repeat).arun(function)

    def now(self) -> datetime:
        """The time in UTC. It is recorded, so a retry, a resume or a replay gets the same."""
        from datetime import datetime, timezone

        return self._recorded("now", lambda: datetime.now(timezone.utc))

    def random(self) -> Random:
        """A random generator whose seed is recorded, so a retry draws the same. It is not for secrets."""
        from random import Random

        return Random(self._recorded("random", lambda: os.urandom(16)))

    @property
    def idempotency_key(self) -> str:
        """A key for the running effect to pass on, which is the same each time that effect is tried."""
        return idempotency_key(self._current_task())

    def invoke_tool(self, name: str, request: Any) -> Any:
        """Call one of `compiled.tools`, as an effect. Raises HandlerError."""
        return self._handlers("tools", name).invoke(name, request)

    def invoke_tool_with_metadata(self, name: str, request: Any) -> Any:
        """`invoke_tool`, with the report of `compiled.tools.invoke_with_metadata`."""
        return self._handlers("tools", name).invoke_with_metadata(name, request)

    def invoke_model(self, name: str, prompt: Any, **options: Any) -> Any:
        """Call one of `compiled.models`. A node that runs again gets the same reply. Raises HandlerError."""
        return self._handlers("models", name).invoke(name, prompt, **options)

    def invoke_model_with_metadata(self, name: str, prompt: Any, **options: Any) -> Any:
        """`invoke_model`, with the report of `compiled.models.invoke_with_metadata`."""
        return self._handlers("models", name).invoke_with_metadata(name, prompt, **options)

    def _recorded(self, key: str, look: Callable[[], T]) -> T:
        """What `look` gave when the task first asked, so that each later attempt sees the same."""
        if self._task is None:
            return look()
        return Effect(self._current_task(), key, safe_to_repeat=True, acts_on_answers=False).run(look)

    def _handlers(self, kind: str, name: str) -> Any:
        """The "tools" or the "models" of the nearest graph that has the name, or else the root's."""
        layers = [getattr(task.run.graph, kind) for task in call_chain(self._current_task())]
        return next((layer for layer in layers if layer.describe(name)), layers[-1])

    def _current_task(self) -> Task:
        """The node's task or, inside an effect, that effect's branch of it."""
        running = current_task.get()
        if self._task is None or running is None or running.run is not self._task.run:
            return self._task or running_task("This part of Runtime")
        return running


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """The running node's Runtime, for code that is not handed it.

    Args:
        context_schema: Only tells a type checker what the context is.

    Raises:
        RuntimeError: No node is running.
    """
    return Runtime._of(running_task("get_runtime()"))
