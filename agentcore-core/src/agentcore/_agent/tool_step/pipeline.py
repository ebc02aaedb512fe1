"""The steps of one tool call, under both ChatAgent and ToolNode: find, parse, approve, run, cap.

Their order is here, and so is all that keeps a tool from acting twice. A subclass says where its tools are,
and how it words a reply.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar

from agentcore._agent.modes import Mode
from agentcore._agent.tool_step.approval_gate import ApprovalGate, CallEdited
from agentcore._agent.tool_step.effects import run_as_effect
from agentcore._agent.tool_step.inner_agents import has_acted, is_agent, passes_errors_on
from agentcore._agent.tool_step.once_per import Action
from agentcore._agent.tool_step.partial_results import is_half_done, with_yielded
from agentcore._concurrency.event_loops import is_cancellation
from agentcore._contract.errors import OutcomeUnknownError, ToolArgumentsError, ToolError
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.tools import Tool
from agentcore._kernel import current_task
from agentcore.errors import GraphBubbleUp, ResumeError, is_outcome_unknown

RequestT = TypeVar("RequestT")
"""A call in the form in which a node's middleware passes it on."""
ToolT = TypeVar("ToolT")
ReplyT = TypeVar("ReplyT")


@dataclass(frozen=True, slots=True, kw_only=True)
class ParsedCall:
    """A call whose tool is found, and whose arguments fit that."""

    call: ToolCall
    """The call as the middleware has passed it on. This is what a person approves."""
    recorded_as: ToolCall
    """The call that names its effect, by which a later run finds that again."""
    tool: Tool
    arguments: Mapping[str, Any]
    readable_keys: Callable[[], list[str]]
    """Gives the keys of the context that an approval binds by default."""
    invoke: Callable[[Mode], Awaitable[Any]]
    """Calls the tool."""
    keeps_result: bool = True
    """False if only what the middleware makes of the result may be stored."""


@dataclass(frozen=True, slots=True)
class CutOffCall:
    """A call that lost its answer or was cancelled, so that its tool may have acted."""

    parsed: ParsedCall
    error: BaseException


class _EditRefused(GraphBubbleUp):
    """A reviewer's arguments do not fit the tool. Middleware might swallow an ordinary error."""


class CallPipeline(ABC, Generic[RequestT, ToolT, ReplyT]):
    """Answers one of a model's calls, which middleware may change, skip, or pass on several times."""

    def __init__(self, gate: ApprovalGate, *, has_middleware: bool) -> None:
        self._gate = gate
        self._has_middleware = has_middleware
        self._cut_off: CutOffCall | None = None
        """Once set, it decides the reply, whatever the middleware makes of the failure."""
        self._agent_failure: Exception | None = None
        """The error of an agent that had acted by then. Another try would start it afresh."""

    async def _with_edits(self, send: Callable[[RequestT], Awaitable[ReplyT]], request: RequestT) -> ReplyT:
        """Send a request through the middleware, and again from the top if a reviewer edits it."""
        while True:
            try:
                return await send(request)
            except CallEdited as edit:
                request = self._edited(request, edit.arguments)
            except _EditRefused as problem:
                raise ResumeError(f"The edit does not fit, so the call still waits. {problem}") from None

    async def _proceed(self, mode: Mode, request: RequestT) -> ReplyT:
        """Take a request through the steps. This is what the innermost middleware calls."""
        if self._cut_off:  # Middleware that retries must not repeat what may have happened.
            return self._cut_off_reply(self._cut_off)
        if self._agent_failure:
            raise self._agent_failure
        try:
            tool = self._find(request)
            parsed = self._parse(tool, request)
            action = await self._approve(mode, tool, request, parsed)
        except ToolError as refusal:
            return self._refusal_reply(request, refusal)
        reply: ReplyT = await self._run(mode, parsed, action)
        return reply

    async def _approve(self, mode: Mode, tool: ToolT, request: RequestT, parsed: ParsedCall) -> Action | None:
        """Return once the call may run, with its action if the tool has `once_per`."""
        try:
            return await self._gate.admit(
                mode, parsed.tool, parsed.call, parsed.arguments, parsed.readable_keys
            )
        except CallEdited as edit:
            try:
                self._check_edit(tool, self._edited(request, edit.arguments))
            except ToolArgumentsError as error:
                raise _EditRefused(str(error)) from None
            raise

    def _check_edit(self, tool: ToolT, edited: RequestT) -> None:
        """Raise ToolArgumentsError if a reviewer's arguments do not fit the tool."""
        self._parse(tool, edited)

    def _edit_of(self, parsed: ParsedCall) -> Mapping[str, Any] | None:
        """The call's arguments, if a reviewer has changed them."""
        return thaw(parsed.call.args) if self._gate.is_edited else None

    async def _run(self, mode: Mode, parsed: ParsedCall, action: Action | None) -> Any:
        """Do the call's work as an effect, and return its recorded result.

        That is the reply, unless a person has reconciled the call. A subclass makes one of that too.
        """
        work = partial(self._work, mode, parsed)
        try:
            if action:
                return await action.perform(mode, work)
            return await run_as_effect(mode, parsed.tool, parsed.recorded_as, work, parsed.keeps_result)
        except BaseException as error:
            # A cancellation counts, since middleware may take it for a timeout of its own.
            is_lost = is_cancellation(error) or (isinstance(error, Exception) and is_outcome_unknown(error))
            if is_lost and not parsed.tool.safe_to_repeat and not _is_idle_agent(parsed.tool):
                self._cut_off = CutOffCall(parsed, error)
            elif isinstance(error, Exception) and passes_errors_on(parsed.tool):
                self._agent_failure = None if _is_idle_agent(parsed.tool) else error
            raise

    async def _work(self, mode: Mode, parsed: ParsedCall) -> Any:
        """Call the tool, and make a reply of its result or its error. This is the body of the effect."""
        try:
            result = await parsed.invoke(mode)
        except Exception as error:
            if (
                is_outcome_unknown(error)
                and _is_idle_agent(parsed.tool)
                and not passes_errors_on(parsed.tool)
            ):
                error = ToolError("The agent was cut off, before it had changed anything.")
            elif not parsed.tool.safe_to_repeat and is_outcome_unknown(error):
                self._raise_unknown(parsed, error)  # A failure would invite the model to try again.
            if is_half_done(parsed.tool, error):
                raise OutcomeUnknownError(f"{parsed.tool.name} failed partway through its action.") from error
            result = with_yielded(parsed.call, self._failure_reply(parsed, error), error)
        reply = self._reply(parsed.call, result, self._edit_of(parsed))
        # Middleware must see a result whole, so the node caps it after that. The journal need not.
        return reply if self._has_middleware else self._cap(parsed.call, parsed.tool, reply)

    def _raise_unknown(self, parsed: ParsedCall, error: Exception) -> NoReturn:
        """Raise what the journal is to record of a tool that has lost its answer."""
        raise error

    @abstractmethod
    def _edited(self, request: RequestT, arguments: Mapping[str, Any]) -> RequestT:
        """The request with a reviewer's arguments."""

    @abstractmethod
    def _find(self, request: RequestT) -> ToolT:
        """The tool that the request names. Raises ToolError if there is none."""

    @abstractmethod
    def _parse(self, tool: ToolT, request: RequestT) -> ParsedCall:
        """Check the request's arguments. Raises ToolError if they do not fit the tool."""

    @abstractmethod
    def _cap(self, call: ToolCall, tool: Tool, reply: ReplyT) -> ReplyT:
        """The reply, cut to what the model may be shown."""

    @abstractmethod
    def _reply(self, call: ToolCall, result: Any, edit: Mapping[str, Any] | None) -> ReplyT:
        """The reply to record for a tool's result, or for what `_failure_reply` gave.

        It tells the model of `edit`, a reviewer's arguments, since the conversation keeps the model's own.
        """

    @abstractmethod
    def _refusal_reply(self, request: RequestT, refusal: ToolError) -> ReplyT:
        """The reply to a call that did not run: for want of a tool, good arguments or an approval."""

    @abstractmethod
    def _failure_reply(self, parsed: ParsedCall, error: Exception) -> Message:
        """The reply to a call whose tool has raised. Raises the error if the model is not to hear of it."""

    @abstractmethod
    def _cut_off_reply(self, cut_off: CutOffCall) -> ReplyT:
        """The reply to a call whose outcome is unknown. Raises if the run is to stop there."""


def _is_idle_agent(tool: Tool) -> bool:
    """Whether the tool is an agent that had not acted when it was cut off, and so never will."""
    task = current_task.get()
    return task is not None and is_agent(tool) and not has_acted(task)
