"""Runs a case's source on one engine, and records what a user could see of it."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import itertools
import linecache
import re
import sys
import types
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.channels import NamedBarrierValue, NamedBarrierValueAfterFinish
from langgraph.errors import GraphInterrupt, ParentCommand

from .programs import PRELUDE, source_of

_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_tracer = ContextVar("tracer", default=None)
register_configure_hook(_tracer, inheritable=True)


@dataclass
class Sight:
    """What an operation gave, and the thread after it."""

    error: BaseException | None = None
    out: list = field(default_factory=list)
    """The result, or the chunks."""
    ran: list = field(default_factory=list)
    """Each node function that started, with its input."""
    state: Any = None
    history: list = field(default_factory=list)
    """Oldest first."""
    unreadable: Exception | None = None
    """What `get_state` or `get_state_history` raised."""

    def without_thread(self):
        return Sight(self.error, self.out, self.ran)


class Engine:
    def __init__(self, name, graph):
        self._has_thread = graph.checkpointer
        self.program = _load(PRELUDE.replace("{engine}", name) + source_of(graph))
        self.sight = Sight()

    def perform(self, source):
        program, sight = self.program, Sight()
        program.out, program.ran = sight.out, sight.ran
        try:
            exec(source, vars(program))
        except Exception as error:
            sight.error = error
        try:
            if self._has_thread:
                sight.history = list(program.graph.get_state_history(program.thread))[::-1]
                sight.state = program.graph.get_state(program.thread, subgraphs=True)
        except Exception as error:
            sight.unreadable = error
        self.sight = sight
        return sight


def _load(source):
    """As a module with readable source: that is how an engine finds the subgraph that a function calls."""
    module = sys.modules["differential_case"] = types.ModuleType("differential_case")
    linecache.cache["<case>"] = (len(source), None, source.splitlines(keepends=True), "<case>")
    exec(compile(source, "<case>", "exec", dont_inherit=True), vars(module))
    return module


@dataclass
class TaskRun:
    """One task that LangGraph started."""

    name: str
    id: str
    namespace: str
    """Of the graph that it is in."""
    step: int
    is_send: bool
    started: int
    ended: float = float("inf")
    signal: BaseException | None = None

    @property
    def outcome(self):
        if self.signal is None:
            return "done"
        outcomes = {GraphInterrupt: "paused", ParentCommand: "exited", asyncio.CancelledError: "cancelled"}
        return outcomes.get(type(self.signal), "failed")

    @property
    def questions(self):
        """A task that is paused with none has a subgraph at a breakpoint."""
        return self.signal.args[0] if self.outcome == "paused" else ()

    def contains(self, other):
        is_inside = f"{other.name}_".startswith(f"{self.name}_")
        return is_inside and self.started <= other.started < self.ended

    def is_beside(self, other):
        return self is not other and (self.namespace, self.step) == (other.namespace, other.step)


class Oracle(Engine):
    """LangGraph, with a callback that tells which tasks an operation ran, and which of them side by side."""

    def __init__(self, graph):
        super().__init__("langgraph", graph)
        self.tasks = []

    def perform(self, source):
        token = _tracer.set(tracer := _Tracer())
        try:
            with _saved_by_value(NamedBarrierValue), _saved_by_value(NamedBarrierValueAfterFinish):
                return super().perform(source)
        finally:
            _tracer.reset(token)
            self.tasks = list(tracer.tasks.values())


def _saved_by_value(join):
    """LangGraph saves a join's live set in the background, so a checkpoint may show arrivals of later steps.

    This gives the result that it has when its writer wins that race.
    """
    save = join.checkpoint
    return mock.patch.object(join, "checkpoint", lambda self: copy.deepcopy(save(self)))


class _Tracer(BaseCallbackHandler):
    run_inline = True

    def __init__(self):
        self.tasks, self._clock = {}, itertools.count()

    def on_chain_start(self, serialized, inputs, *, run_id, tags, metadata, name=None, **_):
        if name == metadata.get("langgraph_node") and any(tag.startswith("graph:step:") for tag in tags):
            namespace, _, id = metadata["langgraph_checkpoint_ns"].rpartition("|")
            is_send = metadata["langgraph_path"][0] == "__pregel_push"
            self.tasks[run_id] = TaskRun(
                name, id, namespace, metadata["langgraph_step"], is_send, next(self._clock)
            )

    def on_chain_end(self, outputs, *, run_id, **_):
        self.on_chain_error(None, run_id=run_id)

    def on_chain_error(self, error, *, run_id, **_):
        if isinstance(error, ParentCommand) and any(error is each.signal for each in [*self.tasks.values()]):
            error = None  # For the task that called the subgraph, it is the result.
        if task := self.tasks.get(run_id):
            task.signal, task.ended = error, next(self._clock)


def plain(value, checkpoints):
    """The value without the engine's own classes, ids and times. A checkpoint's id becomes its number."""

    def convert(value, key=None):
        if key in ("created_at", "timestamp"):
            return value and "TIME"
        if key == "error" and isinstance(value, str):
            return value.partition("(")[0]  # A stored error is its repr, and only types are compared.
        if isinstance(value, str):
            return checkpoints.get(value) or _ID.sub("ID", value)
        if isinstance(value, BaseException):
            return type(value).__name__
        if dataclasses.is_dataclass(value):
            names = (each.name for each in dataclasses.fields(value))
            return {
                "class": type(value).__name__,
                **{name: convert(getattr(value, name), name) for name in names},
            }
        if hasattr(value, "_asdict"):
            return convert(value._asdict())
        if isinstance(value, dict):
            public = (pair for pair in value.items() if not pair[0].startswith("__pregel_"))
            return dict(sorted((convert(key), convert(item, key)) for key, item in public))
        if isinstance(value, (list, tuple)):
            items = [convert(item) for item in value]
            if key in ("__interrupt__", "interrupts"):  # Parallel tasks ask in the order that they get to it.
                items.sort(key=repr)
            return type(value)(items)
        return value

    return convert(value)
