"""Works out what a call would do, for the person who is asked to approve it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.effects import effect_key
from agentcore._contract.errors import ToolError
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.scope import running_task
from agentcore._runtime.tasks.tool_context import tool_context


async def recorded_preview(mode: Mode, tool: Tool, call: ToolCall, arguments: Mapping[str, Any]) -> str:
    """The tool's preview of a call. Raises ToolError if the tool refuses the call.

    Either is recorded, since a task that runs again may find a world that its own call has changed.
    """
    if tool.preview is None:
        return ""

    async def look() -> dict[str, str]:
        try:
            return {"preview": await mode.call(tool.preview_of, arguments, tool_context(call.name, call.id))}
        except ToolError as refusal:
            return {"refusal": str(refusal)}

    key = f"preview of {effect_key(call)}"
    effect = Effect(running_task("An approval"), key, safe_to_repeat=True, acts_on_answers=False)
    found = await mode.perform(effect, look)
    if "refusal" in found:
        raise ToolError(found["refusal"])
    return found["preview"]
