"""Lets a stored call go on under the name that release 0.1.0 gave to an agent's tool.

That name had "_" for each letter outside ASCII. If the model were told to call again, the agent would act
again.
"""

from __future__ import annotations

from collections.abc import Iterable

from agentcore._agent.tool_step.effects import was_begun
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task


def renamed_tool(task: Task | None, call: ToolCall, tools: Iterable[Tool]) -> Tool | None:
    """The tool of a call that an earlier run began under its former name. No new call may use that name."""
    tool = tool_once_named(call.name, tools)
    return tool if tool and task and was_begun(task, call) else None


def tool_once_named(name: str, tools: Iterable[Tool]) -> Tool | None:
    """The one tool that had this name, and has another now."""
    found = [tool for tool in tools if tool.name != name and _former_name(tool) == name]
    return found[0] if len(found) == 1 else None


def _former_name(tool: Tool) -> str:
    """The tool's name in that release. Only an agent's default name has changed, also after a prefix."""
    default_name: str = getattr(tool.function, "default_name", "")
    if not default_name or not tool.name.endswith(default_name):
        return tool.name
    return tool.name.removesuffix(default_name) + getattr(tool.function, "former_default_name", default_name)
