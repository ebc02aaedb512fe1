"""Our tools and langchain-core's, behind one interface."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from agentcore._agent.langchain.bases import HAS_LANGCHAIN, Runnable
from agentcore._agent.langchain.conversation import CallDict
from agentcore._agent.langchain.failures import ToolInvocationError
from agentcore._agent.langchain.tools import LangchainTool
from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.inner_agents import GraphFunction
from agentcore._contract.errors import ToolArgumentsError
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import ToolCall
from agentcore._contract.tools import Tool, tool
from agentcore._runtime.streams.tool_calls import ToolCallReport, reporting_task
from agentcore._runtime.tasks.tool_context import tool_context


def adapt(given: Any) -> OwnTool | LangchainTool:
    """A tool or a function, behind the one interface.

    A function with a docstring becomes langchain-core's tool if that is installed, as in LangGraph.
    """
    if isinstance(given, Tool):
        return OwnTool(given)
    if HAS_LANGCHAIN:
        from langchain_core import tools

        if isinstance(given, tools.BaseTool):
            return _as_declared(LangchainTool(given))
        is_documented = (inspect.isroutine(given) or inspect.isclass(given)) and given.__doc__
        if (is_documented and not _is_generator(given)) or isinstance(given, Runnable):
            return LangchainTool(tools.tool(given))  # type: ignore[call-overload,unused-ignore]
    return OwnTool(tool(given))


def _as_declared(tool: LangchainTool) -> LangchainTool:
    """The tool, as an inner agent if its metadata says that it only runs one."""
    if (tool.source.metadata or {}).get("runs_agent") is True:
        tool.declaration = replace(tool.declaration, function=GraphFunction(tool.source.invoke))
    return tool


def _is_generator(function: Any) -> bool:
    """Whether a function yields, in which case langchain-core's tool would never run it."""
    function = inspect.unwrap(function)
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


class OwnTool:
    """One of our tools, as a ToolNode uses it. `declaration` is the Tool that says how it may run."""

    return_direct = False
    takes_config = False
    is_private = False

    def __init__(self, source: Tool) -> None:
        self.source = source
        self.declaration = source
        self.for_own_model = source
        self.name = source.name
        self.markers = source.injected
        parameters = inspect.signature(source.function).parameters if self.markers else {}
        self.optional = {name for name, each in parameters.items() if each.default is not each.empty}

    @cached_property
    def for_langchain_model(self) -> Any:
        from langchain_core.tools import StructuredTool

        schema = thaw(self.source.parameters)
        return StructuredTool(name=self.name, description=self.source.description, args_schema=schema)

    def check(self, call: CallDict) -> dict[str, Any]:
        """The call's parsed arguments. Raises ToolInvocationError if they do not fit."""
        try:
            return self.source.parse(call["args"])
        except ToolArgumentsError as error:
            raise ToolInvocationError(self.name, error, call["args"], str(error)) from None

    async def run(self, mode: Mode, call: CallDict, arguments: dict[str, Any], config: Any) -> Any:
        """Run the tool, and tell the `tools` stream of it, as a callback does for langchain-core's."""
        task = reporting_task()
        if task is None:
            return await self._run(mode, call, arguments)
        report = ToolCallReport(task, call["id"] or "", self.name, call["args"])
        try:
            result = await self._run(mode, call, arguments)
        except BaseException as error:
            report.fail(error)
            raise
        report.finish(result)
        return result

    async def _run(self, mode: Mode, call: CallDict, arguments: dict[str, Any]) -> Any:
        source = self.source
        context = tool_context(self.name, call["id"] or "")
        return await source.arun(arguments, context) if mode.is_async else source.run(arguments, context)


def as_tool_call(call: Mapping[str, Any]) -> ToolCall:
    args = call["args"] if isinstance(call["args"], dict) else {}
    return ToolCall(id=call.get("id") or "", name=call.get("name") or "", args=args)
