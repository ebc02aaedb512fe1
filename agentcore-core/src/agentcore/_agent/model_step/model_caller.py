"""Gets one reply from a model: through the middleware, within the budget, recorded, streamed and repaired."""

from __future__ import annotations

import time
from collections.abc import Coroutine, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.graph_state import MODEL
from agentcore._agent.middleware import ModelStep, run_hooks
from agentcore._agent.model_step.output import OutputError, StructuredOutput
from agentcore._agent.model_step.request_digests import check_as_recorded
from agentcore._agent.model_step.tool_tokens import ToolTokens
from agentcore._agent.modes import Mode
from agentcore._agent.spending.accounts import StepAccount
from agentcore._agent.spending.admission import Admission, check_steps, out_of_time
from agentcore._agent.turn.state import Turn
from agentcore._concurrency.event_loops import wait_for
from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Chunk, Reasoning
from agentcore._contract.errors import ModelError, OutputMismatchError
from agentcore._contract.estimates import request_tokens
from agentcore._contract.fallbacks import members_of
from agentcore._contract.listening import Listener, find_listener, listening
from agentcore._contract.messages import Message, Usage
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore._contract.tools import Tool
from agentcore._kernel import Task
from agentcore._runtime.observing import invocation_id
from agentcore._runtime.streams.messages import announce_reply
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.scope import branch_of, check_wanted, is_wanted, scope_of

PendingReply = Coroutine[Any, Any, Message]

_REPAIR_PROMPT = "Your answer did not fit the schema. {problem}\nGive the whole answer again, as JSON alone."
REPAIR_PROMPT_TOKENS = 170
"""The room that a context window keeps for a repair's prompt."""


class ModelCaller:
    """Calls the model, for one attempt at its node."""

    _has_streamed_text = False
    _probes = 0
    tool_tokens: ToolTokens | None = None
    """Is shown the step's request after the middleware."""
    _last_request: ModelRequest
    """The latest request, after the middleware."""

    def __init__(
        self, task: Task, turn: Turn, agent: ResolvedAgent, account: StepAccount, history: Sequence[Message]
    ) -> None:
        self._task = task
        self._turn = turn
        self._agent = agent
        self._account = account
        self._history = history

    async def reply(self, mode: Mode, request: ModelRequest) -> Message:
        """Get the step's message, as the thread will hold it."""
        model = self._agent.model
        turn = self._turn
        self._last_request = request
        if hooks := self._agent.hooks.around_step:
            step = ModelStep(number=self._account.steps + 1, model=model, request=request)
            reply = await run_hooks(mode, hooks, step, turn.info, self._answer_step)
        else:
            reply = await self._answer(mode, model, request)
        if turn.is_streamed:
            self._stream_rest(reply)
        return reply

    def _stream_rest(self, reply: Message) -> None:
        """Emit the reply's images and sources, after its reasoning and text if those were held back."""
        held = () if self._has_streamed_text else (Reasoning(reply.reasoning), reply.text)
        for piece in held:
            if getattr(piece, "text", piece):
                self._turn.emit(self._task, piece)
        attachments = [part for part in reply.parts if isinstance(part, Attachment)]
        for event in (*attachments, *reply.sources):
            self._turn.emit(self._task, event)

    def side_call(self, mode: Mode, model: Model, request: ModelRequest) -> PendingReply:
        """Make a call whose reply is no part of the conversation, as for a summary."""
        return self._call(mode, model, request, is_step_reply=False)

    async def probe(self, mode: Mode, request: ModelRequest) -> Message:
        """Send a step's request only to learn whether the provider takes it. The reply is not streamed."""
        # In a branch, so that a resume can never take a probe's recorded reply for the step's.
        branch = branch_of(self._task, f"probe {self._probes}")
        caller = ModelCaller(branch, self._turn, self._agent, self._account, self._history)
        self._probes += 1
        step = ModelStep(number=self._account.steps + 1, model=self._agent.model, request=request)
        return await run_hooks(mode, self._agent.hooks.around_step, step, self._turn.info, caller._probe_step)

    @property
    def offered(self) -> Sequence[Tool]:
        """The tools that the model saw."""
        return () if self._last_request.tool_choice == "none" else self._last_request.tools

    def has_offered(self, name: str) -> bool:
        tools = self.offered
        if tools is self._agent.request_tools:
            return name in self._agent.tools
        return any(tool.name == name for tool in tools)

    def _answer_step(self, mode: Mode, step: ModelStep) -> PendingReply:
        return self._answer(mode, step.model, step.request)

    def _probe_step(self, mode: Mode, step: ModelStep) -> PendingReply:
        return self.side_call(mode, step.model, self._with_schema(step.model, step.request))

    def _with_schema(self, model: Model, request: ModelRequest) -> ModelRequest:
        """The request with the output's schema, if the model can keep to one."""
        output = self._agent.output
        if output and _keeps_to_schemas(model, with_tools=bool(request.tools)):
            return replace(request, output_schema=output.schema)
        return request

    def _answer(self, mode: Mode, model: Model, request: ModelRequest) -> PendingReply:
        if output := self._agent.output:
            return self._structured_answer(mode, model, request, output)
        return self._call(mode, model, request, is_step_reply=True)

    async def _structured_answer(
        self, mode: Mode, model: Model, request: ModelRequest, output: StructuredOutput
    ) -> Message:
        """Call the model until it calls a tool, or gives an answer that fits the output."""
        first = self._with_schema(model, request)
        request = first
        while True:
            reply = await self._call(mode, model, request, is_step_reply=True)
            if reply.tool_calls:
                return reply
            try:
                value = output.read(reply.text)
            except ValueError as problem:
                request = self._repair_request(model, first, output, reply, problem)
            else:
                self._turn.progress.keep_parsed_answer(reply.text, value)
                return reply

    def _repair_request(
        self,
        model: Model,
        request: ModelRequest,
        output: StructuredOutput,
        reply: Message,
        problem: ValueError,
    ) -> ModelRequest:
        """The request for another try at an answer. Failed tries are in the journal, not the conversation."""
        if reply.status == "incomplete":
            raise OutputError(
                "The model met its token limit inside its answer. Raise max_tokens.", reply.text
            )
        if not self._account.count_repair():
            raise OutputError(f"The model's answer still does not fit the output. {problem}", reply.text)
        correction = Message("user", _REPAIR_PROMPT.format(problem=str(problem)[:400]))
        repair = replace(request, messages=[*request.messages, reply, correction])
        window = self._agent.window
        if not reply.text or (window and request_tokens(model, repair) > window.high):
            repair = replace(request, messages=[*request.messages, correction])
        if request.output_schema is None and _keeps_to_schemas(model, with_tools=False):
            # It could not keep to a schema while it had tools, and has now finished with them.
            return replace(repair, tools=(), tool_choice=None, output_schema=output.schema)
        return repair

    def _call(self, mode: Mode, model: Model, request: ModelRequest, *, is_step_reply: bool) -> PendingReply:
        """Call the model through the `around_model` hooks."""
        if hooks := self._agent.hooks.around_model:
            return run_hooks(mode, hooks, request, self._turn.info, partial(self._send, model, is_step_reply))
        return self._send(model, is_step_reply, mode, request)

    async def _send(self, model: Model, is_step_reply: bool, mode: Mode, request: ModelRequest) -> Message:
        """Call the model as an effect, within the budget. Only a step's own reply counts as a step."""
        account = self._account
        turn = self._turn
        if is_step_reply and self.tool_tokens:
            self.tool_tokens.measure(request)
        check_steps(account)
        is_live = is_step_reply and not self._agent.hooks.holds_text
        is_plain = is_live and not turn.is_streamed
        work = self._invoke if is_plain else partial(self._invoke_with_listener, is_live)
        hooks = self._agent.hooks
        ends_task = is_step_reply and not (hooks.around_model or hooks.around_step or request.output_schema)
        effect = Effect(self._task, MODEL, safe_to_repeat=True, ends_task=ends_task, stage="model")
        self._last_request = request
        will_ask = self._prepare(effect, model, request)
        if will_ask and (account.budget.has_limits or self._task.run.place.caller):
            with closing(Admission(mode, self._task)) as admission:
                request = await admission.admit(model, request)
                reply = await mode.perform(effect, work, mode, model, request)
                await admission.settle()
        else:
            reply = await mode.perform(effect, work, mode, model, request)
        if is_step_reply:
            account.count_step()
        if not account.calls:  # The reply is from before calls had records of their own.
            self._charge_reply(model, request, reply)
        if reply.usage:
            turn.emit(self._task, reply.usage)
        return reply

    def _prepare(self, effect: Effect, model: Model, request: ModelRequest) -> bool:
        """Describe the request for its record. Returns False if a recorded reply will answer it, for free."""
        journal = self._task.run.root.journal
        if journal.is_replay:
            self._check_replayed(effect, model, request)
            return False
        if (last := effect.last_entry) and last.status == "done":
            return False
        if journal.log:
            digests = self._agent.digester.digest(model, request, self._history, self._turn.client_tools)
            scope_of(effect.branch).describe_request(digests)
        return True

    def _check_replayed(self, effect: Effect, model: Model, request: ModelRequest) -> None:
        """Raise NotRecorded if the request is not the one that the recorded reply answers."""
        id = invocation_id(effect.branch)
        if recorded := [call for call in self._account.calls if call.invocation == id and call.digests]:
            digests = self._agent.digester.digest(model, request, self._history, ())
            check_as_recorded(digests, model, recorded[-1])

    def _charge_reply(self, model: Model, request: ModelRequest, reply: Message) -> None:
        """Charge a reply by its own usage, or by an estimate if it has none."""
        budget = self._account.budget
        if not reply.usage and (budget.tokens or budget.prices):
            reply = replace(reply, usage=Usage(request_tokens(model, request), model.count_tokens(reply)))
        self._account.charge_message(model, reply)

    async def _invoke_with_listener(
        self, is_live: bool, mode: Mode, model: Model, request: ModelRequest
    ) -> Message:
        """Call the model. Its chunks reach the graph's stream and the agent's only if it `is_live`."""
        try:
            with listening(self._listener(is_live) if self._turn.is_streamed else None):
                return await self._invoke(mode, model, request)
        except ModelError as error:
            if self._agent.hooks.holds_text:
                error.partial = None  # No check has seen it.
            raise

    async def _invoke(self, mode: Mode, model: Model, request: ModelRequest) -> Message:
        """Call the model. An answer that it finds unfit is left to the agent's own check and repairs."""
        try:
            return await self._invoke_model(mode, model, request)
        except OutputMismatchError as error:
            if not self._agent.output:
                raise
            return replace(error.partial or Message("assistant"), status="success")

    async def _invoke_model(self, mode: Mode, model: Model, request: ModelRequest) -> Message:
        """Call the model itself, by its async path if the call may have to be stopped."""
        deadline = self._turn.deadline
        # An OS thread that waits on a socket cannot be stopped, and a coroutine can.
        prefers_async = self._turn.is_streamed and type(model).agenerate is not Model.agenerate
        if not mode.is_async and deadline is None and not prefers_async:
            return model.invoke(request)
        reply = model.ainvoke(request) if deadline is None else self._invoke_before(deadline, model, request)
        if mode.is_async:
            return await reply
        return wait_for(reply, lambda: not is_wanted(self._task))

    async def _invoke_before(self, deadline: float, model: Model, request: ModelRequest) -> Message:
        import asyncio

        try:
            return await asyncio.wait_for(model.ainvoke(request), deadline - time.monotonic())
        except asyncio.TimeoutError:
            raise out_of_time(self._account.budget) from None

    def _listener(self, is_live: bool) -> Listener:
        """The listener for a streamed turn. It passes chunks on, and ends a call that is no longer wanted."""
        outer = find_listener() if is_live else None
        output = self._agent.output
        tell = output.partial_reader(partial(self._turn.emit, self._task)) if output else self._stream_text

        def hear(chunk: Chunk) -> None:
            check_wanted(self._task)  # Raising here closes the model's connection.
            if outer:
                outer.hear(chunk)
            if is_live and chunk:
                tell(chunk)

        if outer:
            return Listener(outer.reply_id, hear)
        return Listener(announce_reply(self._task) if is_live else None, hear)

    def _stream_text(self, chunk: Chunk) -> None:
        if isinstance(chunk, (str, Reasoning)):
            self._has_streamed_text = True
            self._turn.emit(self._task, chunk)


def _keeps_to_schemas(model: Model, *, with_tools: bool) -> bool:
    """Whether the model keeps to an output schema.

    Of a list of models, all must: a schema would make the list pass over one that does not.
    """
    capabilities = (member.capabilities for member in members_of(model))
    return all(
        each.structured_output and (each.structured_output_with_tools or not with_tools)
        for each in capabilities
    )
