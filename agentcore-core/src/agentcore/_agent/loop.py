"""The graph of a chat agent: the model, then one task for each of its tool calls, then the model again."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from agentcore._agent.errands import Errand, errand_of
from agentcore._agent.model_node import speak
from agentcore._agent.modes import AWAITING, BLOCKING, Mode, run_blocking
from agentcore._agent.state import MODEL, TOOLS, ChatState
from agentcore._agent.teams import Team
from agentcore._agent.tools_node import answer_call
from agentcore._kernel import Task
from agentcore._runtime.scope import running_task
from agentcore.graph import END, START, StateGraph


@dataclass(frozen=True, slots=True)
class _Node:
    team: Team
    work: Callable[[Mode, Task, Errand, Any], Coroutine[Any, Any, Any]]

    def invoke(self, input: Any, config: object = None) -> Any:
        return run_blocking(self._begin(BLOCKING, input))

    async def ainvoke(self, input: Any, config: object = None) -> Any:
        return await self._begin(AWAITING, input)

    def _begin(self, mode: Mode, input: Any) -> Coroutine[Any, Any, Any]:
        task = running_task("An agent's node")
        return self.work(mode, task, errand_of(task, self.team), input)


def build_loop(team: Team) -> StateGraph[ChatState, Any, ChatState, ChatState]:
    builder: StateGraph[ChatState, Any, ChatState, ChatState] = StateGraph(ChatState, name=team.first.name)
    builder.add_node(MODEL, _Node(team, speak), destinations=(TOOLS, END))
    builder.add_node(TOOLS, _Node(team, answer_call))
    return builder.add_edge(START, MODEL).add_edge(TOOLS, MODEL)
