"""An agent of a swarm: declared, or a subclass that thinks for itself."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore import Model
from agentcore.runtime import Runtime

from ._clock import BoundClock, Clock
from ._config import AgentConfig, AgentPersona
from ._errors import ConfigurationError, ValidationError
from ._middleware import call_and_await
from ._state import snapshot_of, writes_of
from ._updates import AgentState, Contribution, StateUpdate

if TYPE_CHECKING:
    from typing_extensions import Self

IToolInvoker: TypeAlias = Callable[[str, Mapping[str, Any]], Awaitable[str]]
"""Calls a tool by its name and arguments, and gives the result's text."""


class Agent:
    """One member of a swarm. It reasons with its model and tools, unless a subclass overrides `think`.

    Each turn runs on a fresh copy, perhaps in another process, so keep what must last in the context.

    Example:
        class WordCounter(Agent):
            async def think(self, state: AgentState) -> StateUpdate:
                return StateUpdate(content=f"{len(state.objective.split())} words")

        Swarm("Count these four words").add(WordCounter("count", role="counter")).run()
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
        """Describe the agent.

        Args:
            id: Its name in edges and results: up to 64 lower-case letters, digits, "_" and "-".
            role: What it is, in a few words. A router may choose its model by this.
            model: A spec, or the name of another model of the default's provider.
            tools: The names of the connectors' tools that it may call.
            goal: What it aims for. This goes in its system prompt, with the role.
            backstory: Its background, which goes there too.
            max_react_steps: The rounds of tool calls after which it must answer, from 0 to 10.
            hitl_threshold: The trust score below which a run pauses before or after its turn.
            timeout_seconds: How long a turn may take. Waiting for a person does not count.

        Raises:
            ValidationError: An argument is not valid.
        """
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
        """The clock for `think`. A run records each `self.clock.now()`, so a replay sees the same time."""
        if self._clock is None:
            raise self._unbound("clock")
        return self._clock

    @property
    def gateway(self) -> Model:
        """Its model. A run records and counts each `await self.gateway.ainvoke(...)`.

        Streams are neither recorded nor counted.
        """
        if self._gateway is None:
            raise self._unbound("gateway")
        return self._gateway

    @property
    def tool_invoker(self) -> IToolInvoker:
        """The way to its tools: `await self.tool_invoker(name, args)` returns the result's text.

        A refused call raises `ToolError`. A call whose answer is lost fails the turn even if its error is
        caught, and `resume` then asks what happened.
        """
        if self._tool_invoker is None:
            raise self._unbound("tool_invoker")
        return self._tool_invoker

    def bind(
        self, *, clock: Clock, gateway: Model | None = None, tool_invoker: IToolInvoker | None = None
    ) -> Self:
        """Give the agent what `think` may use, and return it. A run does this for each turn.

        Args:
            clock: A function that returns the time, such as a `FakeClock` in a unit test.
            gateway: The model that `self.gateway` is to be.
            tool_invoker: The function that `self.tool_invoker` is to be.

        Raises:
            ValidationError: The clock is no function.
        """
        if not callable(clock):
            raise ValidationError(f"clock is a function that gives the time, or a FakeClock, not {clock!r}.")
        self._clock = BoundClock(clock)
        self._gateway = gateway or self._gateway
        self._tool_invoker = tool_invoker or self._tool_invoker
        return self

    async def think(self, state: AgentState) -> StateUpdate:
        """Take one turn: read the shared state, and return a change to it.

        After a pause or a crash it starts again from its top. So reach the world only through `clock`,
        `gateway`, `tool_invoker` and the runtime's effects, which the run records.

        It runs on the event loop, so code that blocks holds up the other agents and escapes the timeout.
        """
        raise NotImplementedError(
            f"The agent {self.id!r} only reasons inside a Swarm. Add it to one, or override think."
        )

    def is_complete(self, state: AgentState) -> bool:
        """Return True to halt the agent, as `StateUpdate(halt=True)` does. Each barrier asks this."""
        return False

    def to_node(self) -> Node:
        """Return this agent's `think` as a node for a StateGraph of your own."""
        return Node(self)

    def _unbound(self, part: str) -> ConfigurationError:
        needed = "" if part == "clock" else f", {part}=..."
        return ConfigurationError(
            f"The agent {self.id!r} has no {part} outside a run. "
            f"In a test, call agent.bind(clock=FakeClock(){needed}) first."
        )


class Node:
    """An agent as a node of any graph, with only its clock bound.

    It reads the keys `objective`, `context` and `messages`, and returns what to add to the last two.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.config = agent.config
        self.think = agent.think

    async def __call__(self, state: Mapping[str, Any], runtime: Runtime[Any]) -> Mapping[str, Any]:
        snapshot = snapshot_of(state, runtime)
        update = await call_think(copy(self._agent).bind(clock=runtime.now), snapshot)
        return writes_of(update, Contribution(agent_id=self.config.id, superstep=snapshot.superstep))


def copy_with(agent: Agent, config: AgentConfig) -> Agent:
    """Return a copy of the agent that has this config, such as the one that a run has stored."""
    copied = copy(agent)
    copied._config = config
    return copied


async def call_think(agent: Agent, snapshot: AgentState) -> StateUpdate:
    """Call the agent's `think`, sync or async, and check what it returns."""
    update = await call_and_await(agent.think, snapshot)
    if not isinstance(update, StateUpdate):
        raise ValidationError(
            f"{type(agent).__name__}.think must return a StateUpdate, not {type(update).__name__}."
        )
    return update
