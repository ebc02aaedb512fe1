"""An agent of a swarm: declared, or a subclass that thinks for itself."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore import Model
from agentcore.runtime import Runtime

from ._clock import BoundClock, Clock
from ._config import AgentConfig, AgentPersona
from ._errors import ConfigurationError, ValidationError
from ._state import snapshot_of, writes_of
from ._updates import AgentState, Contribution, StateUpdate

if TYPE_CHECKING:
    from typing_extensions import Self

IToolInvoker: TypeAlias = Callable[[str, Mapping[str, Any]], Awaitable[str]]
"""Calls a tool by its name and arguments, and gives the result's text."""


class Agent:
    """One member of a swarm. As it is, it reasons with its model and tools; a subclass overrides `think`.

    Each turn runs on a fresh copy, perhaps in another process: keep what must last in the context.
    """

    def __init__(
        self,
        id: str,
        *,
        role: str,
        model: str | None = None,
        tools: tuple[str, ...] = (),
        goal: str = "",
        backstory: str = "",
        max_react_steps: int = 3,
        hitl_threshold: float | None = None,
        timeout_seconds: float = 120.0,
    ) -> None:
        self._config = AgentConfig(
            id=id,
            persona=AgentPersona(role=role, goal=goal, backstory=backstory),
            model=model,
            tools=tools,
            max_react_steps=max_react_steps,
            hitl_threshold=hitl_threshold,
            timeout_seconds=timeout_seconds,
        )
        self._clock: BoundClock | None = None
        self._gateway: Model | None = None
        self._tool_invoker: IToolInvoker | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r}, role={self.persona.role!r})"

    @property
    def config(self) -> AgentConfig:
        """The arguments, validated and immutable."""
        return self._config

    @property
    def id(self) -> str:
        """Its name in the swarm's edges and results."""
        return self._config.id

    @property
    def persona(self) -> AgentPersona:
        """Its role, goal and backstory."""
        return self._config.persona

    @property
    def clock(self) -> BoundClock:
        """Use `self.clock.now()` in `think`: a run records it, so that a replay sees the same time."""
        return self._clock or self._unbound("clock")

    @property
    def gateway(self) -> Model:
        """Its model. A run records and counts each `await self.gateway.ainvoke(...)`."""
        return self._gateway or self._unbound("gateway")

    @property
    def tool_invoker(self) -> IToolInvoker:
        """`await self.tool_invoker(name, args)` calls one of its tools once, and gives the result's text."""
        return self._tool_invoker or self._unbound("tool_invoker")

    def bind(
        self, *, clock: Clock, gateway: Model | None = None, tool_invoker: IToolInvoker | None = None
    ) -> Self:
        """Give the agent what `think` may use. A run does so for each turn, and a unit test does by hand."""
        if not callable(clock):
            raise ValidationError(f"clock is a function that gives the time, or a FakeClock, not {clock!r}.")
        self._clock = BoundClock(clock)
        self._gateway, self._tool_invoker = gateway or self._gateway, tool_invoker or self._tool_invoker
        return self

    async def think(self, state: AgentState) -> StateUpdate:
        """Turn the snapshot into an update. After a pause or a crash it starts again from its top."""
        raise NotImplementedError(
            f"The agent {self.id!r} only reasons inside a Swarm. Add it to one, or override think."
        )

    def is_complete(self, state: AgentState) -> bool:
        """Asked at each barrier. True halts the agent, as `StateUpdate(halt=True)` does."""
        return False

    def to_node(self) -> Node:
        """This agent's `think` as a node for a StateGraph of your own."""
        return Node(self)

    def _unbound(self, part: str) -> Any:
        needed = "" if part == "clock" else f", {part}=..."
        raise ConfigurationError(
            f"The agent {self.id!r} has no {part} outside a run. "
            f"In a test, call agent.bind(clock=FakeClock(){needed}) first."
        )


class Node:
    """Reads the keys `objective`, `context` and `messages`, and returns what to add to the last two."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.config, self.think = agent.config, agent.think

    async def __call__(self, state: Mapping[str, Any], runtime: Runtime[Any]) -> Mapping[str, Any]:
        snapshot = snapshot_of(state, runtime)
        update = await thought_of(copy(self._agent).bind(clock=runtime.now), snapshot)
        return writes_of(update, Contribution(agent_id=self.config.id, superstep=snapshot.superstep))


def copy_with(agent: Agent, config: AgentConfig) -> Agent:
    """Its code, under the arguments that a run has stored."""
    twin = copy(agent)
    twin._config = config
    return twin


async def thought_of(agent: Agent, snapshot: AgentState) -> StateUpdate:
    thinking: object = agent.think(snapshot)
    update = await thinking if inspect.isawaitable(thinking) else thinking
    if not isinstance(update, StateUpdate):
        raise ValidationError(
            f"{type(agent).__name__}.think must return a StateUpdate, not {type(update).__name__}."
        )
    return update
