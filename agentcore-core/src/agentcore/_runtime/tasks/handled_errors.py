"""Remembers that an error handler or a fallback has taken over, so that a later run goes on with that.

The node might succeed if it ran again, and so pay for what its handler has paid another way. The error is
kept as a failed effect of the step, since those reach every run and worker that could perform the task.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, cast

from agentcore._journal.log import entries
from agentcore._journal.log.entries import EffectEntry
from agentcore._kernel import Task
from agentcore._runtime.blueprint import Callee, Node
from agentcore._runtime.observing import invocation_id
from agentcore._runtime.tasks.scope import branch_of, running_task
from agentcore.errors import NodeError

_KEY = "handled error"


class HandledError:
    """The record of an error that a handler or a fallback has taken. A replay has none: it runs the code."""

    def __init__(self, task: Task, fallback: int | None = None) -> None:
        """`fallback` counts the task's calls that have one. Without it, the error is the node's own."""
        self._task = task
        self._branch = branch_of(task, f"{_KEY}|{fallback}", is_effect=True)
        self._is_replay = task.run.journal.is_replay

    def recall(self) -> Exception | None:
        """The error, unless there is none, or the thread is going back into a subgraph of the task."""
        if (stored := self._stored()) is None:
            return None
        if any(self._task.id in namespace for namespace in self._task.run.ledger.addressed):
            self.withdraw()
            return None
        if not isinstance(stored, bytes):
            return stored
        from agentcore._journal.values.recorded_errors import error_from

        return error_from(stored)

    def record(self, error: Exception) -> None:
        if self._stored() is None:
            self._append(error)

    def withdraw(self) -> None:
        """Let the work that has failed run again."""
        self._append(None)

    def _stored(self) -> Exception | bytes | None:
        history = self._task.run.ledger.effects.get(self._branch.activation)
        return history[-1].result if history and not self._is_replay else None

    def _append(self, error: Exception | None) -> None:
        if self._is_replay:
            return
        task = self._task
        run = task.run
        run.journal.start_recording(run)
        entry = EffectEntry(
            self._branch.activation,
            _KEY,
            "failed",
            error,
            task.node.name,
            stage="effect",
            invocation=invocation_id(self._branch),
            parent=invocation_id(task),
            microseconds=time.time_ns() // 1000,
        )
        if run.root.journal.log:
            from agentcore._journal.values.recorded_errors import class_and_plain_parts

            stored = None if error is None else class_and_plain_parts(error)
            run.journal.note(task, [(entries.EFFECT, entry._replace(result=stored))])
        run.ledger.history_of(entry.identity).append(entry)


class _AlreadyFailed(Exception):
    """Raised in the place of a node whose handler has taken over in an earlier run."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


def handled(node: Node) -> Node:
    """The node, which fails at once, and is not retried, if its handler has taken over before."""
    find_retry = node.find_retry

    def find_new_retry(error: Exception) -> int | None:
        return find_retry(error) if find_retry and not isinstance(error, _AlreadyFailed) else None

    action = _inside(_trying_node, node.action)
    return node._replace(action=action, find_retry=find_new_retry if find_retry else None)


def handling(handler: Node) -> Node:
    """The handler, which first records that it has taken over."""
    return handler._replace(action=_inside(_taking_over, handler.action))


def node_error(task: Task) -> NodeError:
    """What a handler's task is to handle."""
    error = task.signal.error if isinstance(task.signal, _AlreadyFailed) else task.signal
    return NodeError(task.run.graph._blueprint.nodes[task.origin].name, error)


@contextmanager
def _trying_node(task: Task) -> Iterator[None]:
    if (error := HandledError(task).recall()) is not None:
        raise _AlreadyFailed(error)
    yield


@contextmanager
def _taking_over(task: Task) -> Iterator[None]:
    error = cast(Exception, node_error(task).error)
    last_answers = task.run.ledger.last_answers
    answer = last_answers.get(task.id)
    taken = HandledError(task)
    taken.record(error)
    try:
        yield
    except Exception as failure:
        # The node is due again if the handler declines its error, or if its answer can still be replaced.
        if failure is error or (answer and last_answers.get(task.id) == answer):
            taken.withdraw()
        raise


def _inside(block: Callable[[Task], AbstractContextManager[None]], call: Callee | None) -> Callee:
    """The call, made inside a block that is given its task."""
    assert call is not None
    awaited = call.coroutine_function

    def function(*arguments: Any, **keywords: Any) -> Any:
        with block(running_task("An error handler")):
            return call.function(*arguments, **keywords)

    async def coroutine_function(*arguments: Any, **keywords: Any) -> Any:
        assert awaited is not None
        with block(running_task("An error handler")):
            return await awaited(*arguments, **keywords)

    return call._replace(function=function, coroutine_function=coroutine_function if awaited else None)
