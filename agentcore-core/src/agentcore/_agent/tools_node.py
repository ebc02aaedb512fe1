"""The node that answers one tool call: it is parsed, authorized, executed and checked, in that order."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agentcore._agent.actions import Action
from agentcore._agent.binding import all_keys, keys_taken
from agentcore._agent.calling import (
    as_reply,
    earlier_decision,
    error_message,
    execute,
    find_tool,
    last_execution,
    noting_edit,
    result_message,
)
from agentcore._agent.errands import Errand, depends_on_errand
from agentcore._agent.events import result_event
from agentcore._agent.gate import CallEdited, Gate
from agentcore._agent.history import TOOL_FAILED
from agentcore._agent.marks import CAUSE, HANDOFF, invalid_call, marked, unknown_outcome
from agentcore._agent.middleware import through
from agentcore._agent.modes import Mode
from agentcore._agent.state import CallOrder, ChatState
from agentcore._agent.teams import inner_tools
from agentcore._contract.attachments import Attachment
from agentcore._contract.errors import ToolArgumentsError, ToolError
from agentcore._contract.frozen import thaw
from agentcore._contract.injection import FromContext
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.observing import current_span
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset
from agentcore._kernel import Task, current_task
from agentcore._runtime.effects import is_cancellation
from agentcore._runtime.scope import branch_of
from agentcore._runtime.tool_context import tool_context
from agentcore.errors import JournalError, OutcomeUnknownError, ResumeError, is_outcome_unknown

_RUNTIME_ERRORS = (JournalError, ResumeError)
"""These are about the thread and not the tool, so they end the run at once."""
_BRANCH = "call"
"""In it, a call's questions and effects keep their identity on whatever thread or asyncio task they run."""


async def answer_call(mode: Mode, task: Task, errand: Errand, order: CallOrder) -> ChatState:
    if errand.abandons is not None:
        depends_on_errand(task)
        reason = errand.abandons.get(task.id, "The call has no result.")
        is_checked = bool(errand.team.hooks(order["speaker"]).around_tool)
        inner = errand.team.inner_tools_of(order["call"].name)
        reply = _abandon(branch_of(task, _BRANCH), order["call"], reason, inner, is_checked=is_checked)
        return {"messages": [reply]}
    token = current_task.set(branch_of(task, _BRANCH))
    try:
        reply = await _Call(task, errand, order).answer(mode)
    finally:
        current_task.reset(token)
    if errand.is_streamed:
        errand.say(task, result_event(reply))
    return {"messages": [reply]}


def _abandon(branch: Task, call: ToolCall, reason: str, inner: Sequence[str], *, is_checked: bool) -> Message:
    """Answer a call that an earlier run left open, without running its tool."""
    last, decision = last_execution(branch, call), earlier_decision(branch)
    edit = decision.args if decision else None
    if last and last.status == "started":
        return unknown_outcome(call, edit, inner)
    if last and last.status == "done":
        if not is_checked:
            return as_reply(call, last.result, edit)
        reason = "The tool has run, but the turn stopped before its result was checked, so that is withheld."
    if last and last.status == "paused":
        reason = "The call was stopped partway, where it had a question. What it had done by then stands."
    return error_message(call, reason)


class _Call:
    _has_run = False
    _doubt: Message | None = None

    def __init__(self, task: Task, errand: Errand, order: CallOrder) -> None:
        self._task, self._errand, self._order, self._call = task, errand, order, order["call"]
        self._role = errand.role(order["speaker"])
        self._hooks = self._role.hooks.around_tool
        self._gate = Gate(self._call, must_ask=order["ask"], note=order["note"])

    async def answer(self, mode: Mode) -> Message:
        errand, call, hooks = self._errand, self._call, self._hooks
        try:
            reply = await self._through_middleware(mode)
        except _RUNTIME_ERRORS:
            raise
        except ToolError as refusal:
            reply = error_message(call, refusal)
        except Exception as error:
            errand.failure = errand.failure or error
            depends_on_errand(self._task)
            outcome = "has run, but its result was lost" if self._has_run else "did not run"
            reply = error_message(call, f"The tool {outcome}, because of an unexpected error.")
        if self._doubt:  # Whatever the middleware made of that.
            return self._doubt
        if reply.role != "tool" or reply.tool_call_id != call.id:
            reply = replace(reply, role="tool", name=call.name, tool_call_id=call.id, tool_calls=())
        if reply.status == "success" and (target := self._role.targets.get(call.name)):
            return marked(reply, {HANDOFF: target})
        return self._fit(reply, self._role.tools.get(call.name)) if hooks else reply

    async def _through_middleware(self, mode: Mode) -> Message:
        call = self._call
        while True:
            try:
                return await through(mode, self._hooks, call, self._errand.turn, self._run)
            except CallEdited as edit:
                call = replace(call, args=edit.arguments)

    async def _run(self, mode: Mode, call: ToolCall) -> Message:
        if self._doubt:  # Middleware that retries must not repeat what may have happened.
            return self._doubt
        try:
            if self._order["refusal"]:
                raise ToolArgumentsError(self._order["refusal"])
            tool = find_tool(self._role.tools, call)
            arguments = tool.parse(call)
            action = self._gate.admit(tool, call, arguments, partial(self._readable_keys, tool))
        except CallEdited as edit:
            _check_edit(tool, edit.arguments)
            raise
        except ToolArgumentsError as error:
            return invalid_call(call, error)
        except ToolError as error:
            return error_message(call, error)
        edited = thaw(call.args) if self._gate.is_edited else None
        if self._role.definition.is_fixed:
            return await self._execute(mode, tool, arguments, edited, action)
        with self._role.tools:  # What a function of the context gave may not be open yet.
            return await self._execute(mode, tool, arguments, edited, action)

    def _readable_keys(self, tool: Tool) -> list[str]:
        """What the tool can read of the context, and what the turn's later calls will take from it."""
        context = self._errand.context
        if not isinstance(self._role.definition.tools, Toolset):
            return all_keys(
                context
            )  # A function of the context has made the tools, which may hold any of it.
        named = [marker for marker in self._role.markers if isinstance(marker, FromContext)]
        return keys_taken([*tool.injected.values(), *named], context)

    async def _execute(
        self,
        mode: Mode,
        tool: Tool,
        arguments: dict[str, Any],
        edit: Mapping[str, Any] | None,
        action: Action | None,
    ) -> Message:
        call = self._call  # The model's own, by which a later run finds the effect again.
        work = partial(self._work, mode, tool, arguments, edit)
        try:
            if action:
                reply = await action.perform(mode, work)
            else:
                reply = await execute(mode, tool, call, work)
        except OutcomeUnknownError as error:
            self._errand.errors.append(error)
            if not tool.safe_to_repeat:
                self._doubt = unknown_outcome(call, edit, inner_tools(tool))
            return self._doubt or error_message(call, "It gave no answer.")
        except BaseException as error:
            if is_cancellation(error) and not tool.safe_to_repeat:  # Middleware may take it for a timeout.
                self._doubt = unknown_outcome(call, edit, inner_tools(tool))
            raise
        self._has_run = True
        return as_reply(call, reply, edit)

    async def _work(
        self, mode: Mode, tool: Tool, arguments: dict[str, Any], edit: Mapping[str, Any] | None
    ) -> Message:
        call, errand = self._call, self._errand
        if errand.deadline is not None and time.monotonic() > errand.deadline:
            return error_message(call, "The turn ran out of time, so the call did not run.")
        context = tool_context(call.name, call.id)
        try:
            result = await tool.arun(arguments, context) if mode.is_async else tool.run(arguments, context)
            reply = result_message(call, result)
        except (OutcomeUnknownError, *_RUNTIME_ERRORS):
            raise
        except Exception as error:
            reply = self._failure(tool, error)
        reply = noting_edit(reply, edit)
        # A check must see it whole; the journal need not.
        return reply if self._hooks else self._fit(reply, tool)

    def _failure(self, tool: Tool, error: Exception) -> Message:
        """What the model is told of a tool's exception. Raises if the tool may have acted all the same."""
        if not tool.safe_to_repeat and is_outcome_unknown(error):
            raise OutcomeUnknownError(f"{tool.name} got no answer: {type(error).__name__}.") from error
        if isinstance(error, ToolError):
            return error_message(self._call, error)
        self._errand.errors.append(error)
        return marked(error_message(self._call, TOOL_FAILED), {CAUSE: _report(tool, error)})

    def _fit(self, reply: Message, tool: Tool | None) -> Message:
        """Make a result one that the model can take."""
        limit = (tool.max_output if tool else None) or self._role.definition.max_tool_output
        if isinstance(reply.content, str) and len(reply.content) <= limit:
            return reply
        text, kept, can = reply.text, [], self._role.model.capabilities
        if len(text) > limit:
            text = f"{text[:limit]}\n[{len(text) - limit} more characters are left out.]"
        for part in (part for part in reply.parts if isinstance(part, Attachment)):
            if can.images if part.is_image else can.files:
                kept.append(part)
            else:
                text += f"\n[An attachment is left out: the model cannot read {part.media_type}.]"
        texts = [{"type": "text", "text": text}] if text else []
        return replace(reply, content=[*texts, *kept] if kept else text)


def _check_edit(tool: Tool, arguments: Mapping[str, Any]) -> None:
    try:
        tool.parse(arguments)
    except ToolArgumentsError as error:
        raise ResumeError(f"The edit does not fit, so the call still waits. {error}") from None


def _report(tool: Tool, error: Exception) -> str:
    """Observers get the exception. The log and the returned cause lack its text, which may hold a key."""
    import logging
    import os
    import sysconfig
    import traceback

    if span := current_span.get():
        span.caught = error
    folders = (*map(sysconfig.get_path, ("stdlib", "purelib")), os.path.dirname(os.path.dirname(__file__)))
    libraries = ("<", *(folder + os.sep for folder in folders))
    frames = traceback.extract_tb(error.__traceback__)
    place = next((at for at in reversed(frames) if not at.filename.startswith(libraries)), frames[-1])
    logging.getLogger("agentcore").warning(
        "The tool %s raised %s at %s:%s. The model was told only that it failed.",
        *(tool.name, type(error).__name__, place.filename, place.lineno),
    )
    return f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}"
