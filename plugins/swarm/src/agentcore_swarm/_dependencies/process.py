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
from .requirements import Requirements, lacking, merged, name_of
from .routing import Routing

Connector: TypeAlias = str | Tool | Toolset | Callable[..., Any]
"""An item of `connectors=`: a spec, a tool, a toolset or a function."""


def member_of(agent: Agent) -> Member:
    kind = type(agent)
    has_code = kind.think is not Agent.think or kind.is_complete is not Agent.is_complete
    return {"config": asdict(agent.config), "subclass": kind.__name__ if has_code else None}


class Dependencies:
    def __init__(
        self,
        routing: Routing,
        agents: Mapping[str, Agent],
        connectors: Iterable[Connector] | str | None,
        middleware: Sequence[Middleware | agentcore.Middleware],
        registry: Registry,
    ) -> None:
        self.routing, self._registry = routing, registry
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
        self._middleware = [*map(name_of, middleware)]
        is_one = isinstance(connectors, (str, Toolset)) or callable(connectors)
        self._connectors: list[Any] = [connectors] if is_one else [*(connectors or ())]
        self._tools: Toolset | None = None
        self._lock = threading.Lock()

    @property
    def tools(self) -> Toolset:
        """Opened at their first use, and kept open for all of the turns."""
        with self._lock:
            if self._tools is None:
                self._tools = self.resources.enter_context(Toolset(map(self._build, self._connectors)))
            return self._tools

    def tools_for(self, config: AgentConfig) -> Toolset:
        if not config.tools:
            return Toolset()
        for name in config.tools:
            if name not in self.tools:
                offered = ", ".join(tool.name for tool in self.tools)
                raise ConfigurationError(
                    f"The agent {config.id!r} has the tool {name!r}, but "
                    + (f"the connectors offer only {offered}." if offered else "there are no connectors.")
                    + " Pass it in connectors= or with --tool, also to each worker or resumer."
                )
        return self.tools.only(*config.tools)

    def subclass_for(self, id: str, member: Member) -> Agent | None:
        """A fresh copy of the object whose code the member needs, if it needs any."""
        if (name := member["subclass"]) is None:
            return None
        if id not in self._agents or member_of(self._agents[id])["subclass"] != name:
            raise lacking(f"the {name} that is its agent {id!r}")
        return copy_with(self._agents[id], config_from(member["config"]))

    def provided(self, *, plans: bool) -> Requirements:
        """What this process was given. A team that exists names its own tools."""
        tools = [tool.name for tool in self.tools] if plans else []
        return merged(self.routing.given, {"middleware": self._middleware, "tools": tools})

    def for_new_run(self, callers: Requirements, *, plans: bool) -> Requirements:
        """The caller's, with this process's middleware and tools, and its models if the caller has none."""
        own = self.provided(plans=plans)
        if callers.keys() & {"model_gateway", "router"}:
            own.pop("model_gateway", None)
            own.pop("router", None)
        elif self.routing.setting:
            own.setdefault("model_gateway", self.routing.setting)
        return merged(own, callers)

    def check(self, given: Requirements, team: Mapping[str, Member] | None = None) -> None:
        """Raise for what this process lacks. With `team`, also for its code or the tools to plan it with."""
        for id, member in (team or {}).items():
            self.subclass_for(id, member)
            self.tools_for(config_from(member["config"]))
        for name in given.get("tools", ()) if team == {} else ():
            if name not in self.tools:
                raise lacking(f"the tool {name!r}")
        for name in Counter(given.get("middleware", ())) - Counter(self._middleware):
            raise lacking(f"the middleware {name}")
        self.routing.check(given)

    def _build(self, connector: Connector) -> Tool | Toolset | Callable[..., Any]:
        if not isinstance(connector, str):
            return connector
        with resolving(self._registry.tools, connector):
            return self._registry.tools.build(connector)
