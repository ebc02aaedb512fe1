"""The node that answers one tool call: it is parsed, authorized, executed and checked, in that order."""

from __future__ import annotations

import json
import time
from dataclasses import replace
from functools import partial
from typing import Any

from agentcore._agent.calling import (
    as_reply,
    authorize,
    error_message,
    execute,
    find_tool,
    last_execution,
    result_message,
)
from agentcore._agent.errands import Errand, depends_on_errand
from agentcore._agent.history import TOOL_FAILED
from agentcore._agent.marks import marked, unknown_outcome
from agentcore._agent.middleware import through
from agentcore._agent.modes import Mode
from agentcore._agent.replies import ToolResult
from agentcore._agent.state import CallOrder, ChatState
from agentcore._contract.attachments import Attachment
from agentcore._contract.errors import ToolArgumentsError, ToolError
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.observing import current_span
from agentcore._contract.tools import Tool
from agentcore._kernel import Task, current_task
from agentcore._runtime.effects import CUT_OFF
from agentcore._runtime.scope import branch_of
from agentcore._runtime.tool_context import tool_context
from agentcore.errors import JournalError, ResumeError

_RUNTIME_ERRORS = (JournalError, ResumeError)
"""These are about the thread and not the tool, so they end the run at once."""


async def answer_call(mode: Mode, task: Task, errand: Errand, order: CallOrder) -> ChatState:
    # In a branch, its question and its effect keep their identity on whatever thread middleware runs.
    branch = branch_of(task, "call")
    if errand.abandons is not None:
        depends_on_errand(task)
        reason = errand.abandons.get(task.id, "The call has no result.")
        return {"messages": [_abandon(branch, order["call"], reason)]}
    token = current_task.set(branch)
    try:
        reply = await _Call(task, errand, order).answer(mode)
    finally:
        current_task.reset(token)
    if errand.is_streamed:
        errand.say(task, ToolResult.of(reply))
    return {"messages": [reply]}


def _abandon(branch: Task, call: ToolCall, reason: str) -> Message:
    """Answer a call that an earlier run left open, without running its tool."""
    last = last_execution(branch, call)
    if last and last.status == "started":
        return unknown_outcome(call)
    if last and last.status == "done":
        return as_reply(call, last.result)
    if last and last.status == "paused":
        reason = "The call was stopped partway, where it had a question. What it had done by then stands."
    return error_message(call, reason)


class _Call:
    def __init__(self, task: Task, errand: Errand, order: CallOrder) -> None:
        self._task, self._errand, self._order, self._call = task, errand, order, order["call"]
        self._role = errand.role(order["speaker"])
        self._hooks = errand.team.hooks(self._role).around_tool
        self._has_run = self._is_in_doubt = False

    async def answer(self, mode: Mode) -> Message:
        errand, call = self._errand, self._call
        try:
            reply = await through(mode, self._hooks, call, errand.turn, self._run)
        except _RUNTIME_ERRORS:
            raise
        except ToolError as refusal:
            reply = error_message(call, refusal)
        except Exception as error:
            errand.failure = errand.failure or error
            depends_on_errand(self._task)
            outcome = "has run, but its result was lost" if self._has_run else "did not run"
            reply = error_message(call, f"The tool {outcome}, because of an unexpected error.")
        if self._is_in_doubt:  # Whatever the middleware made of that.
            return unknown_outcome(call)
        if (reply.role, reply.tool_call_id) != ("tool", call.id):
            reply = replace(reply, role="tool", name=call.name, tool_call_id=call.id, tool_calls=())
        if reply.status == "success" and (target := errand.team.target_of(self._role, call.name)):
            return marked(reply, handoff=target)
        return self._fit(reply) if self._hooks else reply

    async def _run(self, mode: Mode, call: ToolCall) -> Message:
        if self._is_in_doubt:  # Middleware that retries must not repeat what may have happened.
            return unknown_outcome(call)
        try:
            if self._order["refusal"]:
                raise ToolArgumentsError(self._order["refusal"])
            tool = find_tool(self._role.tools, call)
            arguments = tool.parse(call)
            approved = call
            if self._order["ask"] or (
                tool.needs_approval and tool.asks_approval(arguments, tool_context(call.name, call.id))
            ):
                approved = authorize(call, self._order["note"])
                arguments = arguments if approved is call else _parse_edit(tool, approved)
        except ToolArgumentsError as error:
            return error_message(call, error, outcome="invalid")
        except ToolError as error:
            return error_message(call, error)
        try:
            # Under the model's own call, by which a later run finds it again.
            work = partial(self._work, mode, tool, arguments, None if approved is call else approved)
            reply = as_reply(call, await execute(mode, tool, self._call, work))
        except CUT_OFF as error:
            self._is_in_doubt = not tool.safe_to_repeat
            self._errand.errors.append(error)
            return unknown_outcome(call) if self._is_in_doubt else error_message(call, "It gave no answer.")
        self._has_run = True
        self._errand.has_acted |= not tool.safe_to_repeat
        return reply

    async def _work(
        self, mode: Mode, tool: Tool, arguments: dict[str, Any], edit: ToolCall | None
    ) -> Message:
        call, errand = self._call, self._errand
        if (seconds := errand.team.first.budget.seconds) and time.monotonic() > errand.started + seconds:
            return error_message(call, "The turn ran out of time, so the call did not run.")
        context = tool_context(call.name, call.id)
        try:
            with self._role.tools:  # One that a function of the context gave may not be open yet.
                result = (
                    await tool.arun(arguments, context) if mode.is_async else tool.run(arguments, context)
                )
            reply = result_message(call, result)
        except ToolError as error:
            reply = error_message(call, error)
        except (*CUT_OFF, *_RUNTIME_ERRORS):
            raise
        except Exception as error:
            _report(tool, error)
            errand.errors.append(error)
            reply = error_message(call, TOOL_FAILED)
        if edit:
            note = f"The reviewer changed the arguments to {json.dumps(edit.args, ensure_ascii=False)}.\n"
            content = reply.content
            reply = replace(reply, content=note + content if isinstance(content, str) else [note, *content])
        return reply if self._hooks else self._fit(reply)  # A check must see it whole; the journal need not.

    def _fit(self, reply: Message) -> Message:
        """Make a result one that the model can take."""
        tool, can = self._role.tools.get(self._call.name), self._role.model.capabilities
        limit = (tool.max_output if tool else None) or self._role.definition.max_tool_output
        if isinstance(reply.content, str) and len(reply.content) <= limit:
            return reply
        text, kept = reply.text, []
        if len(text) > limit:
            text = f"{text[:limit]}\n[{len(text) - limit} more characters are left out.]"
        for part in (part for part in reply.parts if isinstance(part, Attachment)):
            if can.images if part.is_image else can.files:
                kept.append(part)
            else:
                text += f"\n[An attachment is left out: the model cannot read {part.media_type}.]"
        texts = [{"type": "text", "text": text}] if text else []
        return replace(reply, content=[*texts, *kept] if kept else text)


def _parse_edit(tool: Tool, call: ToolCall) -> dict[str, Any]:
    try:
        return tool.parse(call)
    except ToolArgumentsError as error:
        raise ResumeError(f"The edit does not fit, so the call still waits. {error}") from None


def _report(tool: Tool, error: Exception) -> None:
    """Observers get the exception. The log does not get its text, which may hold a key."""
    import logging
    import traceback

    if span := current_span.get():
        span.caught = error
    place = traceback.extract_tb(error.__traceback__)[-1]
    logging.getLogger("agentcore").warning(
        "The tool %s raised %s at %s:%s. The model was told only that it failed; see reply.errors.",
        *(tool.name, type(error).__name__, place.filename, place.lineno),
    )
