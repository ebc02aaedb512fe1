"""The calls that a running tool makes with `ToolContext.call_tools`. Each has a pipeline of its own.

After a pause or a crash the tool runs again from its top, and each call that had ended gets its noted reply.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from agentcore._agent.conversation.extras import IS_TEXT, OUTCOME, with_extra
from agentcore._agent.conversation.tool_messages import describe_call, error_message
from agentcore._agent.conversation.unknown_outcomes import has_unknown_outcome
from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.graph_state import SET_ASIDE, ToolTaskInput
from agentcore._agent.modes import AWAITING
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.tool_step.batches import in_batches
from agentcore._agent.tool_step.effects import has_effect
from agentcore._agent.tool_step.inner_records import InnerCallNotes, noted_calls
from agentcore._agent.tool_step.once_per import REPEATED
from agentcore._agent.tool_step.planning import CallPlanner
from agentcore._agent.tool_step.set_aside import SetAside, is_set_aside, merge
from agentcore._agent.turn.events import result_event
from agentcore._agent.turn.state import Turn, keep_result_on_replay
from agentcore._contract.errors import ToolError
from agentcore._contract.messages import Message, ToolCall, as_messages
from agentcore._contract.tools import Tool
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.ids import derive_id
from agentcore._runtime.tasks.questions import return_last_answer
from agentcore.errors import GraphBubbleUp, GraphInterrupt, ResumeError

_MAX_PARALLEL = 16


class AnsweredCall(NamedTuple):
    """A call's tool message, and what it changes among the thread's calls that are set aside."""

    reply: Message
    set_aside: SetAside


class InnerCallsStopped(GraphBubbleUp):
    """A tool may make no more calls. This unwinds it and its middleware, as a pause does."""


class InnerCalls:
    """Makes the calls of one outer call. An unknown outcome or a call that is set aside ends them all."""

    def __init__(
        self,
        task: Task,
        branch: Task,
        turn: Turn,
        agent: ResolvedAgent,
        outer: ToolCall,
        answer: Callable[[ToolTaskInput, Tool], Awaitable[AnsweredCall]],
    ) -> None:
        """`branch` is the outer call's, and `answer` takes a call of one of a tool's callees through."""
        self._task = task
        self._branch = branch
        self._turn = turn
        self._agent = agent
        self._outer = outer
        self._answer = answer
        self._count = 0
        self._stop_reason = ""
        self._waiting: list[ToolCall] = []
        self.set_aside: SetAside = {}

    def begin(self, tool: Tool) -> Callable[[Sequence[tuple[str, Mapping[str, Any]]]], Awaitable[list[Any]]]:
        """The `call_tools` for one run of the tool's function. Make it inside the tool's effect."""
        self._count = 0
        return partial(self._call_tools, tool, current_task.get())

    def close_stopped(self) -> Message:
        """End the outer call after InnerCallsStopped, and return its reply.

        Its effect has no result, so the task itself takes over the knowledge that the calls have written.
        """
        keep_result_on_replay(self._task)
        for notes, call in noted_calls(self._branch, self._outer):
            notes.restore_knowledge(call)
        if not self._waiting:
            return error_message(self._outer, f"It was stopped, because {self._stop_reason}")
        lines = [
            "It was stopped, and will not go on. These calls wait for a reviewer's approval, and have not "
            "run. Do not make them again: you will be told when they are decided. Let the user know.",
            *(f"- {describe_call(call)}" for call in self._waiting),
        ]
        return with_extra(error_message(self._outer, "\n".join(lines)), {OUTCOME: "set_aside"})

    async def _call_tools(
        self, tool: Tool, effect: Task | None, calls: Sequence[tuple[str, Mapping[str, Any]]]
    ) -> list[Any]:
        callees = [tool.callee(name) for name, _ in calls]
        replies: list[Message] = []
        for batch in in_batches(calls, (each is not None and each.sequential for each in callees)):
            self._check_not_stopped()
            begun = [self._begin_call(tool, effect, name, arguments) for name, arguments in batch]
            jobs = [partial(self._reply_to, tool, notes, plan) for notes, plan in begun]
            try:
                replies += await AWAITING.gather(jobs, _MAX_PARALLEL)
            except GraphInterrupt:
                self._check_not_stopped()  # Nobody should be asked about a call of a tool that has ended.
                raise
        self._check_not_stopped()
        return list(map(_value_of, replies))

    def _begin_call(
        self, tool: Tool, effect: Task | None, name: str, arguments: Mapping[str, Any]
    ) -> tuple[InnerCallNotes, ToolTaskInput]:
        """Give a call its number and its plan, which an earlier run may have noted."""
        self._count += 1
        id = f"call_{derive_id(self._task.activation, self._count)[:24]}"
        call = ToolCall(id=id, name=name, args=arguments)
        notes = InnerCallNotes(self._branch, self._outer, self._count, effect)
        plan = notes.plan
        if plan and Approval(plan["call"]).digest != Approval(call).digest:
            self._stop_reason = "it ran again, and did not make the same calls as before."
        elif plan is None and self._turn.forbids_tools:
            self._stop_reason = "the turn was continued for someone else."
        self._check_not_stopped()
        if plan is None:
            plan = notes.note_plan(self._planner.plan(call, tool.callee(name)))
            self._turn.emit(self._task, call)
        return notes, plan

    @cached_property
    def _planner(self) -> CallPlanner:
        state = self._task.run.read_state()
        history = as_messages(state["messages"])
        return CallPlanner(self._task, self._turn, self._agent, history, state.get(SET_ASIDE))

    async def _reply_to(self, tool: Tool, notes: InnerCallNotes, plan: ToolTaskInput) -> Message:
        if reply := notes.reply:
            notes.restore_knowledge(plan["call"])
            return reply
        current_task.set(notes.branch)  # Each job has its own copy of the context.
        try:
            reply, set_aside = await self._answer(plan, tool)
        except ResumeError:
            if not has_effect(self._task, plan["call"]):  # Otherwise the tool has acted on the decision.
                return_last_answer(notes.branch)
            raise
        self.set_aside = merge(self.set_aside, set_aside)
        if is_set_aside(reply):
            self._waiting.append(plan["call"])
        elif has_unknown_outcome(reply):
            self._stop_reason = "one of its calls was cut off."
        elif self._turn.progress.failure:
            self._stop_reason = "of an unexpected error."
        else:
            notes.note_reply(reply)
        self._turn.emit(self._task, result_event(reply))
        return reply

    def _check_not_stopped(self) -> None:
        if self._stop_reason or self._waiting:
            raise InnerCallsStopped


def _value_of(reply: Message) -> Any:
    """A reply as the calling tool gets it: its result as plain data, or a ToolError."""
    if reply.status == "error":
        return ToolError(reply.text.removeprefix("Error: "))
    text = reply.text.removeprefix(REPEATED)
    if reply.extra.get(IS_TEXT):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # Such as what middleware has written in its place.
        return text
