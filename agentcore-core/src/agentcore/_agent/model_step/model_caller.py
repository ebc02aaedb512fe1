"""Gets one reply from a model: through the middleware, within the budget, recorded, streamed and repaired."""

from __future__ import annotations

import time
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agentcore._agent.definition import Role
from agentcore._agent.graph_state import MODEL
from agentcore._agent.middleware import ModelStep, through
from agentcore._agent.model_step.output import Output, OutputError
from agentcore._agent.modes import Mode
from agentcore._agent.turn.budgets import Meter, request_tokens
from agentcore._agent.turn.state import ParsedAnswer, Turn
from agentcore._concurrency.bridges import wait_for
from agentcore._contract.chunks import Chunk, Reasoning
from agentcore._contract.errors import ModelError
from agentcore._contract.fallbacks import members_of
from agentcore._contract.listening import Listener, find_listener, listening
from agentcore._contract.messages import Message
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore._contract.tools import Tool
from agentcore._kernel import Task
from agentcore._runtime.tasks.effects import Effect
from agentcore._runtime.tasks.scope import branch_of, check_wanted, is_wanted

Pending = Coroutine[Any, Any, Message]

_COMPLAINT = "Your answer did not fit the schema. {problem}\nGive the whole answer again, as JSON alone."
COMPLAINT_TOKENS = 170
"""The room that a context window keeps for it."""


class Asker:
    """Calls the model, for one attempt at its node."""

    _has_said_text = False
    _probes = 0
    _seen: ModelRequest
    """The latest request, after the middleware."""

    def __init__(self, task: Task, turn: Turn, role: Role, meter: Meter) -> None:
        self._task = task
        self._turn = turn
        self._role = role
        self._meter = meter

    async def reply(self, mode: Mode, request: ModelRequest) -> Message:
        """The step's message, as the thread will hold it."""
        model = self._role.model
        turn = self._turn
        self._seen = request
        if hooks := self._role.hooks.around_step:
            step = ModelStep(number=self._meter.spent["steps"] + 1, model=model, request=request)
            reply = await through(mode, hooks, step, turn.info, self._answer_step)
        else:
            reply = await self._answer(mode, model, request)
        if turn.is_streamed:
            held = () if self._has_said_text else (Reasoning(reply.reasoning), reply.text)
            for event in (*held, *reply.sources):
                if getattr(event, "text", event):
                    turn.emit(self._task, event)
        return reply

    def aside(self, mode: Mode, model: Model, request: ModelRequest) -> Pending:
        """A call whose reply is no part of the conversation."""
        return self._call(mode, model, request, is_heard=False)

    async def probe(self, mode: Mode, request: ModelRequest) -> Message:
        """Send a step's request only to learn whether the provider takes it. Nobody hears the reply."""
        # In a branch, so that a resume can never take a probe's recorded reply for the step's.
        prober = Asker(branch_of(self._task, f"probe {self._probes}"), self._turn, self._role, self._meter)
        self._probes += 1
        step = ModelStep(number=self._meter.spent["steps"] + 1, model=self._role.model, request=request)
        return await through(mode, self._role.hooks.around_step, step, self._turn.info, prober._probe_step)

    @property
    def offered(self) -> Sequence[Tool]:
        """The tools that the model saw."""
        return () if self._seen.tool_choice == "none" else self._seen.tools

    def has_offered(self, name: str) -> bool:
        if (tools := self.offered) is self._role.offer:
            return name in self._role.tools
        return any(tool.name == name for tool in tools)

    def _answer_step(self, mode: Mode, step: ModelStep) -> Pending:
        return self._answer(mode, step.model, step.request)

    def _probe_step(self, mode: Mode, step: ModelStep) -> Pending:
        return self.aside(mode, step.model, self._with_schema(step.model, step.request))

    def _with_schema(self, model: Model, request: ModelRequest) -> ModelRequest:
        output = self._role.output
        if output and _keeps_to_schemas(model, with_tools=bool(request.tools)):
            return replace(request, output_schema=output.schema)
        return request

    def _answer(self, mode: Mode, model: Model, request: ModelRequest) -> Pending:
        if output := self._role.output:
            return self._answer_that_fits(mode, model, request, output)
        return self._call(mode, model, request, is_heard=True)

    async def _answer_that_fits(
        self, mode: Mode, model: Model, request: ModelRequest, output: Output
    ) -> Message:
        first = request = self._with_schema(model, request)
        while not (reply := await self._call(mode, model, request, is_heard=True)).tool_calls:
            try:
                self._turn.progress.parsed_answer = ParsedAnswer(reply.text, output.read(reply.text))
                break
            except ValueError as problem:
                request = self._repair_request(model, first, output, reply, problem)
        return reply

    def _repair_request(
        self, model: Model, request: ModelRequest, output: Output, reply: Message, problem: ValueError
    ) -> ModelRequest:
        """The request for another try at an answer. Failed tries are in the journal, not the conversation."""
        if reply.status == "incomplete":
            raise OutputError(
                "The model met its token limit inside its answer. Raise max_tokens.", reply.text
            )
        if not self._meter.may_repair():
            raise OutputError(f"The model's answer still does not fit the output. {problem}", reply.text)
        complaint = Message("user", _COMPLAINT.format(problem=str(problem)[:400]))
        repair = replace(request, messages=[*request.messages, reply, complaint])
        window = self._role.window
        if not reply.text or (window and request_tokens(model, repair) > window.high):
            repair = replace(request, messages=[*request.messages, complaint])
        if request.output_schema is None and _keeps_to_schemas(model, with_tools=False):
            # It could not keep to a schema while it had tools, and has now finished with them.
            return replace(repair, tools=(), tool_choice=None, output_schema=output.schema)
        return repair

    def _call(self, mode: Mode, model: Model, request: ModelRequest, *, is_heard: bool) -> Pending:
        if hooks := self._role.hooks.around_model:
            return through(mode, hooks, request, self._turn.info, partial(self._send, model, is_heard))
        return self._send(model, is_heard, mode, request)

    async def _send(self, model: Model, is_heard: bool, mode: Mode, request: ModelRequest) -> Message:
        """Call the model as an effect, within the budget. A reply that `is_heard` is the step's own."""
        meter = self._meter
        turn = self._turn
        request = self._seen = meter.admit(model, request)
        is_live = is_heard and not self._role.hooks.holds_text
        is_plain = is_live and not turn.is_streamed
        work = self._invoke if is_plain else partial(self._invoke_overheard, is_live)
        effect = Effect(self._task, MODEL, safe_to_repeat=True, stage="model")
        reply = await mode.perform(effect, work, mode, model, request)
        meter.spent["steps"] += is_heard
        meter.charge_call(model, request, reply)
        if reply.usage:
            turn.emit(self._task, reply.usage)
        return reply

    async def _invoke_overheard(
        self, is_live: bool, mode: Mode, model: Model, request: ModelRequest
    ) -> Message:
        """Call the model, and decide what the graph's `messages` stream and the agent's own hear of it."""
        try:
            with listening(self._listener(is_live) if self._turn.is_streamed else None):
                return await self._invoke(mode, model, request)
        except ModelError as error:
            if self._role.hooks.holds_text:
                error.partial = None  # No check has seen it.
            raise

    async def _invoke(self, mode: Mode, model: Model, request: ModelRequest) -> Message:
        deadline = self._meter.deadline
        # A thread that waits on a socket cannot be stopped, and a coroutine can.
        can_stop_better = self._turn.is_streamed and type(model).agenerate is not Model.agenerate
        if not mode.is_async and deadline is None and not can_stop_better:
            return model.invoke(request)
        reply = model.ainvoke(request) if deadline is None else self._before(deadline, model, request)
        return await reply if mode.is_async else wait_for(reply, lambda: not is_wanted(self._task))

    async def _before(self, deadline: float, model: Model, request: ModelRequest) -> Message:
        import asyncio

        try:
            return await asyncio.wait_for(model.ainvoke(request), deadline - time.monotonic())
        except asyncio.TimeoutError:
            raise self._meter.out_of_time() from None

    def _listener(self, is_live: bool) -> Listener:
        outer = find_listener() if is_live else None
        output = self._role.output
        tell = output.follower(partial(self._turn.emit, self._task)) if output else self._tell_text

        def hear(chunk: Chunk) -> None:
            check_wanted(self._task)  # Raising here closes the model's connection.
            if outer:
                outer.hear(chunk)
            if is_live and chunk:
                tell(chunk)

        return Listener(outer.reply_id if outer else None, hear)

    def _tell_text(self, chunk: Chunk) -> None:
        if isinstance(chunk, (str, Reasoning)):
            self._has_said_text = True
            self._turn.emit(self._task, chunk)


def _keeps_to_schemas(model: Model, *, with_tools: bool) -> bool:
    """Whether the model keeps to an output schema.

    Of a list of models, all must: a schema would make the list pass over one that does not.
    """
    cans = (member.capabilities for member in members_of(model))
    return all(can.structured_output and (can.structured_output_with_tools or not with_tools) for can in cans)
