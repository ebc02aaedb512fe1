"""The shared pipeline as a ChatAgent's calls take it, inside the agent's middleware."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from agentcore._agent.conversation.extras import CAUSE, HANDOFF, KEPT, invalid_call, with_extra
from agentcore._agent.conversation.history import TOOL_FAILED
from agentcore._agent.conversation.tool_messages import (
    as_reply,
    capped_text,
    error_message,
    is_capped,
    no_such_tool,
    result_message,
    with_edit_note,
    with_text_after,
)
from agentcore._agent.conversation.unknown_outcomes import unknown_outcome
from agentcore._agent.graph_state import ToolTaskInput
from agentcore._agent.handoffs import inner_tools
from agentcore._agent.middleware import run_hooks
from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approval_gate import ApprovalGate
from agentcore._agent.tool_step.client_tools import unchecked_client_tool
from agentcore._agent.tool_step.context_binding import all_keys, keys_taken
from agentcore._agent.tool_step.effects import was_begun
from agentcore._agent.tool_step.failures import log_failure
from agentcore._agent.tool_step.former_names import renamed_tool
from agentcore._agent.tool_step.inner_agents import InnerAgentError
from agentcore._agent.tool_step.once_per import Action
from agentcore._agent.tool_step.partial_results import with_reason, with_yielded
from agentcore._agent.tool_step.pipeline import CallPipeline, CutOffCall, ParsedCall
from agentcore._agent.tool_step.repeats import ALREADY_APPROVED
from agentcore._agent.tool_step.set_aside import SetAside, SetAsideCall, released, waiting_reply
from agentcore._agent.tool_step.set_aside_gate import CallSetAside, SetAsideGate
from agentcore._agent.turn.pending import label_from_task
from agentcore._agent.turn.state import Turn, keep_result_on_replay
from agentcore._contract.attachments import Attachment
from agentcore._contract.errors import ToolArgumentsError, ToolError
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.injection import FromContext, ToolContext
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset
from agentcore._kernel import Task
from agentcore._runtime.tasks.ids import derive_id
from agentcore._runtime.tasks.tool_context import tool_context
from agentcore._runtime.tasks.whole_results import MAX_CHARACTERS, keep_whole
from agentcore.errors import JournalError, OutcomeUnknownError, ResumeError, yielded_before

_RUNTIME_ERRORS = (JournalError, ResumeError)
"""Errors that are about the thread and not the tool, so they end the run at once."""


class ChatAgentPipeline(CallPipeline[ToolCall, Tool, Message]):
    """The pipeline for one call of a ChatAgent's model. Whatever happens, the model gets a tool message."""

    def __init__(
        self, task: Task, turn: Turn, task_input: ToolTaskInput, outer_call: ToolCall | None = None
    ) -> None:
        self._task = task
        self._turn = turn
        self._call = task_input["call"]
        self._refusal = task_input["refusal"]
        self._agent = turn.agent_named(task_input["speaker"])
        self._speaker = task_input["speaker"]
        self._decided = decided = task_input.get("decided")
        self._hidden_tools = task_input.get("hidden_tools", ())
        self._is_clients = task_input.get("is_clients", False)
        tools = self._agent.tools
        self._outer_call = decided["waiting"]["approval"].outer_call if decided else outer_call
        """The call whose tool has made this one, or had before it was set aside."""
        is_found = self._is_clients or self._outer_call or tools.get(self._call.name)
        renamed = None if is_found else renamed_tool(task, self._call, tools)
        self._request = replace(self._call, name=renamed.name) if renamed else self._call
        """The call as middleware gets it, which is under the name that its tool has now."""
        self._latest_request = decided["waiting"]["call"] if decided else self._request
        self._has_run = False
        self.set_aside: SetAside = {decided["waiting"]["key"]: None} if decided else EMPTY_DICT
        """What the call changes among the thread's calls that are set aside."""
        if "sets_aside" in task_input or "waiting_keys" in task_input:
            gate: ApprovalGate = SetAsideGate(task_input, self._outer_call)
        else:
            gate = ApprovalGate(
                self._call, must_ask=task_input["ask"], note=task_input["note"], outer_call=self._outer_call
            )
        super().__init__(gate, has_middleware=bool(self._agent.hooks.around_tool))

    async def answer(self, mode: Mode) -> Message:
        """Take the call through the middleware, and return its tool message as the thread will hold it."""
        call = self._call
        try:
            reply = await self._with_edits(partial(self._through_middleware, mode), self._latest_request)
        except _RUNTIME_ERRORS:
            raise
        except CallSetAside as waiting:
            return self._set_aside(waiting)
        except ToolError as refusal:
            reply = error_message(call, refusal)
        except Exception as error:
            self._turn.progress.fail_after_step(error)
            keep_result_on_replay(self._task)
            outcome = "has run, but its result was lost" if self._has_run else "did not run"
            reply = error_message(call, f"The tool {outcome}, because of an unexpected error.")
            if self._decided and not was_begun(self._task, call):
                self.set_aside = released(self._decided)
        if self._cut_off:
            return self._cut_off_reply(self._cut_off)
        if reply.role != "tool" or reply.tool_call_id != call.id:
            reply = replace(reply, role="tool", name=call.name, tool_call_id=call.id, tool_calls=())
        if reply.status == "success" and (target := self._agent.handoff_targets.get(call.name)):
            return with_extra(reply, {HANDOFF: target})
        if not self._has_middleware:
            return reply
        return self._cap(call, self._agent.tools.get(self._request.name), reply)

    def _set_aside(self, waiting: CallSetAside) -> Message:
        """Have the call wait for a reviewer, and return the reply that says so."""
        if waiting.approval:
            keep_result_on_replay(self._task)  # The entry has the time of day.
            id = derive_id(self._task.id, "set aside")
            if self._outer_call:  # One task may set several aside.
                id = derive_id(id, self._call.id)
            entry: SetAsideCall = {
                "key": waiting.key,
                "approval": replace(waiting.approval, id=id, is_set_aside=True),
                "call": self._latest_request,
                "speaker": self._speaker,
                "asked_at": time.time(),
                "claimed_by": "",
            }
            self.set_aside = {**self.set_aside, waiting.key: entry}
            label_from_task(self._task, has_calls=True)
            if waiting.approval.note.startswith(ALREADY_APPROVED):
                return with_text_after(waiting_reply(self._call), f"{waiting.approval.note} Tell the user.")
        return waiting_reply(self._call)

    async def _through_middleware(self, mode: Mode, call: ToolCall) -> Message:
        self._latest_request = call
        info = self._turn.info
        if self._outer_call:
            info = replace(info, outer_call=self._outer_call)
        return await run_hooks(mode, self._agent.hooks.around_tool, call, info, self._proceed)

    def _edited(self, request: ToolCall, arguments: Mapping[str, Any]) -> ToolCall:
        return replace(request, args=arguments)

    def _find(self, request: ToolCall) -> Tool:
        if self._refusal:
            raise ToolArgumentsError(self._refusal)
        if self._is_clients and request.name == self._call.name:
            return unchecked_client_tool(request.name)
        tool = self._agent.tool_for(request.name, self._outer_call)
        if tool is None:
            offered = self._agent.tools_within(self._outer_call)
            raise ToolError(no_such_tool(request, (each.name for each in offered)))
        return tool

    def _parse(self, tool: Tool, request: ToolCall) -> ParsedCall:
        arguments = tool.parse(request)
        if request.name == self._request.name != self._call.name:  # Its approval has the former name.
            request = replace(request, name=self._call.name)
        return ParsedCall(
            call=request,
            recorded_as=self._call,
            tool=tool,
            arguments=arguments,
            readable_keys=partial(self._readable_keys, tool),
            invoke=self._stand_in_for(tool) or partial(self._invoke, tool, arguments),
        )

    def _stand_in_for(self, tool: Tool) -> Callable[[Mode], Awaitable[Message]] | None:
        """What answers in the tool's place, if the turn is a rehearsal. A handoff's tool does nothing."""
        rehearsal = self._turn.rehearsal
        if rehearsal is None or tool.name in rehearsal.real_tools or tool.name in self._agent.handoff_targets:
            return None

        async def answer(mode: Mode) -> Message:
            return result_message(self._call, rehearsal.answer(self._call))

        return answer

    def _readable_keys(self, tool: Tool) -> list[str]:
        """The keys of the context that the tool can read, or that the turn's later calls will take."""
        context = self._turn.context
        if not isinstance(self._agent.definition.tools, Toolset):
            # A function of the context has made the tools, which may hold any of it.
            return all_keys(context)
        named = [marker for marker in self._agent.injection_markers if isinstance(marker, FromContext)]
        return keys_taken([*tool.injected.values(), *named], context)

    async def _run(self, mode: Mode, parsed: ParsedCall, action: Action | None) -> Message:
        # What a function of the context gave may not be open yet.
        with nullcontext() if self._agent.definition.is_fixed else self._agent.tools:
            try:
                recorded = await super()._run(mode, parsed, action)
            except OutcomeUnknownError as error:
                self._turn.progress.add_tool_error(error)
                if self._cut_off:
                    return self._cut_off_reply(self._cut_off)
                return error_message(self._call, "It gave no answer.")
            self._has_run = True
            return as_reply(self._call, recorded, self._edit_of(parsed))

    async def _work(self, mode: Mode, parsed: ParsedCall) -> Any:
        deadline = self._turn.deadline
        if deadline is not None and time.monotonic() > deadline:
            return error_message(self._call, "The turn ran out of time, so the call did not run.")
        return await super()._work(mode, parsed)

    async def _invoke(self, tool: Tool, arguments: Mapping[str, Any], mode: Mode) -> Message:
        context = self._tool_context(tool)
        result = await tool.arun(arguments, context) if mode.is_async else tool.run(arguments, context)
        reply = self._result_message(result)
        return reply if context._kept_as is None else with_extra(reply, {KEPT: context._kept_as})

    def _tool_context(self, tool: Tool) -> ToolContext[Any]:
        context = tool_context(self._call.name, self._call.id)
        context.user = self._turn.user
        context.store = self._turn.info_for(self._agent.definition).store
        if deferred := self._agent.deferred_tools:
            hidden = set(self._hidden_tools)
            context.deferred_tools = [each for each in deferred if each.name not in hidden]
        return context

    def _result_message(self, result: object) -> Message:
        return result_message(self._call, result)

    def _raise_unknown(self, parsed: ParsedCall, error: Exception) -> NoReturn:
        if isinstance(error, (OutcomeUnknownError, *_RUNTIME_ERRORS)):
            raise error
        raise OutcomeUnknownError(f"{parsed.tool.name} got no answer: {type(error).__name__}.") from error

    def _cap(self, call: ToolCall, tool: Tool | None, reply: Message) -> Message:
        """The reply, with its text cut to its limit. The whole is kept if the agent has a tool to read it."""
        limit = (tool.max_output if tool else None) or self._agent.definition.max_tool_output
        if isinstance(reply.content, str) and len(reply.content) <= limit:
            return reply
        whole = "\n".join(part for part in reply.parts if isinstance(part, str))
        if self._turn.rehearsal and is_capped(whole, limit):
            return reply  # It is from a record, and the model must read the same id as then.
        text = capped_text(whole, limit)
        if (readers := self._agent.result_readers) and limit < len(whole) <= MAX_CHARACTERS:
            id = keep_whole(self._task, whole)
            # The id comes first, since a context window may shorten the text again.
            text = f'[This is cut. For the rest, call {" or ".join(readers)} with the id "{id}".]\n{text}'
        attachments = [part for part in reply.parts if isinstance(part, Attachment)]
        texts = [{"type": "text", "text": text}] if text else []
        return replace(reply, content=[*texts, *attachments] if attachments else text)

    def _reply(self, call: ToolCall, result: Message, edit: Mapping[str, Any] | None) -> Message:
        return with_edit_note(result, edit)

    def _refusal_reply(self, request: ToolCall, refusal: ToolError) -> Message:
        if isinstance(refusal, ToolArgumentsError):
            return invalid_call(request, refusal)
        return error_message(request, refusal)

    def _failure_reply(self, parsed: ParsedCall, error: Exception) -> Message:
        if isinstance(error, (OutcomeUnknownError, *_RUNTIME_ERRORS)):
            raise error
        if isinstance(error, ToolError):
            return error_message(self._call, error)
        self._turn.progress.add_tool_error(error)
        return with_extra(error_message(self._call, TOOL_FAILED), {CAUSE: log_failure(parsed.tool, error)})

    def _cut_off_reply(self, cut_off: CutOffCall) -> Message:
        tool = cut_off.parsed.tool
        reply = unknown_outcome(self._call, self._edit_of(cut_off.parsed), inner_tools(tool))
        if isinstance(cut_off.error, InnerAgentError):
            return with_text_after(reply, str(cut_off.error))
        # Middleware cannot change this reply, so it must hold no output that a check would have withheld.
        if self._has_middleware or not yielded_before(cut_off.error):
            return reply
        keep_result_on_replay(self._task)  # The effect's record has only the error's text.
        reply = with_yielded(self._call, with_reason(reply, cut_off.error), cut_off.error)
        return self._cap(self._call, tool, reply)
