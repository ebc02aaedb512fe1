"""Hooks around each superstep."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from ._updates import AgentState, StateUpdate


class Middleware:
    """Hooks that run before and after each superstep. Override either, with `def` or `async def`.

    They run inside the graph's nodes, perhaps on a worker, and again if their step is retried.

    Example:
        class Judge(Middleware):
            def after_superstep(self, state):
                if "sorry" in state.contributions[-1].content:
                    return StateUpdate(trust_delta=-0.2)
    """

    def __init_subclass__(cls) -> None:
        """Refuse a misspelt hook, since a guard under that name would guard nothing."""
        for name in vars(cls):
            if name.startswith(("before_", "after_", "around_")) and not hasattr(Middleware, name):
                raise TypeError(
                    f"{cls.__name__}.{name} is no hook. The hooks are before_superstep and after_superstep."
                )

    def before_superstep(self, state: AgentState) -> Awaitable[None] | None:
        """Inspect the state that the agents will get. An exception fails the run before they start."""

    def after_superstep(self, state: AgentState) -> Awaitable[StateUpdate | None] | StateUpdate | None:
        """Inspect the state at the barrier. Return None, or an update of the context and the trust."""


async def call_and_await(function: Callable[[Any], Any], argument: object) -> Any:
    """Call a function that may be sync or async, and return its result."""
    result = function(argument)
    return await result if inspect.isawaitable(result) else result
