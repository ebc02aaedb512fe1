"""Teams of agents that plan, work in supersteps, and pause for a person.

Each name is imported when first used, so listing the plugins does not import the runtime.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import agentcore

agentcore.require_contract(1)

from ._command import swarm_command  # noqa: E402

if TYPE_CHECKING:
    from ._agent import Agent, Node
    from ._clock import FakeClock
    from ._config import AgentConfig, AgentPersona
    from ._errors import ConfigurationError, MissingExtraError, ValidationError
    from ._hooks import Event, Middleware
    from ._results import RunResult, RunStatus
    from ._services import Korch, Swarm
    from ._settings import Settings
    from ._updates import AgentState, Contribution, StateUpdate

__all__ = [
    "Agent",
    "AgentConfig",
    "AgentPersona",
    "AgentState",
    "ConfigurationError",
    "Contribution",
    "Event",
    "FakeClock",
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
    "._agent": ("Agent", "Node"),
    "._clock": ("FakeClock",),
    "._config": ("AgentConfig", "AgentPersona"),
    "._errors": ("ConfigurationError", "MissingExtraError", "ValidationError"),
    "._hooks": ("Event", "Middleware"),
    "._results": ("RunResult", "RunStatus"),
    "._services": ("Korch", "Swarm"),
    "._settings": ("Settings",),
    "._updates": ("AgentState", "Contribution", "StateUpdate"),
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
