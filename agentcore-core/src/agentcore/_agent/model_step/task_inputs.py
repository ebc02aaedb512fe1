"""Settles what becomes of each call of a reply. That is stored with the call, so it holds after a crash."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentcore._agent.conversation.omissions import ModelView
from agentcore._agent.conversation.tool_messages import no_such_tool
from agentcore._agent.conversation.unknown_outcomes import tools_with_unknown_outcome
from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.graph_state import ToolTaskInput
from agentcore._agent.model_step.model_caller import ModelCaller
from agentcore._agent.tool_step.set_aside import MAX_WAITING, SetAside, call_key, entries_of, is_waiting
from agentcore._agent.turn.state import Turn, keep_result_on_replay
from agentcore._contract.errors import ToolError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task


@dataclass(slots=True)
class CallPlanner:
    """Makes the inputs of the tasks for one reply's calls."""

    task: Task
    turn: Turn
    agent: ResolvedAgent
    model_caller: ModelCaller
    view: ModelView
    history: Sequence[Message]
    set_aside: SetAside | None

    def task_input(self, call: ToolCall, reply: Message) -> ToolTaskInput:
        """The input of a call's task, which says whether to run it, ask a person first, or refuse it."""
        agent = self.agent
        tool = agent.tools.get(call.name)
        is_unsafe = tool is not None and not tool.safe_to_repeat
        ask = False
        note = ""
        refusal = ""
        if reply.status == "incomplete":
            refusal = "The reply met its token limit, so this call may be cut off. It did not run."
        elif not self.model_caller.has_offered(call.name):
            refusal = no_such_tool(call, (each.name for each in self.model_caller.offered))
        elif is_unsafe and self.view.is_finished_unseen(self.history, call):
            refusal = "This very call has already run, so it did not run again. Go on without it."
        elif is_unsafe and self._may_have_acted(call.name):
            ask = True
            note = f"An earlier call to {call.name} was cut off, and may have taken effect."
            if self.task.run.journal.saver is None:  # Without a thread, no answer could come.
                refusal = f"{note} So this one did not run."
        elif tool and tool.needs_approval:
            with suppress(ToolError):  # Its task will tell the model.
                ask = tool.asks_approval(tool.parse(call), ToolContext(self.turn.context))
        speaker = agent.definition.name
        planned: ToolTaskInput = {
            "call": call,
            "ask": ask,
            "note": note,
            "refusal": refusal,
            "speaker": speaker,
        }
        if tool is None and any(each.name == call.name for each in self.turn.client_tools):
            keep_result_on_replay(self.task)
            planned["is_clients"] = True
        elif tool and (self.set_aside or not self.turn.may_approve):
            self._plan_setting_aside(planned, tool)
        return planned

    def _may_have_acted(self, tool_name: str) -> bool:
        """Whether a call to the tool has an unknown outcome, here or in a calling agent's conversation."""
        return tool_name in tools_with_unknown_outcome(self.history) | self.turn.outer_unknown_tools

    def _plan_setting_aside(self, planned: ToolTaskInput, tool: Tool) -> None:
        """Tell a call's task whether to set it aside, and which calls wait already."""
        may_become_another = bool(self.agent.hooks.around_tool)
        may_ask = planned["ask"] or tool.needs_approval or tool.once_per is not None or may_become_another
        if may_ask and not self.turn.may_approve:
            keep_result_on_replay(self.task)
            planned["sets_aside"] = True
        now = time.time()
        waiting = [entry for entry in entries_of(self.set_aside) if is_waiting(entry, now)]
        if planned["ask"] and "sets_aside" in planned and len(waiting) >= MAX_WAITING:
            planned["refusal"] = f"{len(waiting)} calls wait for a reviewer already, so no more can."
        alike = [entry for entry in waiting if may_become_another or entry["approval"].name == tool.name]
        if alike:
            keep_result_on_replay(self.task)
            as_written = (call_key(entry["approval"].name, entry["approval"].args) for entry in alike)
            planned["waiting_keys"] = sorted({*as_written, *(entry["key"] for entry in alike)})
