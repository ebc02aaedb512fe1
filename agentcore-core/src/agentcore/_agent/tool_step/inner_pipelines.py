"""The pipelines for a tool that calls others, and for each of its calls."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from agentcore._agent.conversation.extras import IS_TEXT, with_extra
from agentcore._agent.graph_state import ToolTaskInput
from agentcore._agent.modes import AWAITING, Mode
from agentcore._agent.tool_step.chat_pipeline import ChatAgentPipeline
from agentcore._agent.tool_step.inner_calls import AnsweredCall, InnerCalls, InnerCallsStopped
from agentcore._agent.tool_step.inner_records import inner_outcomes
from agentcore._agent.tool_step.inner_report import with_inner_report
from agentcore._agent.tool_step.pipeline import ParsedCall
from agentcore._agent.turn.state import Turn
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task


class OuterCallPipeline(ChatAgentPipeline):
    """The pipeline for a call whose tool may have `callees`. Its reply tells what became of their calls."""

    def __init__(self, task: Task, branch: Task, turn: Turn, task_input: ToolTaskInput) -> None:
        super().__init__(task, turn, task_input)
        self._branch = branch
        self._inner_calls = InnerCalls(task, branch, turn, self._agent, self._call, self._answer_inner)

    async def answer(self, mode: Mode) -> Message:
        try:
            reply = await super().answer(mode)
        except InnerCallsStopped:
            reply = self._inner_calls.close_stopped()
        self.set_aside = {**self.set_aside, **self._inner_calls.set_aside}
        outcomes = inner_outcomes(self._branch, self._call, has_middleware=self._has_middleware)
        return with_inner_report(reply, outcomes, self._turn.group.inner_tools_of)

    def _tool_context(self, tool: Tool) -> ToolContext[Any]:
        context = super()._tool_context(tool)
        if tool.callees:
            context._call_tools = self._inner_calls.begin(tool)
        return context

    async def _answer_inner(self, plan: ToolTaskInput, outer_tool: Tool) -> AnsweredCall:
        outer_call = replace(self._latest_request, name=outer_tool.name)
        pipeline = _InnerCallPipeline(self._task, self._turn, plan, outer_call)
        reply = await pipeline.answer(AWAITING)
        return AnsweredCall(reply, pipeline.set_aside)


class _InnerCallPipeline(ChatAgentPipeline):
    """The pipeline for a call that a tool makes. No model reads its result, so that stays as it is."""

    def _result_message(self, result: object) -> Message:
        reply = super()._result_message(result)
        return with_extra(reply, {IS_TEXT: True}) if isinstance(result, (str, Message)) else reply

    def _edit_of(self, parsed: ParsedCall) -> None:
        """None, since it is the outer call's reply that tells of an edit."""

    def _cap(self, call: ToolCall, tool: Tool | None, reply: Message) -> Message:
        return reply
