"""A subclass's turn: its `think`, with a clock, a model and tools whose results the run records."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

from agentcore import Chunk, Message, Model, ModelRequest, ToolCall, ToolError, Toolset, Usage
from agentcore.prebuilt import ToolNode
from agentcore.runtime import Runtime

from ._agent import Agent, thought_of
from ._offline import is_mock
from ._updates import AgentState, Contribution, StateUpdate


async def think(
    agent: Agent, snapshot: AgentState, find_model: Callable[[], Model], tools: Toolset, runtime: Runtime[Any]
) -> tuple[StateUpdate, Contribution]:
    gateway = _Recorded(find_model, runtime)
    bound = agent.bind(clock=runtime.now, gateway=gateway, tool_invoker=partial(_call_tool, tools))
    update = await thought_of(bound, snapshot)
    return update, Contribution(
        agent_id=agent.id, superstep=snapshot.superstep, usage=gateway.usage, is_mock=gateway.is_mock
    )


class _Recorded(Model):
    """Makes each whole reply an effect, and counts it. An agent that never asks needs no model."""

    max_retries = 0  # The model has its own.

    def __init__(self, find_model: Callable[[], Model], runtime: Runtime[Any]) -> None:
        self._find_model, self._runtime = find_model, runtime
        self.usage, self.is_mock = Usage(), False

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


async def _call_tool(tools: Toolset, name: str, args: Mapping[str, Any]) -> str:
    # The id follows from the arguments, so concurrent calls find their results again in any order.
    call = ToolCall(id=_digest(json.dumps(args, sort_keys=True, default=str)), name=name, args=args)
    node = ToolNode(tools, handle_tool_errors=ToolError)
    [reply] = await node.ainvoke([Message("assistant", tool_calls=[call])])
    if reply.status == "error":
        raise ToolError(reply.text)
    return str(reply.text)


def _key(prompt: object) -> str:
    return f"model {_digest(repr(prompt))}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]
