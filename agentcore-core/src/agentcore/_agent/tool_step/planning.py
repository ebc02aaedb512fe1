"""Settles whether a call runs, asks a person first, or is refused. That is stored, and outlasts a crash."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentcore._agent.conversation.unknown_outcomes import tools_with_unknown_outcome
from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.graph_state import ToolTaskInput
from agentcore._agent.handoffs import may_act
from agentcore._agent.tool_step.set_aside import MAX_WAITING, SetAside, call_key, entries_of, is_waiting
from agentcore._agent.turn.state import Turn, keep_result_on_replay
from agentcore._contract.errors import ToolError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task


@dataclass(slots=True)
class CallPlanner:
    """Plans the calls of a model's reply, or those that a running tool makes."""

    task: Task
    turn: Turn
    agent: ResolvedAgent
    history: Sequence[Message]
    set_aside: SetAside | None

    def plan(self, call: ToolCall, tool: Tool | None, refusal: str = "") -> ToolTaskInput:
        """The input of the call's pipeline. With a `refusal`, the call does not run."""
        ask = False
        note = ""
        if tool and not refusal:
            if may_act(tool) and self._may_have_acted(call.name):
                ask = True
                note = f"An earlier call to {call.name} was cut off, and may have taken effect."
                if self.task.run.journal.saver is None:  # Without a thread, no answer could come.
                    refusal = f"{note} So this one did not run."
            elif tool.needs_approval:
                with suppress(ToolError):  # Its pipeline will tell the model.
                    ask = tool.asks_approval(tool.parse(call), ToolContext(self.turn.context))
        planned: ToolTaskInput = {
            "call": call,
            "ask": ask,
            "note": note,
            "refusal": refusal,
            "speaker": self.agent.definition.name,
        }
        if tool and (self.set_aside or not self.turn.may_approve):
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
