"""Persistent tasks: work that runs by id, gives its confirmed result again, and never replays a write.

A task is a graph of one node on the thread "task:ID", and a subtask is a `@task` inside it.

The state has `request` (with `format` 1, `name` and `input`) and `result`. Pruning a finished task keeps its
result and drops its effects. Erasing the thread lets the id run again.
"""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any, Final, TypeAlias, TypedDict

from agentcore import END, START, AgentCoreError, Command, StateGraph
from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedEffect
from agentcore.errors import ResumeError
from agentcore.func import task
from agentcore.runtime import Runtime, get_runtime
from agentcore.types import Interrupt

__all__ = ["PersistentTask", "Retrospective", "SubtaskLimitError", "TaskError", "TaskPausedError", "branch"]

_Work: TypeAlias = Callable[[Any, Runtime[Any]], Any]

_FORMAT: Final = 1
_NODE: Final = "task"
"""The name of a task's one node. Effects' identities derive from it, so it never changes."""


class TaskError(AgentCoreError):
    """A task cannot run, or go on, as it was asked to."""


class SubtaskLimitError(TaskError):
    """A `branch` would make too many subtasks, or too deep ones. None of its subtasks has started."""


class TaskPausedError(TaskError):
    """A task waits for answers: to its own questions, or about writes whose outcome is unknown."""

    def __init__(self, task_id: str, interrupts: tuple[Interrupt, ...]) -> None:
        super().__init__(task_id, interrupts)
        self.task_id = task_id
        self.interrupts = interrupts

    def __str__(self) -> str:
        asked = "; ".join(f"{each.id}: {each.value!r}" for each in self.interrupts)
        return f"Task {self.task_id!r} waits for resume(task_id, {{interrupt id: answer}}). {asked}"


@dataclass(frozen=True, kw_only=True)
class Retrospective:
    """What a task did, as its journal has it."""

    task_id: str
    status: str
    """Its thread's status: "finished", "paused", "failed", "crashed", "stopped" or "running"."""
    input: Any
    result: Any
    """What it returned. This is None until it has finished."""
    error: str | None
    """Why it failed, if it did."""
    effects: tuple[RecordedEffect, ...]
    """Its reads, writes, model and tool calls and subtasks. A subtask's own have its path as their `node`."""

    @property
    def writes(self) -> tuple[RecordedEffect, ...]:
        """The effects that are not safe to repeat."""
        return tuple(effect for effect in self.effects if not effect.safe_to_repeat)


class _AlreadyBegun(Exception):
    """Another caller has stored the task's request first."""


def _only_once(stored: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """The reducer of a task's request, which refuses a second one."""
    if stored:
        raise _AlreadyBegun
    return request


class _State(TypedDict, total=False):
    """A task's thread: the request that began it, and its result once it has finished."""

    request: Annotated[dict[str, Any], _only_once]
    result: Any


class PersistentTask:
    """A function that runs to its end at most once for each id, and then gives its stored result.

    After a pause, a failure or a crash it starts again from its top, so put each write in `runtime.effect`.

    An agent's approvals pause the task if it calls `agent.graph.invoke`. `agent.chat` only returns them.

    Example:
        def refund(order, runtime):
            return runtime.effect("pay", lambda: payments.refund(order))

        refunds = PersistentTask(refund, "sqlite:tasks.db")
        receipt = refunds.run("refund-17", 17)
    """

    checkpointer: BaseCheckpointSaver

    def __init__(
        self,
        function: _Work,
        checkpointer: BaseCheckpointSaver | str,
        *,
        name: str | None = None,
        max_subtasks: int = 8,
        max_depth: int = 2,
    ) -> None:
        """Make a persistent task.

        Args:
            function: The work, as `function(input, runtime)`. It may be sync or async.
            checkpointer: Where the tasks are kept, as an object or a spec.
            name: The name that is stored with each id. By default it is the function's, so pass the old
                name after renaming that.
            max_subtasks: How many subtasks the task, and each subtask, may start.
            max_depth: How many levels of subtasks there may be.

        Raises:
            TypeError: There is no checkpointer.
        """
        if not isinstance(checkpointer, BaseCheckpointSaver | str):
            raise TypeError("A persistent task needs a checkpointer, such as 'sqlite:tasks.db'.")
        self._name = name or function.__name__
        self._is_async = _is_async(function)
        node = _positioned(
            function,
            lambda: _Position(max_subtasks, max_depth),
            read=lambda state: state["request"]["input"],
            write=lambda result: {"result": result},
        )
        builder = StateGraph(_State).add_node(_NODE, node).add_edge(START, _NODE).add_edge(_NODE, END)
        self._graph = builder.compile(checkpointer, name=self._name)
        assert isinstance(self._graph.checkpointer, BaseCheckpointSaver)
        self.checkpointer = self._graph.checkpointer

    def run(self, task_id: str, input: Any = None, *, context: Any = None) -> Any:
        """Start the task or go on with it, and return its result. A finished one returns a copy at once.

        Args:
            task_id: The id of this piece of work.
            input: The function's input. It must be the same whenever this id is run.
            context: The run's context, which is not stored.

        Raises:
            TaskPausedError: The task waits for answers, which `resume` takes.
            TaskError: The id began with another input, or belongs to a task of another name.
            ThreadBusyError: The id is running.
        """
        self._begin(task_id, input)
        return self.resume(task_id, context=context)

    async def arun(self, task_id: str, input: Any = None, *, context: Any = None) -> Any:
        """`run` for asyncio."""
        await asyncio.to_thread(self._begin, task_id, input)
        return await self.aresume(task_id, context=context)

    def resume(self, task_id: str, answers: Mapping[str, Any] | None = None, *, context: Any = None) -> Any:
        """Go on with a task that has begun, and return its result.

        Args:
            task_id: The id that `run` was given.
            answers: Answers to its open questions, by the ids of their interrupts.
            context: The run's context, which is not stored.

        Raises:
            TaskPausedError: The task still waits for answers.
            TaskError: There is no such task, or it belongs to a task of another name.
            ResumeError: An answer is for no open question.
        """
        state = self._require(task_id)
        if answers or "result" not in state:
            if self._is_async:
                raise TypeError(f"{self._name!r} is async. Use arun or aresume.")
            command = self._command(task_id, answers)
            try:
                state = self._graph.invoke(command, _config(task_id), context=context, durability="sync")
            except ResumeError as error:
                self._raise_if_paused(task_id, answers, error)
                raise
        return _result(task_id, state)

    async def aresume(
        self, task_id: str, answers: Mapping[str, Any] | None = None, *, context: Any = None
    ) -> Any:
        """`resume` for asyncio."""
        state = await asyncio.to_thread(self._require, task_id)
        config = _config(task_id)
        if answers or "result" not in state:
            command = await asyncio.to_thread(self._command, task_id, answers)
            try:
                state = await self._graph.ainvoke(command, config, context=context, durability="sync")
            except ResumeError as error:
                await asyncio.to_thread(self._raise_if_paused, task_id, answers, error)
                raise
        return _result(task_id, state)

    def retrospective(self, task_id: str) -> Retrospective:
        """Report what the task has done so far. Its journal is verified, and nothing runs."""
        state = self._require(task_id)
        thread = self.checkpointer.read_thread(_thread(task_id))
        return Retrospective(
            task_id=task_id,
            status=thread.status,
            input=state["request"]["input"],
            result=state.get("result"),
            error=next((error for _, error in thread.errors), None),
            effects=tuple(self.checkpointer.read_effects(thread.thread_id)),
        )

    def _begin(self, task_id: str, input: Any) -> None:
        """Store the task's request if the id is new, and otherwise check that the input is the same."""
        if not self._get(task_id):
            # Given as a run's input, the request of a caller that lost a race would be new work, and write
            # again. As an edit, it meets `_only_once` under the thread's lock, and leaves no trace.
            with suppress(_AlreadyBegun):
                request = {"format": _FORMAT, "name": self._name, "input": input}
                self._graph.update_state(_config(task_id), {"request": request}, as_node=START)
                return
        if self._require(task_id)["request"]["input"] != input:
            raise TaskError(f"Task {task_id!r} began with another input. Give new work a new id.")

    def _command(self, task_id: str, answers: Mapping[str, Any] | None) -> Command[Any] | None:
        """Check the answers, and return the graph's input that continues the task with them."""
        if not isinstance(answers, Mapping | None):
            raise TypeError("Give each answer under its question's id: {interrupt.id: answer}.")
        if not answers:
            return None
        # The graph would take a dict with a misspelt id for the answer itself.
        if strays := answers.keys() - {question.id for question in self._questions(task_id)}:
            raise ResumeError(f"Task {task_id!r} has no open question {strays.pop()!r}. It may be settled.")
        return Command(resume=dict(answers))

    def _raise_if_paused(self, task_id: str, answers: Mapping[str, Any] | None, error: ResumeError) -> None:
        """Raise TaskPausedError if `error` only means that the task has refused an earlier answer again."""
        if not answers and (still_open := self._questions(task_id)):
            raise TaskPausedError(task_id, still_open) from error

    def _questions(self, task_id: str) -> tuple[Interrupt, ...]:
        return self._graph.get_state(_config(task_id)).interrupts

    def _get(self, task_id: str) -> dict[str, Any] | None:
        checkpoint = self.checkpointer.get(_config(task_id))
        return checkpoint["channel_values"] if checkpoint else None

    def _require(self, task_id: str) -> dict[str, Any]:
        """Return the task's state. Raises TaskError if there is none, or if it is not this task's."""
        state = self._get(task_id)
        if not state:
            raise TaskError(f"There is no task {task_id!r}. Start it with run.")
        request = state.get("request")
        if not isinstance(request, dict) or request.get("format") != _FORMAT:
            raise TaskError(
                f"Thread {_thread(task_id)!r} is not a task of format {_FORMAT}. "
                "Upgrade agentcore-kits, or use another id."
            )
        if request["name"] != self._name:
            raise TaskError(
                f"Task {task_id!r} belongs to {request['name']!r}, not {self._name!r}. "
                f"Use another id or, if it was renamed, pass name={request['name']!r}."
            )
        return state


@dataclass
class _Position:
    """Where a task or a subtask stands in the tree. Each attempt counts afresh, as its code runs afresh."""

    max_subtasks: int
    max_depth: int
    path: tuple[str, ...] = ()
    subtasks: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_position: ContextVar[_Position] = ContextVar("position")


def branch(key: str, function: _Work, inputs: Iterable[Any]) -> list[Any]:
    """Start `function(input, runtime)` as a subtask for each input, and return their futures.

    They overlap, and one that has finished never runs again. Each is known by `key` and its position, so
    keep the inputs in the same order on each attempt. A subtask's exception is raised only by its future.

    Raises:
        SubtaskLimitError: There would be too many subtasks, or too many levels of them.
        RuntimeError: It was called outside a persistent task.
    """
    parent = _position.get(None)
    if parent is None:
        raise RuntimeError("branch works only inside a persistent task.")
    admitted = list(islice(inputs, parent.max_subtasks + 1))
    with parent.lock:
        if admitted and len(parent.path) >= parent.max_depth:
            raise SubtaskLimitError(f"{key!r} would nest subtasks deeper than max_depth={parent.max_depth}.")
        if parent.subtasks + len(admitted) > parent.max_subtasks:
            raise SubtaskLimitError(
                f"{key!r} would make more subtasks than max_subtasks={parent.max_subtasks}."
            )
        parent.subtasks += len(admitted)

    def start(index: int, input: Any) -> Any:
        path = (*parent.path, f"{key}[{index}]")
        work = _positioned(function, lambda: _Position(parent.max_subtasks, parent.max_depth, path))
        return task(work, name="/".join(path))(input)

    return [start(index, input) for index, input in enumerate(admitted)]


def _positioned(
    function: _Work,
    make_position: Callable[[], _Position],
    *,
    read: Callable[[Any], Any] = lambda input: input,
    write: Callable[[Any], Any] = lambda result: result,
) -> Callable[[Any], Any]:
    """Wrap the function as a node or a `@task` that knows its position, for `branch` to read.

    Each attempt has its own context variables, so the position is never reset.
    """

    def work(given: Any) -> Any:
        _position.set(make_position())
        return write(function(read(given), get_runtime()))

    async def awork(given: Any) -> Any:
        _position.set(make_position())
        return write(await function(read(given), get_runtime()))

    return awork if _is_async(function) else work


def _is_async(function: _Work) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _thread(task_id: str) -> str:
    if not isinstance(task_id, str) or not task_id:
        raise ValueError(f"A task's id is text that is not empty, not {task_id!r}.")
    return f"task:{task_id}"


def _config(task_id: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": _thread(task_id)}}


def _result(task_id: str, state: Mapping[str, Any]) -> Any:
    if "result" not in state:
        raise TaskPausedError(task_id, tuple(state.get("__interrupt__", ())))
    return state["result"]
