"""Reports a run, its nodes and its effects to observers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentcore._contract.observing import Span, current_span
from agentcore._kernel import DONE, EXITED, TASK_DONE, Task
from agentcore._runtime.scope import derive_id, scope_of
from agentcore._runtime.settings import thread_id_of

if TYPE_CHECKING:
    from agentcore._runtime.run import Run


def invocation_id(task: Task) -> str:
    """Of a node's task, or of an effect's branch. A retry or a resume keeps it."""
    return derive_id("invocation", task.run.thread_id, task.run.ledger.salt.hex(), scope_of(task).enclosing)


class RunWatcher:
    """Listens to the machine of an observed run."""

    def __init__(self, run: Run, outer: Span) -> None:
        self._span = outer.open("run", run.graph.name, run.graph, thread=thread_id_of(run.settings))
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


class Watch:
    """Around an effect's work, which leaves its result in `value`. This one tells nobody."""

    __slots__ = ("value",)
    value: Any

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        pass


class _ObservedWatch(Watch):
    def __init__(self, span: Span, *, closes: bool) -> None:
        self.value, self._span, self._closes = None, span, closes
        self._token = current_span.set(span)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        current_span.reset(self._token)
        if self._closes:
            has_failed = getattr(self.value, "status", None) == "error"  # A tool's message says so.
            self._span.close(error, self.value, status="failed" if has_failed else None)


def watch_effect(branch: Task, stage: str, name: str, subject: Any, input: Any) -> Watch:
    if (outer := current_span.get()) is None:
        return Watch()
    if stage == "model":  # A Model reports itself, and takes the effect's id.
        return _ObservedWatch(Span(outer.observers, outer.invocation, invocation_id(branch)), closes=False)
    return _ObservedWatch(outer.open(stage, name, subject, input, id=invocation_id(branch)), closes=True)
