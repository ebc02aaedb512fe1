"""Checks a tool call's approval, and pauses the run to ask for one that is missing."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approvals import Approval, Decision, check_in_time
from agentcore._agent.tool_step.context_binding import CallerValues
from agentcore._agent.tool_step.effects import earlier_decision
from agentcore._agent.tool_step.once_per import Action, action_of
from agentcore._agent.tool_step.previews import recorded_preview
from agentcore._agent.tool_step.repeats import repeat_note
from agentcore._contract.errors import ToolError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.scope import running_task
from agentcore.errors import GraphBubbleUp, ResumeError
from agentcore.types import interrupt

_MAY_BE_DONE_NOTE = "An earlier call for the same action was cut off, and may have done it."


class CallEdited(GraphBubbleUp):
    """A reviewer has changed a call's arguments. This unwinds the middleware, which must see the new ones."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.arguments = arguments


class ApprovalGate:
    """Asks for the approval of one of the model's calls, each time that middleware passes the call on."""

    def __init__(
        self, call: ToolCall, *, must_ask: bool = False, note: str = "", outer_call: ToolCall | None = None
    ) -> None:
        """`must_ask` and `note` are for a call that needs approval whatever its tool says."""
        self._call = call
        self._must_ask = must_ask
        self._note = note
        self._outer_call = outer_call
        self.is_edited = False
        self._approved_edit: str | None = None
        """The digest of an edited call that is on its way through the middleware again."""
        self._warned_of: set[str] = set()
        """The digests of the actions that a person has allowed although they may have happened."""

    async def admit(
        self,
        mode: Mode,
        tool: Tool,
        call: ToolCall,
        arguments: Mapping[str, Any],
        readable_keys: Callable[[], list[str]],
    ) -> Action | None:
        """Return once exactly this call may run, with its action if the tool has `once_per`.

        `arguments` are parsed, and `readable_keys` gives the keys that an approval binds by default.
        It pauses the run to ask, and raises ToolError for a rejection and CallEdited for an edit.
        """
        self._screen(call, arguments)
        task = current_task.get()
        action = await action_of(mode, task, tool, self._call, arguments) if task else None
        approved_edit = self._approved_edit
        self._approved_edit = None
        is_approved = approved_edit is not None and approved_edit == Approval(call).digest
        if not is_approved and self._needs_approval(task, tool, arguments, action):
            note = _MAY_BE_DONE_NOTE if action and action.is_unknown else self._note
            if task and not note:
                first = _first_asked(task, call)
                note = first.note if first else await repeat_note(mode, task, call)
            preview = await recorded_preview(mode, tool, call, arguments)
            self._ask(tool, call, note, readable_keys, action, preview)
        if task and action and self._must_warn(task, action):
            self._ask(tool, call, _MAY_BE_DONE_NOTE, readable_keys, action)
        return action

    def _screen(self, call: ToolCall, arguments: Mapping[str, Any]) -> None:
        """Raise for a call that must not even be asked about. This gate has no such calls."""

    def _needs_approval(
        self, task: Task | None, tool: Tool, arguments: Mapping[str, Any], action: Action | None
    ) -> bool:
        """Whether a person must decide on the call."""
        if task and earlier_decision(task):
            return True  # A question that was asked stays asked, even if a rule would now let the call pass.
        if action and action.is_done:
            return False  # Nothing will run.
        if self._must_ask or (action and action.is_unknown):
            return True
        if not tool.needs_approval:
            return False
        return tool.asks_approval(arguments, ToolContext(task.run.place.context if task else None))

    def _must_warn(self, task: Task, action: Action) -> bool:
        """Whether the call was approved by someone who did not know that its action may have happened."""
        if action.digest in self._warned_of:
            return False
        next_decision = earlier_decision(task)
        return action.is_unknown or (next_decision is not None and next_decision.note == _MAY_BE_DONE_NOTE)

    def _ask(
        self,
        tool: Tool,
        call: ToolCall,
        note: str,
        readable_keys: Callable[[], list[str]],
        action: Action | None,
        preview: str = "",
    ) -> None:
        """Pause for a decision on the call. Any other answer leaves the question open."""
        task = running_task("An approval")
        values = CallerValues(task.run.place.context, task.run.place.settings["configurable"])
        if first := _first_asked(task, call):
            binding = first.binding
            expires_at = first.expires_at
        else:
            if tool.binds is None:
                binding = values.bind_plain(call, readable_keys())
            else:
                binding = values.bind_all(call, tool.binds)
            seconds = tool._approval_seconds
            expires_at = None if seconds is None else time.time() + seconds
        approval = Approval(
            call,
            note=note,
            preview=preview,
            binding=binding,
            expires_at=expires_at,
            outer_call=self._outer_call,
        )
        decision = self._answer_to(task, approval)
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
        check_in_time(approval, decision.made_at)
        values.check(binding, call)
        values.check(decision.binding, call)
        if decision.preview_digest not in ("", approval._preview_digest):
            raise ToolError("What the call would do has changed since it was shown, so it did not run.")
        if action and decision.note == _MAY_BE_DONE_NOTE:
            self._warned_of.add(action.digest)
        if decision.args is not None:
            self.is_edited = True
            self._approved_edit = Approval(replace(call, args=decision.args)).digest
            raise CallEdited(decision.args)

    def _answer_to(self, task: Task, approval: Approval) -> object:
        """The answer that the approval has been given. Without one, the run pauses."""
        return interrupt(approval)


def _first_asked(task: Task, call: ToolCall) -> Approval | None:
    """The first approval that was asked for the call. A later run has another time, and perhaps context."""
    for question in task.run.ledger.earlier_questions():
        asked = question.value
        if isinstance(asked, Approval) and (asked.call.id, asked.name) == (call.id, call.name):
            return asked
    return None
