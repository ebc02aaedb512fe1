"""The `tools` stream mode: each call of a tool, from its start to its end."""

from __future__ import annotations

from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from agentcore._kernel import Task, current_task
from agentcore._runtime.streams.stream import emit
from agentcore.errors import GraphInterrupt

_running: ContextVar[ToolCallReport | None] = ContextVar("agentcore.tool_call", default=None)


class ToolCallReport:
    """One call, as the task's streams are told of it. Until it ends, it is the one that gets deltas."""

    def __init__(self, task: Task, call_id: str, name: str, input: Any) -> None:
        self._task = task
        self._call_id = call_id
        self._token = _running.set(self)
        self._is_open = True
        self._put("tool-started", tool_name=name, **({} if input is None else {"input": input}))

    def add_delta(self, delta: Any) -> None:
        if self._is_open:
            self._put("tool-output-delta", delta=delta)

    def finish(self, output: Any) -> None:
        self._close()
        self._put("tool-finished", output=output)

    def fail(self, error: BaseException) -> None:
        """End it with an error. A pause is none: the call starts again when the run is resumed."""
        self._close()
        if not isinstance(error, GraphInterrupt):
            self._put("tool-error", message=str(error))

    def _close(self) -> None:
        self._is_open = False
        with suppress(ValueError):  # langchain-core may tell of the end in another context.
            _running.reset(self._token)

    def _put(self, event: str, **fields: Any) -> None:
        chunk = {"event": event, "tool_call_id": self._call_id, **fields}
        emit(self._task, "tools", chunk)
        run = self._task.run
        for stream in run.outer_streams():
            if "tools" in stream.modes:
                stream.put(tuple(run.namespace.split("|")) if run.namespace else (), "tools", chunk)
                stream.wake()


def reporting_task() -> Task | None:
    """The running task, if a stream wants to hear of its tools."""
    task = current_task.get()
    streams = (*task.run.streams, *task.run.outer_streams()) if task else ()
    return task if any("tools" in stream.modes for stream in streams) else None


def emit_delta(delta: Any) -> None:
    """Send a part of the running tool's output, if any stream wants it."""
    if report := _running.get():
        report.add_delta(delta)
