"""Answers a call that an earlier run has left open, from its records and without running its tool."""

from __future__ import annotations

from agentcore._agent.conversation.history import NOT_APPROVED, STOPPED
from agentcore._agent.conversation.tool_messages import as_reply, error_message
from agentcore._agent.conversation.unknown_outcomes import unknown_outcome
from agentcore._agent.graph_state import SET_ASIDE, ChatState, ToolTaskInput
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.tool_step.effects import earlier_decision, last_execution
from agentcore._agent.tool_step.inner_records import inner_outcomes
from agentcore._agent.tool_step.inner_report import with_inner_report
from agentcore._agent.tool_step.set_aside import has_started, released, waiting_reply
from agentcore._contract.messages import Message
from agentcore._journal.log.entries import EffectEntry
from agentcore._kernel import Task
from agentcore._runtime.tasks.delegation import withdraw_waiting_calls

UNCHECKED = "The tool has run, but the turn stopped before its result was checked, so that is withheld."
STOPPED_PARTWAY = "The call was stopped partway, where it had a question. What it had done by then stands."
_INNER_CALL_NOT_APPROVED = "It was stopped at a call that was not approved, and it will not go on."


def abandon_call(branch: Task, group: AgentGroup, task_input: ToolTaskInput, reason: str) -> ChatState:
    """The update that closes the call. `reason` is for the model, if the tool has never started."""
    call = task_input["call"]
    withdraw_waiting_calls(branch, group.withdrawers_of(task_input["speaker"]))
    last = last_execution(branch, call)
    decided = task_input.get("decided")
    has_middleware = bool(group.hooks(task_input["speaker"]).around_tool)
    inner = list(inner_outcomes(branch, call, has_middleware=has_middleware))
    if decided and not (has_started(last) or inner):
        return {"messages": [waiting_reply(call)], SET_ASIDE: released(decided)}
    if inner:
        reason = _INNER_CALL_NOT_APPROVED if reason == NOT_APPROVED else STOPPED
    reply = _reply_from(last, branch, group, task_input, reason)
    update: ChatState = {"messages": [with_inner_report(reply, inner, group.inner_tools_of)]}
    if decided:
        update[SET_ASIDE] = {decided["waiting"]["key"]: None}
    return update


def _reply_from(
    last: EffectEntry | None, branch: Task, group: AgentGroup, task_input: ToolTaskInput, reason: str
) -> Message:
    call = task_input["call"]
    decision = earlier_decision(branch)
    edit = decision.args if decision else None
    if last and last.status == "started":
        return unknown_outcome(call, edit, group.inner_tools_of(call.name))
    if last and last.status == "done":
        if not group.hooks(task_input["speaker"]).around_tool:
            return as_reply(call, last.result, edit)
        reason = UNCHECKED
    if last and last.status == "paused":
        reason = STOPPED_PARTWAY
    return error_message(call, reason)
