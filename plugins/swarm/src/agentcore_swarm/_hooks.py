"""The two ways to follow a run: middleware inside its nodes, and events for its caller."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from agentcore.runtime import Runtime

from ._updates import AgentState, StateUpdate

EVENTS: Final = ("started", "planned", "agent_started", "agent_finished", "superstep", "paused", "finished")
EVENT_KEY: Final = "swarm_event"
"""Marks an event in the graph's `custom` stream, which an agent may write to as well."""


class Middleware:
    """Override either hook, with `def` or `async def`. They run in the graph's nodes, perhaps on a worker."""

    def __init_subclass__(cls) -> None:
        """A guard under a misspelt name would guard nothing."""
        for name in vars(cls):
            if name.startswith(("before_", "after_", "around_")) and not hasattr(Middleware, name):
                raise TypeError(
                    f"{cls.__name__}.{name} is no hook. The hooks are before_superstep and after_superstep."
                )

    def before_superstep(self, state: AgentState) -> Awaitable[None] | None:
        """Sees what the agents are about to see. An exception fails the run before they start."""

    def after_superstep(self, state: AgentState) -> Awaitable[StateUpdate | None] | StateUpdate | None:
        """Sees the state at the barrier. It may return `updates` and a `trust_delta` of its own."""


@dataclass(frozen=True, slots=True)
class Event:
    """What a handler of `on` gets."""

    name: str
    run_id: str
    data: Mapping[str, Any]


def announce(runtime: Runtime[Any], name: str, **data: Any) -> None:
    runtime.stream_writer({EVENT_KEY: name, **data})


async def called(function: Callable[[Any], Any], argument: object) -> Any:
    """The result of a function that may be sync or async."""
    result = function(argument)
    return await result if inspect.isawaitable(result) else result
