"""One operation as it went on LangGraph, and the questions that can be asked about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import takewhile

from .engines import Sight, TaskRun
from .operations import Call, Command, Edit
from .programs import START, Graph


@dataclass
class Turn:
    graph: Graph
    operation: Call | Edit
    earlier: tuple[Turn, ...]
    before: Sight
    after: Sight | None = None
    tasks: list[TaskRun] = field(default_factory=list)
    """Those that it ran, at any depth."""

    @property
    def call(self):
        return self.operation if isinstance(self.operation, Call) else None

    @property
    def edit(self):
        return self.operation if isinstance(self.operation, Edit) else None

    @property
    def command(self):
        return self.call.input if self.call and isinstance(self.call.input, Command) else None

    @property
    def continues(self):
        return self.call and (self.command or self.call.input is None)

    @property
    def answers(self):
        return self.command and self.command.answer

    @property
    def answers_bare(self):
        return self.answers and not self.command.to

    @property
    def gotos(self):
        return self.command.targets(self.graph) if self.command else []

    @property
    def steers(self):
        return self.command and (self.command.writes or self.gotos)

    @property
    def is_addressed(self):
        return self.operation.at is not None

    @property
    def start(self):
        """The root's snapshot that it starts from, or None without a checkpointer or a first call."""
        return self.before.history[self.operation.at] if self.is_addressed else self.before.state

    @property
    def is_at_head(self):
        return id_of(self.start) == id_of(self.before.state)

    @property
    def forks(self):
        """A call from the newest checkpoint does not, if an edit or a fork made that."""
        return self.is_addressed and not (
            self.is_at_head and self.start.metadata["source"] in ("update", "fork")
        )

    @property
    def stays(self):
        """It made no new checkpoint of the root."""
        return id_of(self.after.state) == id_of(self.start)

    @property
    def pending(self):
        """The tasks of the step that it starts from or, for an edit inside a subgraph, of the subgraph's."""
        tasks = self.start.tasks if self.start else ()
        if self.edit and self.edit.inside:
            return next(task.state.tasks for task in tasks if task.name == self.edit.inside)
        return tasks

    @property
    def so_far(self):
        return (*self.earlier, self)

    def earlier_here(self):
        """The earlier turns that started from the same checkpoint, and did not fork from it."""
        here = id_of(self.start)
        return [each for each in self.earlier if here and id_of(each.start) == here and not each.forks]

    def earlier_changes(self):
        """The earlier turns that ran a task, or made an edit or another checkpoint."""
        return [
            each
            for each in self.earlier
            if each.tasks or not each.stays or (each.edit and not each.after.error)
        ]

    @property
    def last_call(self):
        return next((each for each in reversed(self.earlier) if each.call), None)

    def failures_since_last_pause(self):
        """The calls that have raised since one last returned."""
        calls = (each for each in reversed(self.earlier) if each.call)
        return [*takewhile(lambda each: each.after.error, calls)]

    def having(self, outcome):
        return [task for task in self.tasks if task.outcome == outcome]

    def siblings(self, task):
        return [other for other in self.tasks if task.is_beside(other)]

    def nodes_run(self):
        return [self.graph.find(task.name) for task in self.tasks if task.name != START]

    def persistent_subgraphs(self):
        """The names of the nodes that it ran whose subgraph keeps its state."""
        nodes = self.nodes_run() if self.graph.checkpointer else ()
        return {node.name for node in nodes if node.subgraph and node.subgraph.checkpointer}


def id_of(snapshot):
    return snapshot and snapshot.config["configurable"].get("checkpoint_id")


def is_send(task):
    return task.path[0] == "__pregel_push"


def is_finished(task):
    return task.result is not None


def snapshots_in(state):
    """The snapshot, then those of its tasks' subgraphs."""
    if hasattr(state, "tasks"):
        yield state
        for task in state.tasks:
            yield from snapshots_in(task.state)
