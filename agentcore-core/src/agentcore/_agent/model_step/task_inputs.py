"""Makes the inputs of the tasks for a reply's calls. It refuses those that the model must not make."""

from __future__ import annotations

from collections.abc import Sequence

from agentcore._agent.conversation.omissions import ModelView
from agentcore._agent.conversation.tool_messages import no_such_tool
from agentcore._agent.graph_state import ToolTaskInput
from agentcore._agent.handoffs import may_act
from agentcore._agent.model_step.model_caller import ModelCaller
from agentcore._agent.tool_step.planning import CallPlanner
from agentcore._agent.turn.state import keep_result_on_replay
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool


def task_input_for(
    call: ToolCall, reply: Message, planner: CallPlanner, model_caller: ModelCaller, view: ModelView
) -> ToolTaskInput:
    """The input of a call's task, which says whether to run it, ask a person first, or refuse it."""
    tool = planner.agent.tools.get(call.name)
    refusal = ""
    if reply.status == "incomplete":
        refusal = "The reply met its token limit, so this call may be cut off. It did not run."
    elif not model_caller.has_offered(call.name):
        refusal = no_such_tool(call, (each.name for each in model_caller.offered))
    elif tool and may_act(tool) and view.is_finished_unseen(planner.history, call):
        refusal = "This very call has already run, so it did not run again. Go on without it."
    planned = planner.plan(call, tool, refusal)
    if tool is None and any(each.name == call.name for each in planner.turn.client_tools):
        keep_result_on_replay(planner.task)
        planned["is_clients"] = True
    return planned


def hide_unoffered_tools(
    tool_tasks: Sequence[ToolTaskInput], deferred: Sequence[Tool], model_caller: ModelCaller
) -> None:
    """Keep a reply's calls from finding the deferred tools that middleware took out of its request."""
    offered = {tool.name for tool in model_caller.offered}
    if hidden := [tool.name for tool in deferred if tool.name not in offered]:
        for task_input in tool_tasks:
            task_input["hidden_tools"] = hidden
