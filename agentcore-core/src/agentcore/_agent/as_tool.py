"""An agent as another agent's tool."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from agentcore._agent.config.prompts import Variables
from agentcore._agent.conversation.extras import COST
from agentcore._agent.conversation.unknown_outcomes import tools_with_unknown_outcome
from agentcore._agent.guardrails import GuardrailError
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.model_step.output import OutputError
from agentcore._agent.spending.accounts import TaskAccount
from agentcore._agent.spending.budgets import BudgetError
from agentcore._agent.tool_step.inner_agents import AgentFunction, InnerAgentError, has_acted
from agentcore._agent.turn.events import InnerEvent, StreamEvent, StreamReader, innermost
from agentcore._agent.turn.replies import reply_from
from agentcore._agent.turn.state import Turn
from agentcore._agent.turn.stored_thread import Graph
from agentcore._agent.turn.transport import run_options
from agentcore._contract.errors import ModelError, ToolError
from agentcore._contract.injection import ToolContext
from agentcore._contract.messages import Message, ToolCall, Usage
from agentcore._contract.portable_names import portable_name
from agentcore._contract.tools import Tool
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.scope import attempt_scope_of, call_chain
from agentcore.errors import JournalError, ResumeError

Request = Annotated[
    str, Field(description="What to do, with all the facts. It sees no more of the conversation.")
]


class AgentTool(AgentFunction):
    """The function behind `agent.as_tool()`.

    It runs the agent as a subgraph, so the agent's effects and approvals are in its caller's thread.
    """

    def __init__(self, group: AgentGroup, graph: Graph, variables: Variables) -> None:
        self._graph = graph
        self._variables = dict(variables)
        # handoffs.py reads these from the function of a tool.
        self.group = group
        self.may_ask = group.may_ask
        self.inner_tools = group.unsafe_tool_names
        # former_names.py reads these.
        self.default_name = portable_name(group.first.name, "agent")
        self.former_default_name = Tool.mend_name(group.first.name)

    async def __call__(self, request: Request, call: ToolContext[object]) -> Message:
        task = current_task.get()
        outer = _account_of(task)
        turn = self._begin_turn(call, outer.turn if outer else None)
        input = {
            "messages": [Message("user", request)],
            "variables": {**_callers_variables(), **self._variables},
        }
        try:
            if task and outer and turn.is_streamed:
                state = await self._stream(input, turn, self._relay(task, outer, call.call_id))
            else:
                state = await self._graph.ainvoke(input, **run_options(turn))
        except (JournalError, ResumeError):
            raise
        except Exception as error:
            reason = _why_failed(error)
            if self._may_have_acted(task, turn):
                raise InnerAgentError(
                    f"The agent failed after its tools had run. {reason}".strip()
                ) from error
            if not reason:
                raise
            if outer:
                outer.turn.progress.add_tool_error(error)
            raise ToolError(f"The agent failed. {reason}") from error
        reply = reply_from(state, turn, None)
        if reply.unknown:
            raise InnerAgentError(f"The agent's call to {reply.unknown[0].name} was cut off.")
        return Message("tool", reply.message.content, usage=reply.usage, extra={COST: reply.cost})

    def _may_have_acted(self, task: Task | None, turn: Turn) -> bool:
        """Whether an unsafe tool may have run. Outside of a run, there are no records to tell."""
        if task:
            return has_acted(task)
        return self.group.may_act and not turn.progress.is_at_first_step

    def _begin_turn(self, call: ToolContext[object], outer: Turn | None) -> Turn:
        turn = Turn.begin(self.group, call.context, call.thread, user=call.user, outer_store=call.store)
        deadlines = [each.deadline for each in (turn, outer) if each and each.deadline is not None]
        return replace(
            turn,
            deadline=min(deadlines, default=None),
            is_streamed=outer is not None and outer.is_streamed,
            outer_unknown_tools=self._outer_unknown_tools(),
        )

    async def _stream(
        self, input: Any, turn: Turn, relay: Callable[[StreamEvent], None]
    ) -> Mapping[str, Any]:
        """Run the agent as a stream, and return its last state."""
        reader = StreamReader()
        options = run_options(turn)
        options["stream_mode"] = reader.MODES
        chunks: Any = self._graph.astream(input, **options)
        async with aclosing(chunks):
            async for mode, chunk in chunks:
                if (event := reader.read(mode, chunk)) is not None:
                    relay(event)
        return reader.state

    def _relay(self, task: Task, outer: TaskAccount, call_id: str) -> Callable[[StreamEvent], None]:
        """A function that puts an event into the caller's stream, unless middleware might withhold it."""
        hooks = outer.turn.group.hooks(outer.agent_name)
        is_checked = hooks.holds_text or bool(hooks.around_tool)
        name = self.group.first.name

        def relay(event: StreamEvent) -> None:
            if not is_checked or isinstance(innermost(event), (ToolCall, Usage)):
                outer.turn.emit(task, InnerEvent(call_id=call_id, agent=name, event=event))

        return relay

    def _outer_unknown_tools(self) -> frozenset[str]:
        """The tools that may have acted unseen in the conversations above.

        A cut-off call of this agent itself is left out, since its caller has already asked a person.
        """
        names: set[str] = set()
        for task in call_chain(current_task.get()):
            messages = task.run.read_state().get("messages")
            if isinstance(messages, list):
                ours = [message for message in messages if isinstance(message, Message)]
                names |= tools_with_unknown_outcome(ours, except_agent_with=self.inner_tools)
        return frozenset(names)


def _account_of(task: Task | None) -> TaskAccount | None:
    """The account of the ChatAgent that has made the call, if one has."""
    account = attempt_scope_of(task).account if task else None
    return account if isinstance(account, TaskAccount) else None


def _why_failed(error: Exception) -> str:
    """What the calling model may read of an error. Another's text may quote a provider, a path or a key."""
    if isinstance(error, (BudgetError, GuardrailError)):
        return str(error)
    if isinstance(error, OutputError):
        return "Its answer did not have the form that it must have."
    if isinstance(error, ModelError):
        return f"Its model raised {type(error).__name__}."
    return ""


def _callers_variables() -> Variables:
    """The prompt variables of the agent whose tool is running."""
    task = current_task.get()
    state = task.run.read_state() if task else {}
    variables: Variables = state.get("variables", {})
    return variables
