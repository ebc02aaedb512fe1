"""Hooks around each superstep."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from ._updates import AgentState, StateUpdate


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


async def called(function: Callable[[Any], Any], argument: object) -> Any:
    """The result of a function that may be sync or async."""
    result = function(argument)
    return await result if inspect.isawaitable(result) else result
