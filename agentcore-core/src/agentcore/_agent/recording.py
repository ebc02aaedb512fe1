"""Whether a turn's calls to its model and its tools are effects. It is chosen once, when the turn begins."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from agentcore._agent.calling import execute
from agentcore._agent.modes import Mode
from agentcore._agent.state import MODEL
from agentcore._contract.errors import OutcomeUnknownError
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task
from agentcore._runtime.effects import Effect
from agentcore._runtime.scope import check_wanted, scope_of

Work: TypeAlias = Callable[..., Awaitable[Message]]


class Recorded:
    """A resume gets each call's result again, and observers hear of it."""

    def needs_branch(self, mode: Mode) -> bool:
        """Whether a tool call must run in a branch of its task."""
        return True

    def call_model(self, mode: Mode, task: Task, work: Work, *arguments: Any) -> Awaitable[Message]:
        return mode.perform(Effect(task, MODEL, safe_to_repeat=True, stage="model"), work, *arguments)

    def call_tool(
        self, mode: Mode, task: Task, tool: Tool, call: ToolCall, work: Work, *arguments: Any
    ) -> Awaitable[Message]:
        return execute(mode, tool, call, work, *arguments)


class Fleeting:
    """For a turn that no thread, outer graph, middleware or observer can ever ask about."""

    def needs_branch(self, mode: Mode) -> bool:
        return mode.is_async  # The tool's own coroutines may have effects.

    def call_model(self, mode: Mode, task: Task, work: Work, *arguments: Any) -> Awaitable[Message]:
        check_wanted(task)
        return work(*arguments)

    async def call_tool(
        self, mode: Mode, task: Task, tool: Tool, call: ToolCall, work: Work, *arguments: Any
    ) -> Message:
        check_wanted(task)
        try:
            return await work(*arguments)
        except OutcomeUnknownError:
            scope_of(task).staged = None  # An effect would drop the knowledge that the tool wrote.
            raise


Recording: TypeAlias = Recorded | Fleeting
RECORDED, FLEETING = Recorded(), Fleeting()
