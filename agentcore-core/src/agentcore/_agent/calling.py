"""Runs one tool call inside a node: parse, authorize, execute, reply.

`run_call` and `arun_call` take all four steps. Each step also stands alone, for a node that puts something
of its own between them. A step that refuses a call raises ToolError, whose text is for the model.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from agentcore._agent.approvals import Approval, Decision
from agentcore._contract.errors import ToolError
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset
from agentcore._kernel import current_task
from agentcore._runtime.effects import Effect
from agentcore.errors import GraphInterrupt, ResumeError
from agentcore.runtime import Runtime, get_runtime
from agentcore.types import UnknownEffect, interrupt

T = TypeVar("T")


def run_call(tools: Toolset, call: ToolCall, *, ask: bool = False, note: str = "") -> Message:
    """The tool message that answers `call`. Only a failure that the tool did not expect is raised.

    With `ask`, the call needs approval even if its tool does not.
    """
    try:
        tool, arguments = _admit(tools, call, ask, note)
    except ToolError as error:
        return error_message(call, error)

    def work() -> Message:
        try:
            return result_message(call, tool.run(arguments))
        except ToolError as error:
            return error_message(call, error)

    return as_reply(call, execute(tool, call, work))


async def arun_call(tools: Toolset, call: ToolCall, *, ask: bool = False, note: str = "") -> Message:
    """`run_call` for asyncio."""
    try:
        tool, arguments = _admit(tools, call, ask, note)
    except ToolError as error:
        return error_message(call, error)

    async def work() -> Message:
        try:
            return result_message(call, await tool.arun(arguments))
        except ToolError as error:
            return error_message(call, error)

    return as_reply(call, await aexecute(tool, call, work))


def _admit(tools: Toolset, call: ToolCall, ask: bool, note: str) -> tuple[Tool, dict[str, Any]]:
    tool = find_tool(tools, call)
    arguments = tool.parse(call)
    if ask or tool.needs_approval:
        authorize(call, note)
    return tool, arguments


def find_tool(tools: Toolset, call: ToolCall) -> Tool:
    """The tool that a call names. `tool.parse(call)` then gives its arguments."""
    if (tool := tools.get(call.name)) is None:
        offer = f"The tools are: {', '.join(each.name for each in tools)}." if tools else "There are none."
        raise ToolError(f"There is no tool named {call.name!r}. {offer}")
    return tool


def authorize(call: ToolCall, note: str = "") -> Decision:
    """Pause the run until a person has decided on exactly this call. A rejection raises ToolError.

    The journal keeps the decision, with who made it. Any other answer leaves the question open.
    """
    approval = Approval(call, note=note)
    decision = interrupt(approval)
    if not isinstance(decision, Decision):
        raise ResumeError(
            f"The call to {call.name} waits for a Decision. "
            "Resume with the interrupt's value.approved() or value.rejected(reason)."
        )
    if decision.digest != approval.digest:
        raise ResumeError(f"That decision is about another call, so this one to {call.name} still waits.")
    if decision.approved is not True:
        reason = f" The reason: {decision.reason}" if decision.reason else ""
        raise ToolError(f"The call was rejected, and did not run.{reason}")
    return decision


def execute(tool: Tool, call: ToolCall, work: Callable[[], T]) -> T:
    """Do `work` as the call's effect: once it has returned, a re-run of the node gets the same result.

    The journal stores that result, so let `work` return the tool message and not the tool's own value.
    """
    return effect.run(work) if (effect := _effect_of(tool, call)) else work()


def aexecute(tool: Tool, call: ToolCall, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
    """`execute` for an async function."""
    return effect.arun(work) if (effect := _effect_of(tool, call)) else work()


def _effect_of(tool: Tool, call: ToolCall) -> Effect | None:
    """Outside a graph, a call is no effect."""
    if (task := current_task.get()) is None:
        return None
    shown: dict[str, Any] = {"stage": "tool", "name": call.name, "subject": tool, "input": call}
    return Effect(task, _effect_key(call), safe_to_repeat=tool.safe_to_repeat, **shown)


def abandon_call(call: ToolCall, reason: str) -> Message | None:
    """In place of `run_call`: answer a call that an earlier run left open, without running its tool.

    That gives its result if it had finished, None if it was cut off, and otherwise `reason` as an error.
    """
    try:
        return as_reply(call, _runtime().effect(_effect_key(call), lambda: error_message(call, reason)))
    except GraphInterrupt as pause:
        if isinstance(pause.interrupts[0].value, UnknownEffect):
            return None
        raise


def as_reply(call: ToolCall, recorded: object) -> Message:
    """What an effect gives is the tool message, unless someone reconciled it with the tool's own result."""
    return recorded if isinstance(recorded, Message) else result_message(call, recorded)


def result_message(call: ToolCall, result: object) -> Message:
    """Text stays as it is, and anything else becomes JSON. The tool has run, so no value is refused."""
    return Message("tool", _as_text(result), name=call.name, tool_call_id=call.id)


def error_message(call: ToolCall, error: object) -> Message:
    """Tells the model that a call failed, or did not run."""
    return Message("tool", f"Error: {error}", name=call.name, tool_call_id=call.id, status="error")


def _effect_key(call: ToolCall) -> str:
    return f"{call.name}:{call.id}"


def _runtime() -> Runtime[Any]:
    """Outside a graph, one whose effects are plain calls."""
    return Runtime() if current_task.get() is None else get_runtime()


def _as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    try:
        return _to_json(result)
    except (TypeError, ValueError, RecursionError):  # Such as a tuple for a key, or a list inside itself.
        return str(result)


def _as_plain_data(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str)


_to_json = json.JSONEncoder(ensure_ascii=False, default=_as_plain_data).encode
