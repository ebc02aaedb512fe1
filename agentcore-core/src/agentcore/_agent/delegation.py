"""An agent as another agent's tool."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from agentcore._agent.errands import ERRAND_KEY, Errand
from agentcore._agent.marks import COST
from agentcore._agent.prompts import Variables
from agentcore._agent.replies import reply_from
from agentcore._agent.teams import Team
from agentcore._agent.threads import Graph
from agentcore._contract.errors import OutcomeUnknownError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message
from agentcore._kernel import current_task
from agentcore.errors import JournalError, ResumeError

Request = Annotated[
    str, Field(description="What to do, with all the facts. It sees no more of the conversation.")
]


class Delegate:
    """Runs the agent as a subgraph: its effects are in the caller's thread, and its approvals go up."""

    def __init__(self, team: Team, graph: Graph, variables: Variables) -> None:
        self._team, self._graph, self._variables = team, graph, dict(variables)
        self.may_ask = team.may_ask

    async def __call__(self, request: Request, call: ToolContext[object]) -> Message:
        errand = Errand(self._team, call.context, call.thread)
        input = {
            "messages": [Message("user", request)],
            "variables": {**_callers_variables(), **self._variables},
        }
        try:
            state = await self._graph.ainvoke(
                input, {"configurable": {ERRAND_KEY: errand}}, context=call.context
            )
        except (JournalError, ResumeError):
            raise
        except Exception as error:
            if self._team.may_act and not errand.is_at_first_step:
                raise OutcomeUnknownError(
                    "The inner agent failed, perhaps after its tools had run."
                ) from error
            raise
        reply = reply_from(state, errand, None)
        if reply.unknown:
            raise OutcomeUnknownError(f"The inner agent's call to {reply.unknown[0].name} was cut off.")
        return Message(
            "tool", reply.text, usage=reply.usage, extra={} if reply.cost is None else {COST: reply.cost}
        )


def _callers_variables() -> Variables:
    task = current_task.get()
    state = task.run.machine.read(task.run.graph._blueprint.state_view, False) if task else {}
    variables: Variables = state.get("variables", {})
    return variables
