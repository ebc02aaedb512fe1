"""Reports a run, its nodes and its effects to observers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentcore._contract.observing import Span, current_span
from agentcore._journal.log.ids import invocation_of
from agentcore._kernel import DONE, EXITED, TASK_DONE, Task
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.tasks.scope import enclosing_of

if TYPE_CHECKING:
    from agentcore._runtime.executable import Executable
    from agentcore._runtime.place import Place


def invocation_id(task: Task) -> str:
    """The id that observers get for a node's task or an effect's branch. A retry or a resume keeps it."""
    run = task.run
    return invocation_of(run.place.thread_id, run.ledger.salt, enclosing_of(task).activation)


class RunWatcher:
    """Listens to the machine of an observed run, and opens a span for the run and for each attempt."""

    def __init__(self, graph: Executable, place: Place, outer: Span) -> None:
        self._span = outer.open("run", graph.name, graph, thread=thread_id_of(place.settings))
        self._nodes: dict[str, Span] = {}

    def on_start(self, task: Task) -> None:
        if task.node.action is None:
            return
        if earlier := self._nodes.pop(task.id, None):
            earlier.close(task.signal, status="failed")  # Only an error handler is told the error.
        span = self._nodes[task.id] = self._span.open("node", task.node.name, id=invocation_id(task))
        current_span.set(span)  # In the attempt's own context.

    def on_settle(self, task: Task) -> None:
        if span := self._nodes.pop(task.id, None):
            span.close(None if task.status == TASK_DONE else task.signal)

    def close(self, stop: int, error: BaseException | None) -> None:
        while self._nodes:
            _, span = self._nodes.popitem()
            span.close(None, status="cancelled")
        if stop in (DONE, EXITED):
            self._span.close(error, status="done")
        else:
            self._span.close(error, status=None if error else "cancelled")


class EffectWatcher:
    """The span of an observed effect. It lasts from the start of the work to `close`, in its context."""

    def __init__(self, outer: Span, branch: Task, stage: str, name: str, subject: Any, input: Any) -> None:
        self._is_model = stage == "model"
        id = invocation_id(branch)
        if self._is_model:  # A Model reports itself, and takes the effect's id.
            self._span = Span(outer.observers, outer.invocation, id)
        else:
            self._span = outer.open(stage, name, subject, input, id=id)
        self._token = current_span.set(self._span)

    def close(self, result: Any, error: BaseException | None) -> None:
        current_span.reset(self._token)
        if not self._is_model:
            has_failed = getattr(result, "status", None) == "error"  # A tool's message says so.
            self._span.close(error, result, status="failed" if has_failed else None)
