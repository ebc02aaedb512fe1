"""Reports a run, its nodes and its effects to observers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentcore._contract.observing import Span, current_span
from agentcore._kernel import DONE, EXITED, TASK_DONE, Task
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.tasks.scope import derive_id, enclosing_of

if TYPE_CHECKING:
    from agentcore._runtime.run import Run


def invocation_id(task: Task) -> str:
    """Of a node's task, or of an effect's branch. A retry or a resume keeps it."""
    run = task.run
    return derive_id("invocation", run.place.thread_id, run.ledger.salt.hex(), enclosing_of(task).activation)


class RunWatcher:
    """Listens to the machine of an observed run."""

    def __init__(self, run: Run, outer: Span) -> None:
        self._span = outer.open("run", run.graph.name, run.graph, thread=thread_id_of(run.place.settings))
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
            self._nodes.popitem()[1].close(None, status="cancelled")
        self._span.close(error, status="done" if stop in (DONE, EXITED) else None if error else "cancelled")


class EffectWatcher:
    """Lasts from the start of an observed effect's work to `close`, in that work's context."""

    def __init__(self, outer: Span, branch: Task, stage: str, name: str, subject: Any, input: Any) -> None:
        self._is_model, id = stage == "model", invocation_id(branch)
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
