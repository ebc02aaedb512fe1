"""Holds a tool call back until it may run."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from agentcore._agent.actions import Action
from agentcore._agent.approvals import Approval, Decision
from agentcore._agent.binding import Binding, bind, check_binding, default_keys
from agentcore._agent.calling import earlier_decision
from agentcore._contract.errors import ToolError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task, current_task
from agentcore._runtime.scope import running_task
from agentcore.errors import GraphBubbleUp, ResumeError
from agentcore.types import interrupt


class CallEdited(GraphBubbleUp):
    """A reviewer has changed a call's arguments. This unwinds the middleware, which must see the new ones."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.arguments = arguments


class Gate:
    """Asks for the approval of one of the model's calls, each time that middleware passes the call on."""

    def __init__(self, call: ToolCall, *, must_ask: bool = False, note: str = "") -> None:
        """`must_ask` and `note` are for a call that needs approval whatever its tool says."""
        self._call, self._must_ask, self._note = call, must_ask, note
        self.is_edited = False
        self._approved_edit: str | None = None
        """The digest of an edited call that is on its way through the middleware again."""

    def admit(
        self, tool: Tool, call: ToolCall, arguments: Mapping[str, Any], markers: Collection[object]
    ) -> Action | None:
        """Return once exactly this call may run, with its action if the tool has `once_per`.

        `arguments` are parsed, and `markers` are those of the tool's hidden parameters. It pauses the run to
        ask, and raises ToolError for a rejection and CallEdited for an edit.
        """
        task = current_task.get()
        action = Action(task, tool, self._call, arguments) if task and tool.once_per is not None else None
        approved_edit, self._approved_edit = self._approved_edit, None
        if approved_edit and approved_edit == Approval(call).digest:
            return action
        if self._needs_approval(task, tool, arguments, action):
            note = self._note
            if action and action.is_unknown:
                note = (
                    f"An earlier call to {call.name} for the same action was cut off, and may have done it."
                )
            self._ask(tool, call, note, markers)
        return action

    def _needs_approval(
        self, task: Task | None, tool: Tool, arguments: Mapping[str, Any], action: Action | None
    ) -> bool:
        if task and earlier_decision(task):
            return True  # A question that was asked stays asked, even if a rule would now let the call pass.
        if action and action.is_done:
            return False  # Nothing will run.
        if self._must_ask or (action and action.is_unknown):
            return True
        return bool(tool.needs_approval) and tool.asks_approval(
            arguments, ToolContext(task and task.run.context)
        )

    def _ask(self, tool: Tool, call: ToolCall, note: str, markers: Collection[object]) -> None:
        """The journal keeps the decision, with who made it. Any other answer leaves the question open."""
        task = running_task("An approval")
        approval = Approval(call, note=note, binding=_binding_of(task, tool, call, markers))
        decision = interrupt(approval)
        if not isinstance(decision, Decision):
            raise ResumeError(
                f"The call to {call.name} waits for a Decision. "
                "Resume with the interrupt's value.approved() or value.rejected(reason)."
            )
        if decision.digest != approval.digest:
            raise ResumeError(f"That decision is about another call, so this one to {call.name} still waits.")
        if decision.approved is not True:
            reason = f" The reason: {decision.reason}" if decision.reason else ""
            raise ToolError(f"The call was rejected, and did not run.{reason}")
        check_binding(approval.binding, call, task.run.context)
        if decision.args is not None:
            self.is_edited = True
            self._approved_edit = Approval(replace(call, args=decision.args)).digest
            raise CallEdited(decision.args)


def _binding_of(task: Task, tool: Tool, call: ToolCall, markers: Collection[object]) -> Binding:
    """That of the run which first asked about the call: a later one may have someone else's context."""
    for question in task.run.ledger.earlier_questions():
        if (
            isinstance(asked := question.value, Approval)
            and asked.call.id == call.id
            and asked.name == call.name
        ):
            return asked.binding
    context = task.run.context
    return bind(call, context, default_keys(context, markers) if tool.binds is None else tool.binds)
