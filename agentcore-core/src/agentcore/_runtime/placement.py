"""Where a run belongs: its thread, its namespace, and what it inherits from the task that calls it."""

from __future__ import annotations

import itertools
import os
import re
import sys
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._controls import Command
from agentcore._kernel import Task, current_task
from agentcore._runtime import settings as configs
from agentcore._runtime.scope import check_wanted, lineage, scope_of
from agentcore._runtime.settings import Config

if TYPE_CHECKING:
    from agentcore._runtime.backlog import Backlog
    from agentcore._runtime.blueprint import Executable
    from agentcore._runtime.inspection import Address
    from agentcore._runtime.streams import Stream
    from agentcore.cache.base import BaseCache
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore

_TASK_ID = re.compile(r":[0-9a-f-]{36}")

_run_numbers = itertools.count(10**11)  # Twelve digits, which make a made-up id as long as a UUID's.
_process_id = [os.urandom(10).hex()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _process_id.append(os.urandom(10).hex()))


def session_namespace(namespace: str) -> str:
    """Without the ids of tasks, a namespace is the same for every call."""
    return _TASK_ID.sub("", namespace)


class Placement:
    """The part of a Run that is settled before it starts. One of the `place_` methods fills it in."""

    # Every run reads these, and an attribute is found fastest if its class has no default for it.
    graph: Executable
    settings: Config
    thread_id: str
    """Made up, if the graph has no checkpointer."""
    namespace: str
    origin: str
    """What the ids of its checkpoints and tasks derive from."""
    context: Any
    store: BaseStore | None
    cache: BaseCache | None
    saver: BaseCheckpointSaver | None
    durability: str
    streams: tuple[Stream, ...]
    is_replay: bool
    backlog: Backlog | None
    caller: Task | None
    call: int
    """Which of the calling task's subgraphs this is."""

    is_anonymous = False
    """Its thread is in the graph's own memory, under a made-up id."""
    is_session = False

    def place_as_root(self, input: Any, config: Config | None, context: Any) -> None:
        graph = self.graph
        settings = configs.merge(configs.DEFAULTS, graph.config) if graph.config else configs.DEFAULTS
        self.settings = configs.merge(settings, config) if config else settings
        self.context, self.store, self.cache = context, graph.store, graph.cache
        if (checkpointer := graph.checkpointer) is True:
            raise RuntimeError(
                "checkpointer=True is for subgraphs. Give this graph a checkpointer of its own."
            )
        if checkpointer:
            self.saver, self.thread_id = checkpointer, configs.require_thread_id(self.settings)
            return
        self.saver, self.thread_id = None, f"{_process_id[-1]}{next(_run_numbers)}"
        if graph._has_sessions or graph._holding.waiting:
            given = configs.thread_id_of(self.settings)
            if (input is None or isinstance(input, Command)) and (held := graph._holding.find(given)):
                self.use_held_thread(held)
            elif graph._has_sessions and given is not None:
                self.saver, self.thread_id = graph._holding.saver, given
            elif graph._has_sessions:
                self.use_held_thread(self.thread_id)

    def place_under(self, caller: Task, config: Config | None, context: Any, session: str | None) -> None:
        graph, parent = self.graph, caller.run
        check_wanted(caller)
        self.caller, self.thread_id, self.durability = caller, parent.thread_id, parent.durability
        settings = configs.merge(parent.settings, graph.config) if graph.config else parent.settings
        if metadata := caller.node.metadata:
            settings = configs.merge(settings, {"metadata": metadata})
        settings = configs.merge(settings, config) if config else settings
        self.settings = configs.without_address(settings) if settings["configurable"] else settings
        self.backlog = parent.backlog
        self.context = parent.context if context is None else context
        is_replay = self.is_replay = parent.is_replay
        self.store = graph.store if parent.store is None and not is_replay else parent.store
        self.cache = graph.cache if parent.cache is None and not is_replay else parent.cache
        self.saver = None if graph.checkpointer is False else parent.saver
        if parent.streams:
            self.streams = tuple(stream for stream in parent.streams if stream.subgraphs or graph._is_inline)

        self.call, self.namespace = parent.machine.count_subgraph(caller), parent.machine.namespace_of(caller)
        if self.call:
            self.namespace += f"|{self.call}"
        if session is not None or graph.checkpointer is True:
            self.is_session = True
            self.namespace = session_namespace(self.namespace) + ("" if session is None else f":@{session}")

    def place_at(self, address: Address, context: Any) -> None:
        """For an edit or a replay, which reaches into a namespace without a caller."""
        self.settings, self.context = address.settings, context
        self.store, self.cache = address.root.store, None
        self.saver, self.thread_id, self.namespace = address.saver, address.thread, address.namespace

    def use_held_thread(self, thread_id: str) -> None:
        self.saver, self.thread_id = self.graph._holding.saver, thread_id
        self.is_anonymous, self.durability = True, "exit"

    @property
    def prefix(self) -> str:
        """What the namespaces of its tasks start with."""
        return f"{self.namespace}|" if self.namespace else ""

    @property
    def call_id(self) -> str:
        return f"{self.caller.activation}|{self.call}" if self.caller else ""

    @property
    def config(self) -> dict[str, Any]:
        """What all of its tasks' configs share. The kernel asks once, when a task first needs its own.

        It copies `metadata` and `configurable` for each task.
        """
        settings = self.settings
        config = {**settings}
        config["tags"] = [*settings["tags"]]
        if settings["configurable"]:
            config["configurable"] = configs.without_address(settings)["configurable"]
            config["metadata"] = {**configs.identifiers(settings), **settings["metadata"]}
        if self.namespace:
            metadata = config["metadata"] = {**config["metadata"]}
            metadata["checkpoint_ns"] = self.namespace
        for stream in self.streams:
            config["callbacks"] = stream.add_callbacks(config["callbacks"])
        if self.saver is not None and "langgraph.pregel" in sys.modules:
            config["callbacks"] = self._guarded(config["callbacks"])
        return config

    def _guarded(self, callbacks: Any) -> Any:
        """With the handler that refuses a graph of LangGraph's, if the root has a checkpointer."""
        from agentcore._runtime.foreign_graphs import foreign_graph_type

        root = lineage(self.caller)[-1].run if self.caller else self
        if not (root.graph.checkpointer and foreign_graph_type()):
            return callbacks
        from agentcore._runtime.foreign_calls import GUARD
        from agentcore._runtime.langchain_tokens import with_handler

        return with_handler(callbacks, GUARD)

    def parent_checkpoints(self) -> dict[str, str]:
        callers = reversed(lineage(self.caller))
        return {task.run.namespace: _kernel.checkpoint_id(task.run.origin, task.ordinal) for task in callers}


def find_caller(graph: Executable, config: Config | None) -> Task | None:
    """The task that makes a run a subgraph. A config with a thread of its own starts a separate run."""
    task = current_task.get()
    if config and isinstance(config, dict) and (place := config.get("configurable")):
        if (given := place.get(configs.TASK_KEY)) is not None:
            # Inside one of the task's effects, the running branch says more than the config does.
            if task is None or scope_of(task).task_id != scope_of(given).task_id:
                task = given
            callers_thread = task.run.settings["configurable"].get("thread_id")
            if graph.checkpointer and place.get("thread_id") != callers_thread:
                return None
        elif place.get("thread_id") is not None or place.get("checkpoint_id") or place.get("checkpoint_ns"):
            return None
    if task is not None and not task.run.is_open and not task.run.was_stopped:
        return None  # A thread or an asyncio task has outlived the run that started it.
    return task
