"""A subclass's turn: its `think`, with a clock, a model and tools whose results the run records."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

from agentcore import Chunk, Message, Model, ModelRequest, ToolCall, ToolError, Toolset, Usage
from agentcore.errors import is_outcome_unknown
from agentcore.prebuilt import ToolNode
from agentcore.runtime import Runtime

from .._agent import Agent, call_think
from .._dependencies.offline import is_mock
from .._updates import AgentState, Contribution, StateUpdate


async def run_subclass_turn(
    agent: Agent, snapshot: AgentState, find_model: Callable[[], Model], tools: Toolset, runtime: Runtime[Any]
) -> tuple[StateUpdate, Contribution]:
    """Run a subclass's `think`. Return its update, and the record of what the turn used."""
    gateway = _RecordedModel(find_model, runtime)
    invoker = _ToolInvoker(tools)
    bound = agent.bind(clock=runtime.now, gateway=gateway, tool_invoker=invoker)
    update = await call_think(bound, snapshot)
    invoker.check_outcomes_known()
    return update, Contribution(
        agent_id=agent.id, superstep=snapshot.superstep, usage=gateway.usage, is_mock=gateway.is_mock
    )


class _RecordedModel(Model):
    """An agent's model, which records each whole reply as an effect and counts its tokens.

    The real model is found at the first call, so an agent that never asks needs none.
    """

    max_retries = 0  # The model has its own.

    def __init__(self, find_model: Callable[[], Model], runtime: Runtime[Any]) -> None:
        self._find_model = find_model
        self._runtime = runtime
        self.usage = Usage()
        self.is_mock = False

    @cached_property
    def _model(self) -> Model:
        model = self._find_model()
        self.is_mock = is_mock(model)
        return model

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        return self._model.stream(request)

    def invoke(self, prompt: Any, /, **settings: Any) -> Message:
        ask = partial(self._model.invoke, prompt, **settings)
        return self._counted(self._runtime.effect(_key(prompt), ask, safe_to_repeat=True))

    async def ainvoke(self, prompt: Any, /, **settings: Any) -> Message:
        ask = partial(self._model.ainvoke, prompt, **settings)
        return self._counted(await self._runtime.aeffect(_key(prompt), ask, safe_to_repeat=True))

    def _counted(self, reply: Message) -> Message:
        self.usage += reply.usage or Usage()
        return reply


class _ToolInvoker:
    """Calls a turn's tools. Once a call has lost its answer, the turn fails, and a resume asks about it."""

    def __init__(self, tools: Toolset) -> None:
        self._tools = tools
        self._lost_answer: Exception | None = None

    async def __call__(self, name: str, args: Mapping[str, Any]) -> str:
        """Call a tool once, after any approval, and return its result's text. A refusal is a ToolError."""
        if self._lost_answer:
            await asyncio.sleep(0)  # So that the turn's timeout can end an endless loop of retries.
            raise self._lost_answer
        # The id follows from the arguments, so concurrent calls find their results again in any order.
        call = ToolCall(id=_digest(json.dumps(args, sort_keys=True, default=str)), name=name, args=args)
        node = ToolNode(self._tools, handle_tool_errors=ToolError)
        try:
            [reply] = await node.ainvoke([Message("assistant", tool_calls=[call])])
        except Exception as error:
            tool = self._tools.get(name)
            if tool and not tool.safe_to_repeat and is_outcome_unknown(error):
                self._lost_answer = error
            raise
        if reply.status == "error":
            raise ToolError(reply.text)
        return str(reply.text)

    def check_outcomes_known(self) -> None:
        """Raise the error of a call that may have taken effect, even if `think` has caught it."""
        if self._lost_answer:
            raise self._lost_answer


def _key(prompt: object) -> str:
    return f"model {_digest(repr(prompt))}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]
