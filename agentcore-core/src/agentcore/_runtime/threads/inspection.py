"""Reads a thread from outside a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcore import _kernel
from agentcore._journal.log import descriptions
from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.history import Saved, Trail
from agentcore._journal.log.ids import ordinal_of, origin_of
from agentcore._kernel import Machine, Task
from agentcore._runtime import settings as configs
from agentcore._runtime.blueprint import ROOT, Executable
from agentcore._runtime.place import session_namespace
from agentcore._runtime.recording.opening import recall, restore
from agentcore._runtime.settings import Config
from agentcore._runtime.streams.reporter import as_result, subgraph_address
from agentcore._types.snapshots import PregelTask, StateSnapshot
from agentcore.constants import START

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver


class Address:
    """The namespace of a thread that a config names, and the graph that runs in it."""

    def __init__(self, graph: Executable, config: Config, saver: BaseCheckpointSaver | None = None) -> None:
        self.root, self.config = graph, config
        self.settings = configs.merge(configs.merge(configs.DEFAULTS, graph.config), config)
        place = self.settings["configurable"]
        caller = place.get(configs.TASK_KEY)
        self.namespace: str = place.get("checkpoint_ns") or ""
        self.graph = graph
        if caller and not isinstance(graph.checkpointer, bool) and graph.checkpointer:
            self.namespace = ""  # A node has asked its own graph about the thread.
        elif caller:  # A node has asked about the subgraph that it calls.
            saver = caller.run.journal.saver
        else:
            self.graph = _graph_in(graph, self.namespace)
        if self.graph.checkpointer is True:
            self.namespace = session_namespace(self.namespace)
        found = saver or graph.checkpointer or (graph._has_sessions and graph._holding.saver)
        if isinstance(found, bool) or found is None:
            raise ValueError("No checkpointer set. Threads need one: compile(checkpointer=InMemorySaver()).")
        self.saver: BaseCheckpointSaver = found
        self.thread = configs.require_thread_id(self.settings)
        self.checkpoint_id: str | None = place.get("checkpoint_id")

    def trail(self, *, near_checkpoint: bool = False) -> Trail:
        # One past it, because a step's only task is stored in the checkpoint that follows.
        upto = ordinal_of(self.checkpoint_id) + 1 if near_checkpoint and self.checkpoint_id else None
        return Trail(self.saver, self.thread, self.namespace, upto)

    def load(self, saved: Saved) -> Machine:
        machine = Machine(self.graph._program, None, origin_of(self.thread, self.namespace), None, 0)
        restore(machine, saved, saved.image().values(), saved.ordinal)
        return machine


def _graph_in(graph: Executable, namespace: str) -> Executable:
    for part in namespace.split("|") if namespace else ():
        name, blueprint = part.partition(":")[0], graph._blueprint
        if name.isdigit() and name not in blueprint.node_ids:
            continue  # A task's second call.
        inner = (
            blueprint.nodes[blueprint.node_ids[name]].find_subgraph() if name in blueprint.node_ids else None
        )
        if inner is None:
            raise ValueError(
                f"Subgraph {session_namespace(namespace)} not found: {name!r} names no graph in its code."
            )
        graph = inner
    return graph


def get_state(place: Address, *, subgraphs: bool) -> StateSnapshot:
    if saved := place.trail(near_checkpoint=True).find(place.checkpoint_id):
        return _snapshot(place, saved, is_live=place.checkpoint_id is None, subgraphs=subgraphs)
    config = {
        **place.config,
        "configurable": {**place.config.get("configurable", {}), "thread_id": place.thread},
    }
    if place.namespace:
        config["configurable"]["checkpoint_ns"] = place.namespace
    return StateSnapshot({}, (), config, None, None, None, (), ())


def get_history(
    place: Address, filter: Config | None, before: Config | None, limit: int | None
) -> Iterator[StateSnapshot]:
    trail = descriptions.trail_before(place.trail(near_checkpoint=True), before)
    for saved in descriptions.select(trail, place.settings, filter, before, limit):
        yield _snapshot(place, saved, is_live=False, subgraphs=False)


def _snapshot(place: Address, saved: Saved, *, is_live: bool, subgraphs: bool) -> StateSnapshot:
    """Live, it shows the step as far as it has come. Otherwise it shows the checkpoint as it was saved."""
    blueprint, machine = place.graph._blueprint, place.load(saved)
    # Sends come first, then the nodes in the order that they were added.
    planned = sorted(machine.tasks(), key=lambda task: (task.send is None, task.send_index or 0, task.origin))
    settled = saved.settled_tasks()
    values, finished = machine.read(blueprint.state_view, False), set()
    if is_live:
        recall(machine, saved, blueprint)
        with suppress(Exception):  # Writes that cannot commit must not hide the thread.
            values = machine.read(blueprint.state_view, True)
            finished = {task.id for task in machine.tasks() if task.status == _kernel.TASK_DONE}
        if len(finished) == len(planned):  # A crash came before the commit, so the thread must not look done.
            finished = set()

    def describe(task: Task) -> PregelTask:
        key = (task.node.stored_name, task.send_index)
        entry, state, result = settled.get(key), None, None
        if entry and entry.status == "done":
            result = _result(place.graph, Outcome(*entry.detail).writes)
        elif task.node.name == START and any(child.header.source == "loop" for child in saved.children):
            result = _result(place.graph, _input_writes(place.graph, saved.agenda.inputs[0]))
        if task.node.find_subgraph():
            state = subgraph_address(place.thread, place.namespace, task)
            if subgraphs:
                state = get_state(Address(place.root, state, place.saver), subgraphs=True)  # type: ignore[assignment]
        return PregelTask(
            task.id,
            task.node.name,
            task.node.path if task.send_index is None else ("__pregel_push", task.send_index, False),
            entry.detail if entry and entry.status == "failed" else None,
            tuple(saved.notes.open_questions(key) if is_live else saved.notes.asked.get(key, ())),
            state,
            result,
        )

    tasks = tuple(map(describe, planned))
    return StateSnapshot(
        blueprint.unwrap(blueprint.state_view, values),
        tuple(task.name for task in tasks if task.id not in finished),
        descriptions.config_of(saved),
        descriptions.metadata_of(saved),
        descriptions.time_of(saved),
        descriptions.parent_config_of(saved),
        tasks,
        tuple(question for task in tasks for question in task.interrupts),
    )


def _result(graph: Executable, writes: Sequence[Sequence[Any]]) -> Any:
    result, blueprint = as_result(graph._blueprint.public(writes)), graph._blueprint
    return result.get(ROOT) if blueprint.views[blueprint.state_view].is_root else result


def _input_writes(graph: Executable, input: Any) -> list[Sequence[Any]]:
    """The start node's writes are not stored, since the input says as much."""
    blueprint = graph._blueprint
    view = blueprint.views[blueprint.input_view]
    names = {blueprint.keys[index].name for index in view.keys}
    return [
        write for write in blueprint.nodes[0].interpret(input).writes if view.is_open or write[0] in names
    ]
