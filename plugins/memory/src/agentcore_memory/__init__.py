"""What an agent keeps in mind: notes on each user, a plan, and results too large to show whole."""

from collections.abc import Callable

import agentcore

agentcore.require_contract(2)

from ._command import memory_command  # noqa: E402
from ._memory_tools import memory_tools  # noqa: E402
from ._notes import Note, Notes  # noqa: E402
from ._plan import plan_tools  # noqa: E402
from ._results import result_tools  # noqa: E402

__all__ = ["Note", "Notes", "memory_tools", "plan_tools", "result_tools"]


@agentcore.hookimpl
def register(registry: agentcore.Registry) -> None:
    """Offer the tool specs `memory:`, `plan:` and `results:`, and the command `agentcore memory`."""
    registry.tools.add("memory", _factory("memory", memory_tools))
    registry.tools.add("plan", _factory("plan", plan_tools))
    registry.tools.add("results", _factory("results", result_tools))
    registry.commands.add("memory", memory_command)


def _factory(prefix: str, make: Callable[..., agentcore.Toolset]) -> Callable[..., agentcore.Toolset]:
    """The factory for a spec that has nothing after its colon."""

    def build(target: str, **settings: object) -> agentcore.Toolset:
        if target:
            raise agentcore.SettingError(
                f"Write '{prefix}:' with nothing after the colon. It uses the agent's own database."
            )
        return make(**settings)

    return build
