"""The graph of a chat agent: the model, then one task for each of its tool calls, then the model again."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

from agentcore._agent.errands import Errand, errand_of
from agentcore._agent.model_node import speak
from agentcore._agent.modes import AWAITING, BLOCKING, Mode, run_blocking
from agentcore._agent.state import MODEL, TOOLS, ChatState
from agentcore._agent.teams import Team
from agentcore._agent.tools_node import answer_call
from agentcore._kernel import Task, current_task
from agentcore._runtime.blueprint import Call
from agentcore.graph import END, START, StateGraph


def _node(team: Team, work: Callable[[Mode, Task, Errand, Any], Coroutine[Any, Any, Any]]) -> Call:
    """Unlike an object with `invoke`, it takes no config, which the kernel would have to build."""

    def invoke(input: Any) -> Any:
        task: Any = current_task.get()
        return run_blocking(work(BLOCKING, task, errand_of(task, team), input))

    def ainvoke(input: Any) -> Coroutine[Any, Any, Any]:
        task: Any = current_task.get()
        return work(AWAITING, task, errand_of(task, team), input)

    return Call(invoke, ainvoke)


def build_loop(team: Team) -> StateGraph[ChatState, Any, ChatState, ChatState]:
    builder: StateGraph[ChatState, Any, ChatState, ChatState] = StateGraph(ChatState, name=team.first.name)
    builder.add_node(MODEL, _node(team, speak), destinations=(TOOLS, END))
    builder.add_node(TOOLS, _node(team, answer_call))
    return builder.add_edge(START, MODEL).add_edge(TOOLS, MODEL)
