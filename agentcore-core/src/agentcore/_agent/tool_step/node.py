"""The node that answers a ChatAgent's tool call."""

from __future__ import annotations

from agentcore._agent.graph_state import SET_ASIDE, ChatState, ToolTaskInput
from agentcore._agent.modes import Mode
from agentcore._agent.spending.accounts import TaskAccount
from agentcore._agent.spending.totals import total_of, with_spending
from agentcore._agent.tool_step.abandoning import abandon_call
from agentcore._agent.tool_step.chat_pipeline import ChatAgentPipeline
from agentcore._agent.tool_step.inner_pipelines import OuterCallPipeline
from agentcore._agent.turn.events import result_event
from agentcore._agent.turn.state import AbandonRequest, Turn, keep_result_on_replay
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.scope import branch_of
from agentcore.errors import GraphInterrupt

_BRANCH = "call"
"""The branch of a task in which a call's questions and effects keep their ids, on any OS thread or loop."""


async def answer_call(mode: Mode, task: Task, turn: Turn, task_input: ToolTaskInput) -> ChatState:
    """Run one of the model's calls, and return the update with its tool message."""
    if isinstance(turn.request, AbandonRequest):
        keep_result_on_replay(task)
        reason = turn.request.reasons.get(task.id, "The call has no result.")
        return abandon_call(branch_of(task, _BRANCH), turn.group, task_input, reason)
    account = TaskAccount(task, turn, task_input["speaker"])
    await turn.resolve(mode, task_input["speaker"])
    branch = branch_of(task, _BRANCH)
    token = current_task.set(branch)
    try:
        if turn.agent_named(task_input["speaker"]).has_callees:
            pipeline: ChatAgentPipeline = OuterCallPipeline(task, branch, turn, task_input)
        else:
            pipeline = ChatAgentPipeline(task, turn, task_input)
        reply = await pipeline.answer(mode)
    except GraphInterrupt:
        turn.progress.add_loose_calls(account.calls)
        raise
    finally:
        current_task.reset(token)
    if calls := account.calls:
        reply = with_spending(reply, total_of(calls))
    if turn.is_streamed:
        turn.emit(task, result_event(reply))
    if pipeline.set_aside:
        return {"messages": [reply], SET_ASIDE: pipeline.set_aside}
    return {"messages": [reply]}
