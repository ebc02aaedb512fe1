"""A langchain-core tool as a `Tool`, which a ChatAgent runs like any other."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from traceback import walk_tb
from typing import TYPE_CHECKING, Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from pydantic_core import to_jsonable_python

from agentcore._agent.langchain.bases import HiddenType
from agentcore._agent.langchain.conversation import translated
from agentcore._agent.langchain.failures import ToolInvocationError
from agentcore._agent.langchain.injection import InjectedState, InjectedStore, ToolRuntime, values_for
from agentcore._agent.langchain.tools import LangchainTool
from agentcore._agent.modes import AWAITING, BLOCKING, Mode
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._contract.attachments import Attachment, read_part
from agentcore._contract.errors import MissingSettingError, ToolDefinitionError, ToolError
from agentcore._contract.injection import FromContext, ToolContext
from agentcore._contract.messages import Message
from agentcore._contract.tools import Tool, ToolOptions, with_options
from agentcore._kernel import current_task
from agentcore._runtime.streams.stream import emit
from agentcore._toolkit.network.secrets import hide_url_secrets

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CALL = "agentcore_call"
"""The hidden parameter that gets the ToolContext."""


def langchain_tool(source: Any, /, **options: Unpack[ToolOptions]) -> Tool:
    """Make a `Tool` of a langchain-core tool. Its result is a tool message, with any artifact in `extra`.

    The model reads the text of a `ToolException`, but one that a timeout has caused is an unknown outcome.
    `InjectedToolArg`, `InjectedToolCallId`, `InjectedStore` and `ToolRuntime` are filled in, and an
    `InjectedState` has `messages` and the prompt's variables.

    Example:
        refund = langchain_tool(toolkit_refund, approve=True, once_per="order_id")

    Args:
        source: A `BaseTool`, such as langchain-core's `@tool` makes.
        **options: The keywords of `agentcore.tool`. They win over those in the tool's `metadata`.

    Raises:
        ToolDefinitionError: It is no such tool, an option is unusable, or it needs LangGraph's own runtime.
    """
    if not isinstance(source, BaseTool):
        raise ToolDefinitionError(f"A {type(source).__name__} is not one of langchain-core's tools.")
    runner = _Runner(LangchainTool(source))
    function = runner.acall if runner.is_async_only else runner.call
    made = replace(runner.declared, function=function, validate=runner.validate, injected=runner.injected)
    return with_options(made, options)


class _Runner:
    """Checks a call's arguments, fills its injected ones, and runs the tool."""

    def __init__(self, tool: LangchainTool) -> None:
        self._tool = tool
        self.declared = tool.for_own_model
        source = tool.source
        if hasattr(source, "coroutine"):
            self._has_async_code = source.coroutine is not None
            self.is_async_only = self._has_async_code and source.func is None
        else:
            self._has_async_code = type(source)._arun is not BaseTool._arun
            self.is_async_only = False
        plain = [name for name, marker in tool.markers.items() if _is_from_context(tool.name, name, marker)]
        self._optional = [name for name in plain if name in tool.optional]
        self.injected: dict[str, Any] = {
            name: FromContext(name) for name in plain if name not in tool.optional
        }
        self.injected[_CALL] = ToolContext

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments in one spelling and with their defaults, so that rules see what the tool will."""
        arguments = self._tool.check({"args": arguments})
        properties = self.declared.parameters.get("properties", {})
        if not isinstance(self._tool.source.args_schema, dict):  # Then they are pydantic's, and do apply.
            defaults = {name: each.get("default") for name, each in properties.items()}
            arguments = {name: value for name, value in defaults.items() if value is not None} | arguments
        checked = self.declared.parse(arguments)
        self._tool.validate({"args": checked}, checked)
        return checked

    def call(self, /, **keywords: Any) -> Any:
        if self._has_async_code and keywords[_CALL]._is_awaited:
            return self.acall(**keywords)
        try:
            return run_unsuspended(self._run(BLOCKING, keywords))
        except NotImplementedError as error:
            # This is how a subclass with only `_arun` fills in the `_run` that it must have.
            frame, _ = list(walk_tb(error.__traceback__))[-1]
            if not self._has_async_code or frame.f_code is not self._tool.source._run.__code__:
                raise
            return self.acall(**keywords)

    async def acall(self, /, **keywords: Any) -> Message:
        return await self._run(AWAITING, keywords)

    async def _run(self, mode: Mode, keywords: Mapping[str, Any]) -> Message:
        context = keywords[_CALL]
        arguments = {name: value for name, value in keywords.items() if name != _CALL}
        arguments |= self._injected_values(context)
        call = {
            "type": "tool_call",
            "name": self._tool.name,
            "id": context.call_id or "call",
            "args": arguments,
        }
        try:
            result = await self._tool.run(mode, call, arguments, None)
        except ToolInvocationError as error:  # The arguments have passed, so this is of the tool's own code.
            raise error.source from error.source.__cause__
        except ToolException as error:
            raise ToolError(hide_url_secrets(str(error))) from error
        if not isinstance(result, ToolMessage):
            raise ToolError(
                f"{self._tool.name} has run, but returned a Command, which only a graph can follow."
            )
        return _as_result(result)

    def _injected_values(self, context: ToolContext[Any]) -> dict[str, Any]:
        values = {}
        for name in self._optional:
            with suppress(MissingSettingError):
                values[name] = context.resolve(FromContext(name))
        if any(issubclass(_kind(marker), _RUNTIME_MARKERS) for marker in self._tool.markers.values()):
            values |= values_for(self._tool.markers, self._tool.optional, _runtime(context), "messages")
        return values


_RUNTIME_MARKERS = (InjectedState, InjectedStore, ToolRuntime)


def _kind(marker: object) -> type:
    return marker if isinstance(marker, type) else type(marker)


def _is_from_context(tool: str, parameter: str, marker: object) -> bool:
    """Whether a hidden parameter is one that nobody else fills, so that the request's context must."""
    kind = _kind(marker)
    if issubclass(kind, (*_RUNTIME_MARKERS, InjectedToolCallId)):
        return False
    if issubclass(kind, HiddenType) or kind.__module__.startswith("langgraph."):
        raise ToolDefinitionError(
            f"A ChatAgent cannot fill {tool}'s parameter {parameter}, which is LangGraph's {kind.__name__}. "
            "Import that from agentcore.prebuilt, or call agentcore_langgraph.install() first."
        )
    return True


def _runtime(context: ToolContext[Any]) -> ToolRuntime:
    """What a tool sees of the agent. Its state is the conversation, beside the prompt's variables."""
    task = current_task.get()
    state = task.run.read_state() if task else {}
    messages = [translated(message, to_langchain=True) for message in state.get("messages", ())]
    return ToolRuntime(
        state={**state.get("variables", {}), "messages": messages},
        context=context.context,
        config=ensure_config(),
        stream_writer=lambda chunk: emit(task, "custom", chunk) if task else None,
        tool_call_id=context.call_id,
        store=context.store,
    )


def _as_result(result: ToolMessage) -> Message:
    """Our tool message for langchain-core's. The tool has run, so nothing in it is refused."""
    content: Any = result.content
    if not isinstance(content, str):
        parts = list(map(_as_part, content))
        is_text = all(isinstance(part, str) for part in parts)
        content = "\n".join(map(str, parts)) if is_text else parts
    extra = {} if result.artifact is None else {"artifact": _as_plain_data(result.artifact)}
    return Message("tool", content, status=result.status, extra=extra)


def _as_part(block: object) -> str | Attachment:
    with suppress(LookupError, TypeError, ValueError):
        if isinstance(part := read_part(block), (str, Attachment)):
            return part
    return json.dumps(_as_plain_data(block), ensure_ascii=False)


def _as_plain_data(value: object) -> Any:
    """A value as JSON data. An object that has no such form may be a client, so only its class is named."""
    try:
        return to_jsonable_python(value, bytes_mode="base64", fallback=lambda it: f"<{type(it).__name__}>")
    except ValueError:  # It contains itself.
        return f"<{type(value).__name__}>"
