"""An agent as another agent's tool."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from agentcore._agent.config.prompts import Variables
from agentcore._agent.conversation.extras import COST
from agentcore._agent.conversation.unknown_outcomes import tools_with_unknown_outcome
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.turn.replies import reply_from
from agentcore._agent.turn.state import Turn
from agentcore._agent.turn.stored_thread import Graph
from agentcore._agent.turn.transport import run_options
from agentcore._contract.errors import OutcomeUnknownError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message
from agentcore._contract.portable_names import portable_name
from agentcore._contract.tools import Tool
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.scope import call_chain
from agentcore.errors import JournalError, ResumeError

Request = Annotated[
    str, Field(description="What to do, with all the facts. It sees no more of the conversation.")
]


class AgentTool:
    """The function behind `agent.as_tool()`.

    It runs the agent as a subgraph, so the agent's effects and approvals are in its caller's thread.
    """

    def __init__(self, group: AgentGroup, graph: Graph, variables: Variables) -> None:
        self._group = group
        self._graph = graph
        self._variables = dict(variables)
        # handoffs.py reads these from the function of a tool.
        self.may_ask = group.may_ask
        self.inner_tools = group.unsafe_tool_names
        # former_names.py reads these.
        self.default_name = portable_name(group.first.name, "agent")
        self.former_default_name = Tool.mend_name(group.first.name)

    async def __call__(self, request: Request, call: ToolContext[object]) -> Message:
        turn = Turn.begin(self._group, call.context, call.thread, user=call.user, outer_store=call.store)
        turn = replace(turn, outer_unknown_tools=self._outer_unknown_tools())
        input = {
            "messages": [Message("user", request)],
            "variables": {**_callers_variables(), **self._variables},
        }
        try:
            state = await self._graph.ainvoke(input, **run_options(turn))
        except (JournalError, ResumeError):
            raise
        except Exception as error:
            if self._group.may_act and not turn.progress.is_at_first_step:
                raise OutcomeUnknownError(
                    "The inner agent failed, perhaps after its tools had run."
                ) from error
            raise
        reply = reply_from(state, turn, None)
        if reply.unknown:
            raise OutcomeUnknownError(f"The inner agent's call to {reply.unknown[0].name} was cut off.")
        return Message("tool", reply.message.content, usage=reply.usage, extra={COST: reply.cost})

    def _outer_unknown_tools(self) -> frozenset[str]:
        """The tools that may have acted unseen in the conversations above.

        A cut-off call of this agent itself is left out, since its caller has already asked a person.
        """
        names: set[str] = set()
        for task in call_chain(current_task.get()):
            messages = _state_of(task).get("messages")
            if isinstance(messages, list):
                ours = [message for message in messages if isinstance(message, Message)]
                names |= tools_with_unknown_outcome(ours, except_agent_with=self.inner_tools)
        return frozenset(names)


def _state_of(task: Task) -> dict[str, Any]:
    """The current state of the graph that a task belongs to."""
    state: dict[str, Any] = task.run.machine.read(task.run.graph._blueprint.state_view, False)
    return state


def _callers_variables() -> Variables:
    """The prompt variables of the agent whose tool is running."""
    task = current_task.get()
    state = _state_of(task) if task else {}
    variables: Variables = state.get("variables", {})
    return variables
