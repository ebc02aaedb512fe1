"""What the journal keeps of a task that has settled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agentcore._journal.log.entries import Outcome, TaskEntry
from agentcore._journal.values.images import WORTH_ABRIDGING, Image
from agentcore._kernel import TASK_DONE, TASK_FAILED, Machine, Task
from agentcore._runtime.recording.proof import refusal
from agentcore._runtime.run_keys import saved_outcome
from agentcore.constants import END, START
from agentcore.errors import UnstorableValueError

if TYPE_CHECKING:
    from agentcore._runtime.blueprint import Blueprint

TaskFields = list[Any]
"""The fields of a TaskEntry, as they are stored. Making the named tuple would slow a step down."""
_DETAIL = TaskEntry._fields.index("detail")
_TARGETS = Outcome._fields.index("targets")
_ROUTED_SENDS = Outcome._fields.index("routed_sends")


class TaskEntries:
    """Makes the entries of one machine's tasks, without the keys that last only a run."""

    __slots__ = ("_blueprint", "_machine", "_run_keys")

    def __init__(self, machine: Machine, blueprint: Blueprint, run_keys: frozenset[str]) -> None:
        self._machine = machine
        self._blueprint = blueprint
        self._run_keys = run_keys

    def entry_of(self, task: Task, is_given: bool) -> TaskFields | None:
        """A task's entry, or None if it has not settled or is the start node's."""
        fields = self._machine.entry_of(task, is_given)
        if fields and task.status == TASK_DONE:
            if self._run_keys:
                fields[_DETAIL] = saved_outcome(fields[_DETAIL], self._run_keys)
            fields.append(self._edges_of(task, fields[_DETAIL]))
        if fields is None or task.status != TASK_FAILED:
            return fields
        from agentcore.network import hide_url_secrets

        entry = TaskEntry(*fields)
        return list(entry._replace(detail=hide_url_secrets(entry.detail)))

    def entry_of_start(self, task: Task) -> TaskFields:
        """The start node's entry, without the writes and the Sends' inputs, which the agendas have."""
        outcome = self._machine.outcome_of(task)
        _, targets, routed_sends, _, _ = outcome
        names = [each if type(each) is str else each.node for each in targets + routed_sends]
        return [START, None, "done", [[], names], None, True, self._edges_of(task, outcome)]

    def _edges_of(self, task: Task, outcome: list[Any]) -> list[str]:
        """Where a finished task leads besides its targets. The kernel drops a router's choice of END."""
        node = task.node
        edges = self._blueprint.edges_from[node.stored_name]
        if node.routers and not (outcome[_TARGETS] or outcome[_ROUTED_SENDS]):
            return [*edges, END]
        return edges


def abridged(fields: TaskFields, image: Image) -> TaskFields:
    """A task's entry, with the large values that the state has too given by reference."""
    if image.size < WORTH_ABRIDGING:
        return fields
    task = TaskEntry(*fields)
    if task.status != "done":
        return fields
    outcome = Outcome(*task.detail).map_values(image.abridge)
    return [*fields[:_DETAIL], outcome, *fields[_DETAIL + 1 :]]


def unstorable(error: UnstorableValueError, fields: TaskFields | None, inputs: Sequence[Any]) -> Exception:
    """The error for a value that cannot be stored, saying where in the task or the input it is."""
    task = TaskEntry(*fields) if fields else None
    writes = list(Outcome(*task.detail).writes) if task and task.status == "done" else []
    writes += (pair for input in inputs if isinstance(input, dict) for pair in input.items())
    if inputs:
        return refusal(writes, "the input", error)
    return refusal(writes, f"what {task.node!r} sent or asked" if task else "a Send", error)
