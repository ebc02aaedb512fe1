"""The ToolContext of a tool that a node calls."""

from __future__ import annotations

from typing import Any

from agentcore._contract.injection import ToolContext, ToolProgress
from agentcore._kernel import Task, current_task
from agentcore._runtime.settings import thread_id_of
from agentcore._runtime.streams.stream import emit
from agentcore._runtime.tasks.delegation import delegate
from agentcore._runtime.tasks.ids import idempotency_key
from agentcore._runtime.tasks.scope import call_chain, is_wanted, scope_of
from agentcore._runtime.tasks.whole_results import read_whole


class _TaskToolContext(ToolContext[Any]):
    """A ToolContext that takes its key, its cancellation and its stream from the running task."""

    def __init__(self, task: Task, name: str, call_id: str) -> None:
        place = task.run.place
        self.context = place.context
        self.call_id = call_id
        self.thread = thread_id_of(place.settings)
        self.user = task.run.user
        self.store = place.store
        self._task = task
        self._name = name
        self._is_abandoned = False

    @property
    def idempotency_key(self) -> str:
        return idempotency_key(self._task)

    @property
    def turn_id(self) -> str | None:
        for task in reversed(list(call_chain(self._task))):
            state = task.run.read_state()
            messages = state.get("messages") if isinstance(state, dict) else None
            for message in reversed(messages) if isinstance(messages, list) else ():
                if getattr(message, "type", None) == "human":
                    return getattr(message, "id", None)
        return None

    @property
    def is_cancelled(self) -> bool:
        return super().is_cancelled or not is_wanted(self._task)

    def delegate(self, key: str) -> None:
        delegate(self._task, key)

    def whole_result(self, id: str) -> str | None:
        return read_whole(self._task, id)

    def _abandon(self) -> None:
        """Also stop the graphs that the tool has called, now: a cancellation reaches them only later."""
        super()._abandon()
        if (scope := scope_of(self._task)).is_effect:
            scope.abandon()

    def progress(self, message: str = "", fraction: float | None = None) -> None:
        report = ToolProgress(call_id=self.call_id, name=self._name, message=message, fraction=fraction)
        emit(self._task, "custom", report)


def tool_context(name: str, call_id: str = "") -> ToolContext[Any]:
    """The context for a tool's call. Make it inside the call's effect, whose idempotency key it then has."""
    task = current_task.get()
    return _TaskToolContext(task, name, call_id) if task else ToolContext(call_id=call_id)
