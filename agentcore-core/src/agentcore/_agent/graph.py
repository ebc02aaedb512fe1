"""The graph of a chat agent: the model, then one task for each of its tool calls, then the model again."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

from agentcore._agent.graph_state import MODEL, TOOLS, ChatState
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.model_step.next_steps import FinishTurn, RewriteHistory, RunTools, StopRun
from agentcore._agent.model_step.node import take_step
from agentcore._agent.modes import AWAITING, BLOCKING, Mode
from agentcore._agent.tool_step.node import answer_call
from agentcore._agent.turn.state import Turn
from agentcore._agent.turn.transport import turn_of
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._journal.log.entries import Outcome
from agentcore._kernel import Task, current_task
from agentcore._runtime.blueprint import Callee
from agentcore.graph import END, START, Command, Send, StateGraph


def _node(group: AgentGroup, work: Callable[[Mode, Task, Turn, Any], Coroutine[Any, Any, Any]]) -> Callee:
    """A node that does `work` in the mode of its run, and gives it the run's turn.

    Unlike an object with `invoke`, it takes no config, which the kernel would have to build.
    """

    def invoke(input: Any) -> Any:
        task: Any = current_task.get()
        return run_unsuspended(work(BLOCKING, task, turn_of(task, group), input))

    def ainvoke(input: Any) -> Coroutine[Any, Any, Any]:
        task: Any = current_task.get()
        return work(AWAITING, task, turn_of(task, group), input)

    return Callee(invoke, ainvoke)


async def _model_node(mode: Mode, task: Task, turn: Turn, state: ChatState) -> object:
    """Take a step of the model, and return the update and the route that follow from it."""
    match await take_step(mode, task, turn, state):
        case RunTools(update, tool_tasks):
            # The runtime would turn a Command into this Outcome, at some cost in each step.
            return Outcome(list(update.items()), [Send(TOOLS, task_input) for task_input in tool_tasks])
        case FinishTurn(update):
            return update
        case RewriteHistory(update):
            return Command(update=update, goto=MODEL)
        case StopRun(last_update):
            return last_update


def build_graph(group: AgentGroup) -> StateGraph[ChatState, Any, ChatState, ChatState]:
    """The graph that runs a group's agents, not yet compiled."""
    builder: StateGraph[ChatState, Any, ChatState, ChatState] = StateGraph(ChatState, name=group.first.name)
    builder._is_traced_unasked = False  # It has observers, and its state is not for a third party.
    builder.add_node(MODEL, _node(group, _model_node), destinations=(TOOLS, END))
    builder.add_node(TOOLS, _node(group, answer_call))
    return builder.add_edge(START, MODEL).add_edge(TOOLS, MODEL)
