"""Teams of agents that plan, work in supersteps, and pause for a person.

Each name is imported when first used, so listing the plugins does not import the runtime.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import agentcore

agentcore.require_contract(2)

from ._cli.command import swarm_command  # noqa: E402

if TYPE_CHECKING:
    from ._agent import Agent, IToolInvoker, Node
    from ._aliases import ConnectorRegistry, GraphRepository, IDurableRuntime, IModelGateway
    from ._clock import Clock, FakeClock
    from ._config import AgentConfig, AgentPersona
    from ._dependencies.process import Connector
    from ._dependencies.routing import BaseRouter
    from ._errors import ConfigurationError, MissingExtraError, ValidationError
    from ._events import Event, EventHandler
    from ._korch import Korch
    from ._middleware import Middleware
    from ._results import RunResult, RunStatus
    from ._settings import Settings
    from ._swarm import Swarm
    from ._updates import AgentState, Contribution, JSONValue, StateUpdate

__all__ = [
    "Agent",
    "AgentConfig",
    "AgentPersona",
    "AgentState",
    "BaseRouter",
    "Clock",
    "ConfigurationError",
    "Connector",
    "ConnectorRegistry",
    "Contribution",
    "Event",
    "EventHandler",
    "FakeClock",
    "GraphRepository",
    "IDurableRuntime",
    "IModelGateway",
    "IToolInvoker",
    "JSONValue",
    "Korch",
    "Middleware",
    "MissingExtraError",
    "Node",
    "RunResult",
    "RunStatus",
    "Settings",
    "StateUpdate",
    "Swarm",
    "ValidationError",
]

_EXPORTS = {
    "._agent": ("Agent", "IToolInvoker", "Node"),
    "._aliases": ("ConnectorRegistry", "GraphRepository", "IDurableRuntime", "IModelGateway"),
    "._clock": ("Clock", "FakeClock"),
    "._config": ("AgentConfig", "AgentPersona"),
    "._dependencies.process": ("Connector",),
    "._errors": ("ConfigurationError", "MissingExtraError", "ValidationError"),
    "._events": ("Event", "EventHandler"),
    "._korch": ("Korch",),
    "._middleware": ("Middleware",),
    "._results": ("RunResult", "RunStatus"),
    "._dependencies.routing": ("BaseRouter",),
    "._settings": ("Settings",),
    "._swarm": ("Swarm",),
    "._updates": ("AgentState", "Contribution", "JSONValue", "StateUpdate"),
}


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the command `agentcore swarm`."""
    registry.commands.add("swarm", swarm_command)


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
