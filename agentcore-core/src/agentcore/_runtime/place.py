"""Where a run belongs: its thread, its namespace, and what it inherits from the task that calls it."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Final

from agentcore import _kernel
from agentcore._journal.log.ids import origin_of
from agentcore._kernel import Task, current_task
from agentcore._runtime import settings as configs
from agentcore._runtime.callbacks.detection import running_config
from agentcore._runtime.chain_retries import note_subgraph, retries_around
from agentcore._runtime.settings import Config
from agentcore._runtime.tasks.scope import call_chain, is_wanted, scope_of
from agentcore._types.controls import Command
from agentcore.errors import NotRecorded, RunCancelled

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore.cache.base import BaseCache
    from agentcore.store.base import BaseStore

_TASK_ID = re.compile(r":[0-9a-f-]{36}")

_run_numbers = itertools.count(10**11)  # Twelve digits, which make a made-up id as long as a UUID's.
_process_id = [os.urandom(10).hex()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _process_id.append(os.urandom(10).hex()))


def session_namespace(namespace: str) -> str:
    """The namespace without the ids of tasks, which is the same for every call."""
    return _TASK_ID.sub("", namespace)


@dataclass(slots=True)
class Place:
    """Where a run belongs. It is settled before the run starts, and never changes.

    The fields are `Final`, since `frozen=True` would add a fifth to a subgraph's step.
    """

    thread_id: Final[str]
    namespace: Final[str]
    origin: Final[str]
    """What the ids of its checkpoints and tasks derive from."""
    settings: Final[Config]
    context: Final[Any]
    store: Final[BaseStore | None]
    cache: Final[BaseCache | None]
    is_anonymous: Final[bool] = False
    """It is a root whose thread id is made up, since its graph has no checkpointer."""
    caller: Final[Task | None] = None
    """The task that runs it as a subgraph. A root has none."""
    call: Final[int] = 0
    """Which of the calling task's subgraphs this is."""
    is_session: Final[bool] = False
    """Its state lasts from one call to the next."""
    host: Final[Task | None] = None
    """The task that has started its root on a thread of its own, if that task is being streamed."""

    @property
    def prefix(self) -> str:
        """What the namespaces of its tasks start with."""
        return f"{self.namespace}|" if self.namespace else ""

    @property
    def call_id(self) -> str:
        """Tells this call of a subgraph from every other in the thread. It is empty for a root."""
        return f"{self.caller.activation}|{self.call}" if self.caller else ""

    def parent_checkpoints(self) -> dict[str, str]:
        """By namespace, the checkpoint that each of its callers runs from, the root's first."""
        return {
            task.run.place.namespace: _kernel.checkpoint_id(task.run.place.origin, task.ordinal)
            for task in reversed(call_chain(self.caller))
        }


def place_of(
    graph: Executable, input: Any, config: Config | None, context: Any = None, session: str | None = None
) -> Place:
    """The place of a call: under the task that makes it, or else at the root of a thread.

    A `session` names a subgraph's lasting state.
    """
    running = current_task.get()
    if (running or config) and (caller := find_caller(graph, config)):
        return _place_under(caller, graph, config, context, session)
    if running and running.run.journal.is_replay:
        raise NotRecorded("It ran a graph on a thread of its own, outside any effect.")

    settings = configs.DEFAULTS
    if around := running_config():
        settings = configs.merge(settings, configs.inherited_by_root(around, config))
    if graph.config:
        settings = configs.merge(settings, graph.config)
    if config:
        settings = configs.merge(settings, config)
    thread_id = None
    is_anonymous = True
    if graph.checkpointer or graph._has_sessions or graph._own_threads.waiting:
        thread_id, is_anonymous = _existing_thread(graph, input, settings)
    if thread_id is None:
        thread_id = f"{_process_id[-1]}{next(_run_numbers)}"
    if graph.context_schema is not None:
        context = typed_context(graph, context)
    origin = origin_of(thread_id, "")
    place = Place(thread_id, "", origin, settings, context, graph.store, graph.cache, is_anonymous)
    return replace(place, host=running) if running and running.run.streams else place


def _existing_thread(graph: Executable, input: Any, settings: Config) -> tuple[str | None, bool]:
    """The thread that a root's call names or continues, if any, and whether the root is anonymous."""
    if graph.checkpointer is True:
        raise RuntimeError("checkpointer=True is for subgraphs. Give this graph a checkpointer of its own.")
    if graph.checkpointer:
        return configs.require_thread_id(settings), False
    given = configs.thread_id_of(settings)
    if (input is None or isinstance(input, Command)) and (held := graph._own_threads.find(given)):
        return held, True
    if graph._has_sessions and given is not None:
        return given, False
    return None, True


def _place_under(
    caller: Task, graph: Executable, config: Config | None, context: Any, session: str | None
) -> Place:
    """The place of a subgraph, which inherits from the task that calls it."""
    if not is_wanted(caller):
        raise RunCancelled
    parent = caller.run
    above = parent.place

    settings = above.settings
    around = running_config()
    if around and around is not config and _is_from_runnable_in(caller, around):
        settings = configs.merge(settings, configs.inherited(around))
    if graph.config:
        settings = configs.merge(settings, graph.config)
    if metadata := caller.node.metadata:
        settings = configs.merge(settings, {"metadata": metadata})
    if config:
        settings = configs.merge(settings, config)
    if settings["configurable"]:
        settings = configs.without_address(settings)

    if context is None:
        context = above.context
    if graph.context_schema is not None:
        context = typed_context(graph, context)
    store = above.store
    cache = above.cache
    # A replay must not reach the graph's own store or cache.
    if store is None and graph.store is not None and not parent.journal.is_replay:
        store = graph.store
    if cache is None and graph.cache is not None and not parent.journal.is_replay:
        cache = graph.cache

    if retries_around.get():
        note_subgraph(caller)
    call = parent.machine.count_subgraph(caller)
    namespace = parent.machine.namespace_of(caller)
    if call:
        namespace += f"|{call}"
    is_session = session is not None or graph.checkpointer is True
    if is_session:
        namespace = session_namespace(namespace) + ("" if session is None else f":@{session}")
    thread_id = above.thread_id
    origin = origin_of(thread_id, namespace)
    return Place(
        thread_id,
        namespace,
        origin,
        settings,
        context,
        store,
        cache,
        False,
        caller,
        call,
        is_session,
        above.host,
    )


def _is_from_runnable_in(task: Task, config: Config) -> bool:
    """Whether a config is that of a tool or a chain which the task has called, and so may add to its own."""
    owner = config.get("configurable", {}).get(configs.TASK_KEY)
    if owner is None or config is owner.run.machine.config_of(owner):
        return False
    return scope_of(owner).task_id == scope_of(task).task_id


def typed_context(graph: Executable, context: Any) -> Any:
    """The context, as the graph's `context_schema` if it was given as a dict."""
    if graph.context_schema is not None and type(context) is dict:
        return graph.context_schema(**context)
    return context


def find_caller(graph: Executable, config: Config | None) -> Task | None:
    """The task that makes a run a subgraph. A config with a thread of its own starts a separate run."""
    task = current_task.get()
    if config and isinstance(config, dict) and (configurable := config.get("configurable")):
        if (given := configurable.get(configs.TASK_KEY)) is not None:
            # Inside one of the task's effects, the running branch says more than the config does.
            if task is None or scope_of(task).task_id != scope_of(given).task_id:
                task = given
            callers_thread = task.run.place.settings["configurable"].get("thread_id")
            if graph.checkpointer and configurable.get("thread_id") != callers_thread:
                return None
        elif (
            configurable.get("thread_id") is not None
            or configurable.get("checkpoint_id")
            or configurable.get("checkpoint_ns")
        ):
            return None
    if task is not None and not task.run.is_open and not task.run.was_stopped:
        return None  # An OS thread or an asyncio task has outlived the run that started it.
    return task
