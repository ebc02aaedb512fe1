"""One call of a ToolNode: the shared pipeline, inside the node's wrapper."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agentcore._agent.conversation.tool_messages import error_message, no_such_tool, stated_result
from agentcore._agent.langchain.failures import ToolInvocationError
from agentcore._agent.langchain.injection import ToolRuntime, values_for
from agentcore._agent.langchain.tools import LangchainTool
from agentcore._agent.modes import Mode
from agentcore._agent.rehearsal import check_may_run
from agentcore._agent.tool_step.approval_gate import ApprovalGate
from agentcore._agent.tool_step.context_binding import all_keys, configurable_keys
from agentcore._agent.tool_step.former_names import renamed_tool
from agentcore._agent.tool_step.once_per import Action
from agentcore._agent.tool_step.pipeline import CallPipeline, CutOffCall, ParsedCall
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._contract.errors import ToolError
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import Task
from agentcore.errors import OutcomeUnknownError, ParentCommand
from agentcore.prebuilt._failures import ErrorPolicy
from agentcore.prebuilt._replies import ReplyFormat, is_reply
from agentcore.prebuilt._tools import OwnTool, adapt, as_tool_call


@dataclass
class ToolCallRequest:
    """One tool call, as `wrap_tool_call` gets it and passes it on to `execute`."""

    tool_call: dict[str, Any]
    tool: Any
    """None if the node has no tool of that name."""
    state: Any
    runtime: ToolRuntime

    def override(self, **changes: Any) -> ToolCallRequest:
        """A copy with another `tool_call`, `tool` or `state`."""
        if "state" in changes and isinstance(self.runtime, ToolRuntime):
            changes.setdefault("runtime", replace(self.runtime, state=changes["state"]))
        return replace(self, **changes)


class ToolNodePipeline(CallPipeline[ToolCallRequest, OwnTool | LangchainTool, Any]):
    """The pipeline for one call of a ToolNode. Its reply is a tool message, a Command, or a list of those."""

    def __init__(
        self,
        task: Task | None,
        request: ToolCallRequest,
        tools: Mapping[str, OwnTool | LangchainTool],
        error_policy: ErrorPolicy,
        replies: ReplyFormat,
        *,
        is_wrapped: bool,
    ) -> None:
        self._call = as_tool_call(request.tool_call)
        if self._call.name not in tools:
            renamed = renamed_tool(task, self._call, (each.declaration for each in tools.values()))
            if renamed:
                request = request.override(
                    tool_call={**request.tool_call, "name": renamed.name}, tool=renamed
                )
        self._request = request
        """The call as the wrapper gets it, which is under the name that its tool has now."""
        self._tool_name: str = request.tool_call["name"]
        self._tools = tools
        self._error_policy = error_policy
        self._format = replies
        named = tools.get(self._tool_name)
        self._last_tool = named.declaration if named else None
        """The tool whose limit holds for a wrapper's reply: the last that it ran, or else the one named."""
        super().__init__(ApprovalGate(self._call), has_middleware=is_wrapped)

    async def answer(self, mode: Mode) -> Any:
        """The call's reply, without a wrapper."""
        return await self._with_edits(partial(self._proceed, mode), self._request)

    async def answer_wrapped(self, mode: Mode, wrapper: Callable[..., Any]) -> Any:
        """The call's reply, through a wrapper that is async if `mode` is."""

        async def through_wrapper(request: ToolCallRequest) -> Any:
            if mode.is_async:
                return await wrapper(request, partial(self._proceed, mode))
            return wrapper(request, lambda request: run_unsuspended(self._proceed(mode, request)))

        try:
            reply = await self._with_edits(through_wrapper, self._request)
        except Exception as error:
            if self._cut_off is None:
                reply = self._handled(self._call, error)
        if self._cut_off:
            return self._cut_off_reply(self._cut_off)
        return self._cap(self._call, self._last_tool, reply) if self._last_tool else reply

    def _edited(self, request: ToolCallRequest, arguments: Mapping[str, Any]) -> ToolCallRequest:
        return replace(request, tool_call={**request.tool_call, "args": thaw(arguments)})

    def _find(self, request: ToolCallRequest) -> OwnTool | LangchainTool:
        call = as_tool_call(request.tool_call)
        tool = self._tools.get(call.name)
        if request.tool is not None and (tool is None or request.tool is not tool.source):
            return adapt(request.tool)  # The wrapper has brought its own.
        if tool is None:
            raise ToolError(no_such_tool(call, self._tools))
        return tool

    def _parse(self, tool: OwnTool | LangchainTool, request: ToolCallRequest) -> ParsedCall:
        check_may_run(request.tool_call["name"])
        runtime = request.runtime
        if runtime.state is not request.state:
            runtime = replace(runtime, state=request.state)
        injected = values_for(tool.markers, tool.optional, runtime, self._format.messages_key)
        arguments = tool.check(request.tool_call) | injected
        call = as_tool_call(request.tool_call)
        if call.name == self._tool_name != self._call.name:  # Its records have the former name.
            call = replace(call, name=self._call.name)
        return ParsedCall(
            call=call,
            recorded_as=call,
            tool=tool.declaration,
            arguments=arguments,
            keeps_result=not (tool.is_private and self._has_middleware),
            readable_keys=partial(_readable_keys, tool, runtime),
            invoke=lambda mode: tool.run(mode, request.tool_call, arguments, runtime.config),
        )

    def _check_edit(self, tool: OwnTool | LangchainTool, edited: ToolCallRequest) -> None:
        parsed = self._parse(tool, edited)
        if isinstance(tool, LangchainTool):  # It would check its arguments only once it runs.
            tool.validate(edited.tool_call, parsed.arguments)

    async def _run(self, mode: Mode, parsed: ParsedCall, action: Action | None) -> Any:
        self._last_tool = parsed.tool
        recorded = await super()._run(mode, parsed, action)
        if isinstance(recorded, tuple):  # The commands of a graph inside the tool.
            return list(recorded)
        if not is_reply(recorded):  # A person has reconciled the call.
            recorded = self._reply(parsed.call, stated_result(recorded, done=True), self._edit_of(parsed))
        try:  # Outside the effect: a tool that has run must not run again because its result is wrong.
            return self._format.checked(parsed.call, recorded)
        except ValueError as error:
            return self._handled(parsed.call, error)

    async def _work(self, mode: Mode, parsed: ParsedCall) -> Any:
        try:
            return await super()._work(mode, parsed)
        except ParentCommand as exit:  # A graph inside the tool has given this node its result.
            return tuple(exit.commands)

    def _cap(self, call: ToolCall, tool: Tool, reply: Any) -> Any:
        return reply if tool.max_output is None else self._format.capped(call, reply, tool.max_output)

    def _reply(self, call: ToolCall, result: Any, edit: Mapping[str, Any] | None) -> Any:
        reply = self._format.storable(call, result)
        return reply if edit is None else self._format.with_edit_note(call, reply, edit)

    def _refusal_reply(self, request: ToolCallRequest, refusal: ToolError) -> Any:
        call = as_tool_call(request.tool_call)
        if isinstance(refusal, ToolInvocationError):
            return self._handled(call, refusal)
        return self._format.storable(call, error_message(call, refusal))

    def _failure_reply(self, parsed: ParsedCall, error: Exception) -> Message:
        return self._error_policy.reply(parsed.call, error)

    def _cut_off_reply(self, cut_off: CutOffCall) -> Any:
        """Raise in place of a reply. The run fails, and continuing it asks what became of the call."""
        if isinstance(cut_off.error, Exception):
            raise cut_off.error
        raise OutcomeUnknownError(f"The call to {cut_off.parsed.call.name} was cancelled.")

    def _handled(self, call: ToolCall, error: Exception) -> Any:
        """The error reply that `handle_tool_errors` gives. An error that it does not handle is raised."""
        return self._format.storable(call, self._error_policy.reply(call, error))


def _readable_keys(tool: OwnTool | LangchainTool, runtime: ToolRuntime) -> list[str]:
    """The keys that a tool can read: all the context, through `get_runtime`, and for some the config."""
    keys = all_keys(runtime.context)
    if tool.takes_config or ToolRuntime in tool.markers.values():
        keys += configurable_keys(runtime.config["configurable"])
    return keys
