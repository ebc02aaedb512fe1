"""The approval gate for a call that may be set aside, that was, or that may repeat one which is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore._agent.graph_state import ToolTaskInput
from agentcore._agent.tool_step.approval_gate import ApprovalGate
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.tool_step.effects import was_begun
from agentcore._agent.tool_step.once_per import Action
from agentcore._agent.tool_step.set_aside import call_key
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task
from agentcore._runtime.tasks.scope import running_task
from agentcore.errors import GraphBubbleUp


class CallSetAside(GraphBubbleUp):
    """A call must wait for a reviewer. This unwinds the middleware, as a pause does."""

    def __init__(self, key: str, approval: Approval | None) -> None:
        """`approval` is None if the same call waits already."""
        super().__init__()
        self.key = key
        self.approval = approval


class SetAsideGate(ApprovalGate):
    """Raises CallSetAside where the plain gate would pause, and knows the decision that a task was given."""

    def __init__(self, task_input: ToolTaskInput, outer_call: ToolCall | None) -> None:
        super().__init__(
            task_input["call"], must_ask=task_input["ask"], note=task_input["note"], outer_call=outer_call
        )
        decided = task_input.get("decided")
        self._unused_decision = decided["decision"] if decided else None
        self._sets_aside = task_input.get("sets_aside", False)
        self._waiting_keys = task_input.get("waiting_keys", ())
        self._key = ""

    def _screen(self, call: ToolCall, arguments: Mapping[str, Any]) -> None:
        # Parsing makes 17 and "17" the same, but a default such as a fresh uuid makes equal calls differ.
        key_as_written = call_key(call.name, call.args)
        self._key = call_key(call.name, arguments) or key_as_written
        is_repeat = self._key in self._waiting_keys or key_as_written in self._waiting_keys
        if is_repeat and not was_begun(running_task("An approval"), self._call):
            raise CallSetAside(self._key, None)

    def _needs_approval(
        self, task: Task | None, tool: Tool, arguments: Mapping[str, Any], action: Action | None
    ) -> bool:
        return self._unused_decision is not None or super()._needs_approval(task, tool, arguments, action)

    def _answer_to(self, task: Task, approval: Approval) -> object:
        decision = self._unused_decision
        self._unused_decision = None
        if decision and decision.digest == approval.digest:
            return decision
        # A call that has begun, as one that middleware now retries, must go on in the step with its records.
        if self._sets_aside and not was_begun(task, self._call):
            raise CallSetAside(self._key, approval)
        return super()._answer_to(task, approval)
