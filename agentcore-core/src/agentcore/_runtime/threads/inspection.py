"""Reads a thread from outside a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from agentcore import _kernel
from agentcore._journal.log import descriptions
from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.ids import ordinal_of, origin_of
from agentcore._journal.values.keys import ROOT
from agentcore._kernel import Machine, Task
from agentcore._runtime import settings as configs
from agentcore._runtime.executable import Executable
from agentcore._runtime.place import Place, session_namespace, typed_context
from agentcore._runtime.recording.restoring import recall, restore
from agentcore._runtime.settings import Config
from agentcore._runtime.streams.reporter import as_result, subgraph_address
from agentcore._runtime.threads import unknown_graphs
from agentcore._types.snapshots import PregelTask, StateSnapshot
from agentcore.constants import START
from agentcore.errors import UnknownNodeError

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver


class Address:
    """The namespace of a thread that a config names, and the graph that runs in it."""

    def __init__(self, graph: Executable, config: Config, saver: BaseCheckpointSaver | None = None) -> None:
        self.root = graph
        self.config = config
        self.settings = configs.merge(configs.merge(configs.DEFAULTS, graph.config), config)
        configurable = self.settings["configurable"]
        caller = configurable.get(configs.TASK_KEY)
        self.namespace: str = configurable.get("checkpoint_ns") or ""
        self.graph = graph
        self.is_graph_known = True
        """If not, `graph` is the root's, and only the namespace's records say what runs there."""
        if caller and not isinstance(graph.checkpointer, bool) and graph.checkpointer:
            self.namespace = ""  # A node has asked its own graph about the thread.
        elif caller:  # A node has asked about the subgraph that it calls.
            saver = caller.run.journal.saver
        elif inner := _graph_in(graph, self.namespace):
            self.graph = inner
        else:
            self.is_graph_known = False
        if self.graph.checkpointer is True:
            self.namespace = session_namespace(self.namespace)
        found = saver or graph.checkpointer or (graph._has_sessions and graph._own_threads.saver)
        if isinstance(found, bool) or found is None:
            raise ValueError("No checkpointer set. Threads need one: compile(checkpointer=InMemorySaver()).")
        self.saver: BaseCheckpointSaver = found
        self.thread = configs.require_thread_id(self.settings)
        self.checkpoint_id: str | None = configurable.get("checkpoint_id")

    def reader(self, *, near_checkpoint: bool = False) -> CheckpointReader:
        """The namespace's checkpoints, or with `near_checkpoint` only those up to the one that is named."""
        # One past it, because a step's only task is stored in the checkpoint that follows.
        upto = ordinal_of(self.checkpoint_id) + 1 if near_checkpoint and self.checkpoint_id else None
        return CheckpointReader(self.saver, self.thread, self.namespace, upto)

    def place(self, context: Any = None) -> Place:
        """The place of an edit or a replay, which reaches into the namespace without a caller."""
        return Place(
            self.thread,
            self.namespace,
            origin_of(self.thread, self.namespace),
            self.settings,
            typed_context(self.graph, context),
            self.root.store,
            cache=None,
        )

    def load(self, saved: StoredCheckpoint) -> Machine:
        """A machine at that checkpoint, to read from. It belongs to no run."""
        machine = Machine(self.graph._program, None, origin_of(self.thread, self.namespace), None, 0)
        restore(machine, self.graph._blueprint, saved, saved.image().values(), saved.ordinal)
        return machine


def node_path(namespace: str) -> str:
    """The names of the nodes that lead to a namespace, as in "outer|inner"."""
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))


def _graph_in(graph: Executable, namespace: str) -> Executable | None:
    """The subgraph that runs in a namespace, if its node's code names it."""
    for name in node_path(namespace).split("|") if namespace else ():
        blueprint = graph._blueprint
        if name.isdigit() and name not in blueprint.node_ids:
            continue  # A task's second call.
        node_id = blueprint.node_ids.get(name)
        inner = None if node_id is None else blueprint.nodes[node_id].find_subgraph()
        if inner is None:
            return None
        graph = inner
    return graph


def get_state(address: Address, *, subgraphs: bool) -> StateSnapshot:
    """The snapshot at an address. That of an unknown thread is empty."""
    if saved := address.reader(near_checkpoint=True).find(address.checkpoint_id):
        return _snapshot(address, saved, is_live=address.checkpoint_id is None, subgraphs=subgraphs)
    config = {
        **address.config,
        "configurable": {**address.config.get("configurable", {}), "thread_id": address.thread},
    }
    if address.namespace:
        config["configurable"]["checkpoint_ns"] = address.namespace
    return StateSnapshot({}, (), config, None, None, None, (), ())


def get_history(
    address: Address, filter: Config | None, before: Config | None, limit: int | None
) -> Iterator[StateSnapshot]:
    """The snapshots of an address's checkpoints, newest first."""
    reader = descriptions.reader_before(address.reader(near_checkpoint=True), before)
    for saved in descriptions.select(reader, address.settings, filter, before, limit):
        yield _snapshot(address, saved, is_live=False, subgraphs=False)


class _StepState(NamedTuple):
    """What a checkpoint says, once its graph has been applied to it."""

    values: Any
    planned: list[Task]
    finished: set[str]
    """The ids of the tasks whose writes are in `values`."""


def _read(address: Address, saved: StoredCheckpoint, *, is_live: bool) -> _StepState:
    blueprint = address.graph._blueprint
    machine = address.load(saved)
    planned = machine.tasks()
    values = machine.read(blueprint.state_view, False)
    finished = set()
    if is_live:
        recall(machine, saved, blueprint)
        with suppress(Exception):  # Writes that cannot commit must not hide the thread.
            values = machine.read(blueprint.state_view, True)
            finished = {task.id for task in machine.tasks() if task.status == _kernel.TASK_DONE}
        if len(finished) == len(planned):  # A crash came before the commit, so the thread must not look done.
            finished = set()
    return _StepState(blueprint.unwrap(blueprint.state_view, values), planned, finished)


def _read_without_graph(address: Address, saved: StoredCheckpoint) -> _StepState:
    """Without the reducers, no finished task's writes can be applied."""
    planned = unknown_graphs.planned_at(saved, origin_of(address.thread, address.namespace))
    return _StepState(unknown_graphs.shown(saved.image().values().items()), planned, set())


def _snapshot(address: Address, saved: StoredCheckpoint, *, is_live: bool, subgraphs: bool) -> StateSnapshot:
    """A checkpoint as it was saved, or with `is_live` as far as its step has come since."""
    is_known = address.is_graph_known
    try:
        reading = _read(address, saved, is_live=is_live) if is_known else _read_without_graph(address, saved)
    except UnknownNodeError:
        if is_live:
            raise
        is_known = False  # The past has a node that is gone.
        reading = _read_without_graph(address, saved)
    # Sends come first, then the nodes in the order that they were added.
    planned = sorted(reading.planned, key=lambda task: (task.send is None, task.send_index or 0, task.origin))
    settled = saved.settled_tasks()

    def describe(task: Task) -> PregelTask:
        key = (task.node.stored_name, task.send_index)
        entry = settled.get(key)
        result = None
        if entry and entry.status == "done":
            writes = Outcome(*entry.detail).writes
            result = _result(address.graph, writes) if is_known else unknown_graphs.shown(writes)
        elif is_known and task.node.name == START and any(c.header.source == "loop" for c in saved.children):
            result = _result(address.graph, address.graph._blueprint.input_writes(saved.agenda.inputs[0]))
        return PregelTask(
            task.id,
            task.node.name,
            task.node.path if task.send_index is None else ("__pregel_push", task.send_index, False),
            entry.detail if entry and entry.status == "failed" else None,
            tuple(saved.notes.open_questions(key) if is_live else saved.notes.asked.get(key, ())),
            _subgraph_snapshot(address, saved, task) if subgraphs else _subgraph_config(address, task),
            result,
        )

    tasks = tuple(map(describe, planned))
    return StateSnapshot(
        reading.values,
        tuple(task.name for task in tasks if task.id not in reading.finished),
        descriptions.config_of(saved),
        descriptions.metadata_of(saved),
        descriptions.time_of(saved),
        descriptions.parent_config_of(saved),
        tasks,
        tuple(question for task in tasks for question in task.interrupts),
    )


def _subgraph_config(address: Address, task: Task) -> dict[str, Any] | None:
    return subgraph_address(address.thread, address.namespace, task) if task.node.find_subgraph() else None


def _subgraph_snapshot(address: Address, saved: StoredCheckpoint, task: Task) -> StateSnapshot | None:
    """That of the subgraph which the task's code names, or else of one that the task has called."""
    config = subgraph_address(address.thread, address.namespace, task)
    place = config["configurable"]
    if not task.node.find_subgraph():
        place["checkpoint_ns"] = unknown_graphs.namespace_called_by(task, saved, place["checkpoint_ns"])
        if place["checkpoint_ns"] is None:
            return None
    return get_state(Address(address.root, config, address.saver), subgraphs=True)


def _result(graph: Executable, writes: Sequence[Sequence[Any]]) -> Any:
    result = as_result(graph._blueprint.public(writes))
    blueprint = graph._blueprint
    return result.get(ROOT) if blueprint.views[blueprint.state_view].is_root else result
