"""What a run needs that its state cannot hold: this process's models, tools, subclasses and middleware."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, TypeAlias

import agentcore
from agentcore import Registry, Tool, Toolset

from ._agent import Agent
from ._config import AgentConfig, config_from
from ._errors import ConfigurationError, resolving
from ._hooks import Middleware
from ._routing import Routing
from ._state import Member, Opening

Connector: TypeAlias = str | Tool | Toolset | Callable[..., Any]


def member_of(agent: Agent) -> Member:
    kind = type(agent)
    has_code = kind.think is not Agent.think or kind.is_complete is not Agent.is_complete
    return {"config": asdict(agent.config), "subclass": kind.__name__ if has_code else None}


class Equipment:
    def __init__(
        self,
        routing: Routing,
        connectors: Iterable[Connector] | str | None,
        middleware: Sequence[Middleware | agentcore.Middleware],
        registry: Registry,
    ) -> None:
        self.routing, self._registry = routing, registry
        self.agents: dict[str, Agent] = {}
        self.resources = ExitStack()
        if not isinstance(middleware, (list, tuple)) or not all(
            isinstance(each, (Middleware, agentcore.Middleware)) for each in middleware
        ):
            raise ConfigurationError(
                "middleware is a list of instances of agentcore_swarm.Middleware or agentcore.Middleware."
            )
        self.around_supersteps = [each for each in middleware if isinstance(each, Middleware)]
        self.around_reasoning = [each for each in middleware if isinstance(each, agentcore.Middleware)]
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
                    + " Pass it in connectors=, or with --tool on the command line."
                )
        return self.tools.only(*config.tools)

    def subclass_for(self, id: str, member: Member) -> Agent | None:
        """The object whose code the member needs, if it needs any."""
        if (name := member["subclass"]) is None:
            return None
        if type(agent := self.agents.get(id)).__name__ != name:
            raise ConfigurationError(
                f"The run's agent {id!r} is a {name}, whose code is not stored. "
                "Continue the run with the Swarm that has it, or with --app on the command line."
            )
        return agent

    def check(self, run: Opening) -> None:
        """Before a run starts or goes on, so that a missing part costs nothing and changes nothing."""
        self.routing.check(run["models"])
        team: Mapping[str, Member] = run["team"]
        for id, member in team.items():
            self.subclass_for(id, member)
            self.tools_for(config_from(member["config"]))

    def _build(self, connector: Connector) -> Tool | Toolset | Callable[..., Any]:
        if not isinstance(connector, str):
            return connector
        with resolving(self._registry.tools, connector):
            return self._registry.tools.build(connector)
