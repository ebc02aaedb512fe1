"""One call of a ToolNode, from its wrapper down to its tool."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from agentcore._agent.binding import all_keys, configurable_keys
from agentcore._agent.calling import error_message, execute
from agentcore._agent.gate import CallEdited, Gate
from agentcore._agent.modes import Mode, run_blocking
from agentcore._contract.errors import ToolError
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import ToolCall
from agentcore._runtime.effects import is_cancellation
from agentcore.errors import OutcomeUnknownError, ParentCommand, is_outcome_unknown
from agentcore.prebuilt._failures import Failures, ToolInvocationError
from agentcore.prebuilt._injection import ToolRuntime, values_for
from agentcore.prebuilt._replies import Replies
from agentcore.prebuilt._tools import LangchainTool, OwnTool, adapt, as_tool_call

if TYPE_CHECKING:
    from agentcore.prebuilt.tool_node import ToolCallRequest


class Execution:
    """Answers one of the model's calls, which a wrapper may pass on several times."""

    def __init__(
        self,
        request: ToolCallRequest,
        tools: Mapping[str, OwnTool | LangchainTool],
        failures: Failures,
        replies: Replies,
    ) -> None:
        self._request, self._call = request, as_tool_call(request.tool_call)
        self._tools, self._failures, self._replies = tools, failures, replies
        self._gate = Gate(self._call)
        self._lost_answer: Exception | None = None
        """The error with which the tool was cut off, if it was."""

    async def run(self, mode: Mode) -> Any:
        """The call's reply, without a wrapper."""
        return await self._with_edits(partial(self._execute, mode))

    async def run_wrapped(self, mode: Mode, wrapper: Callable[..., Any]) -> Any:
        """The call's reply, through a wrapper that is async if `mode` is."""

        async def through_wrapper(request: ToolCallRequest) -> Any:
            if mode.is_async:
                return await wrapper(request, partial(self._execute, mode))
            return wrapper(request, lambda request: run_blocking(self._execute(mode, request)))

        try:
            reply = await self._with_edits(through_wrapper)
        except Exception as error:
            if self._lost_answer is None:
                return self._failure_reply(self._call, error)
        # Whatever the wrapper made of it: a plain failure would invite the model to try again.
        if self._lost_answer is not None:
            raise self._lost_answer
        return reply

    async def _with_edits(self, answer: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
        request = self._request
        while True:
            try:
                return await answer(request)
            except CallEdited as edit:
                request = replace(request, tool_call={**request.tool_call, "args": thaw(edit.arguments)})

    async def _execute(self, mode: Mode, request: ToolCallRequest) -> Any:
        if self._lost_answer is not None:  # A wrapper that retries must not repeat what may have happened.
            raise self._lost_answer
        call, replies = as_tool_call(request.tool_call), self._replies
        tool = self._tools.get(call.name)
        if request.tool is not None and (tool is None or request.tool is not tool.source):
            tool = adapt(request.tool)
        if tool is None:
            problem = f"There is no tool named {call.name!r}. The tools are: {', '.join(self._tools)}."
            return replies.storable(call, error_message(call, problem))
        runtime = request.runtime
        if runtime.state is not request.state:
            runtime = replace(runtime, state=request.state)
        injected = values_for(tool.markers, tool.optional, runtime, replies.messages_key)
        try:
            arguments = tool.check(request.tool_call) | injected
            action = self._gate.admit(tool.terms, call, arguments, partial(_readable_keys, tool, runtime))
        except ToolInvocationError as error:
            return self._failure_reply(call, error)
        except ToolError as rejection:
            return replies.storable(call, error_message(call, rejection))

        async def work() -> Any:
            try:
                result = await tool.run(mode, request.tool_call, arguments, runtime.config)
            except ParentCommand as exit:  # A graph inside the tool has given this node its result.
                return tuple(exit.commands)
            except Exception as error:
                if not tool.terms.safe_to_repeat and is_outcome_unknown(error):
                    self._lost_answer = error
                    raise
                return self._failure_reply(call, error)
            except BaseException as error:
                if is_cancellation(error) and not tool.terms.safe_to_repeat:  # As by a wrapper's timeout.
                    self._lost_answer = OutcomeUnknownError(f"The call to {call.name} was cancelled.")
                raise
            return replies.storable(call, result)

        result = await (action.perform(mode, work) if action else execute(mode, tool.terms, call, work))
        if isinstance(result, tuple):
            return list(result)
        try:  # Outside the effect: a tool that has run must not run again because its result is wrong.
            return replies.checked(call, result)
        except ValueError as error:
            return self._failure_reply(call, error)

    def _failure_reply(self, call: ToolCall, error: Exception) -> Any:
        return self._replies.storable(call, self._failures.reply(call, error))


def _readable_keys(tool: OwnTool | LangchainTool, runtime: ToolRuntime) -> list[str]:
    """Any tool here can reach the whole context through `get_runtime`, and some are given the config."""
    keys = all_keys(runtime.context)
    if tool.takes_config or ToolRuntime in tool.markers.values():
        keys += configurable_keys(runtime.config["configurable"])
    return keys
