"""What a run needs that its state cannot hold: this process's models, tools, subclasses and middleware."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, TypeAlias

import agentcore
from agentcore import Registry, Tool, Toolset

from .._agent import Agent, copy_with
from .._config import AgentConfig, config_from
from .._errors import ConfigurationError, resolving
from .._middleware import Middleware
from .._state import Member
from .requirements import Requirements, merged, missing_code_error, name_of
from .routing import Routing

Connector: TypeAlias = str | Tool | Toolset | Callable[..., Any]
"""An item of `connectors=`: a spec, a tool, a toolset or a function."""


def member_of(agent: Agent) -> Member:
    """Describe an agent as the data that a run stores."""
    kind = type(agent)
    has_code = kind.think is not Agent.think or kind.is_complete is not Agent.is_complete
    return {"config": asdict(agent.config), "subclass": kind.__name__ if has_code else None}


class Dependencies:
    """The models, tools, agents' code and middleware that this process can give a run.

    What it opens is closed with `resources`.
    """

    def __init__(
        self,
        routing: Routing,
        agents: Mapping[str, Agent],
        connectors: Iterable[Connector] | str | None,
        middleware: Sequence[Middleware | agentcore.Middleware],
        registry: Registry,
    ) -> None:
        self.routing = routing
        self._registry = registry
        self._agents = agents
        self.resources = ExitStack()
        if not isinstance(middleware, (list, tuple)) or not all(
            isinstance(each, (Middleware, agentcore.Middleware)) for each in middleware
        ):
            raise ConfigurationError(
                "middleware is a list of instances of agentcore_swarm.Middleware or agentcore.Middleware."
            )
        self.around_supersteps = [each for each in middleware if isinstance(each, Middleware)]
        self.around_reasoning = [each for each in middleware if isinstance(each, agentcore.Middleware)]
        self._middleware_names = [name_of(each) for each in middleware]
        is_one = isinstance(connectors, (str, Toolset)) or callable(connectors)
        self._connectors: list[Any] = [connectors] if is_one else list(connectors or ())
        self._tools: Toolset | None = None
        self._lock = threading.Lock()

    @property
    def tools(self) -> Toolset:
        """The connectors' tools. They are opened at their first use, and stay open for all turns."""
        with self._lock:
            if self._tools is None:
                self._tools = self.resources.enter_context(Toolset(map(self._build, self._connectors)))
            return self._tools

    def tools_for(self, config: AgentConfig) -> Toolset:
        """Return the tools that an agent names. Raise if the connectors lack one."""
        if not config.tools:
            return Toolset()
        for name in config.tools:
            if name not in self.tools:
                offered = ", ".join(tool.name for tool in self.tools)
                problem = f"the connectors offer only {offered}" if offered else "there are no connectors"
                raise ConfigurationError(
                    f"The agent {config.id!r} has the tool {name!r}, but {problem}. "
                    "Pass it in connectors= or with --tool, also to each worker or resumer."
                )
        return self.tools.only(*config.tools)

    def subclass_for(self, id: str, member: Member) -> Agent | None:
        """Return a fresh copy of the object that has a member's code, or None if it needs no code."""
        name = member["subclass"]
        if name is None:
            return None
        if id not in self._agents or member_of(self._agents[id])["subclass"] != name:
            raise missing_code_error(f"the {name} that is its agent {id!r}")
        return copy_with(self._agents[id], config_from(member["config"]))

    def provided(self, *, plans: bool) -> Requirements:
        """Describe what this process has. Tools are listed only if the run `plans` its team."""
        tools = [tool.name for tool in self.tools] if plans else []
        return merged(self.routing.provided, {"middleware": self._middleware_names, "tools": tools})

    def for_new_run(self, callers: Requirements, *, plans: bool) -> Requirements:
        """Return a new run's requirements: the caller's, and what this process adds to them.

        It adds its middleware and tools, and its models only if the caller chose none.
        """
        own = self.provided(plans=plans)
        if callers.keys() & {"model_gateway", "router"}:
            own.pop("model_gateway", None)
            own.pop("router", None)
        elif self.routing.setting:
            own.setdefault("model_gateway", self.routing.setting)
        return merged(own, callers)

    def check(self, required: Requirements, team: Mapping[str, Member] | None = None) -> None:
        """Raise ConfigurationError if this process lacks something that the run requires.

        With a `team`, its agents' code and tools are checked too. An empty team is yet to be planned, so
        then the tools that the architect may hand out are.
        """
        if team:
            for id, member in team.items():
                self.subclass_for(id, member)
                self.tools_for(config_from(member["config"]))
        elif team is not None:
            for name in required.get("tools", ()):
                if name not in self.tools:
                    raise missing_code_error(f"the tool {name!r}")
        missing = list(Counter(required.get("middleware", ())) - Counter(self._middleware_names))
        if missing:
            raise missing_code_error(f"the middleware {missing[0]}")
        self.routing.check(required)

    def _build(self, connector: Connector) -> Tool | Toolset | Callable[..., Any]:
        if not isinstance(connector, str):
            return connector
        with resolving(self._registry.tools, connector):
            return self._registry.tools.build(connector)
