"""Loads a project's graphs, and builds those that come from a factory."""

from __future__ import annotations

import asyncio
import inspect
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
)
from functools import partial
from typing import Any

from agentcore import ChatAgent, SettingError
from agentcore.graph import CompiledStateGraph, StateGraph

from .._loading import as_target
from .._served import Graph, Listing, Target
from .._startup_loop import RunToEnd
from .context import context_from_config
from .file import GraphEntry, Project
from .process import load_from

_TARGETS = (ChatAgent, CompiledStateGraph, StateGraph)


def load_graphs(project: Project, run: RunToEnd) -> dict[str, Listing]:
    """Import each of the file's graphs, by its name there."""
    listings = {name: _listing(project, entry, run) for name, entry in project.settings.graphs.items()}
    for name, listing in listings.items():
        if project.settings.store.is_set and listing.target.store is not None:
            raise SettingError(
                f'{name} has a store of its own, to which "store" in {project.file} would not apply. '
                "Remove one of the two."
            )
    return listings


def _listing(project: Project, entry: GraphEntry, run: RunToEnd) -> Listing:
    found = load_from(project, entry.path)
    is_factory = callable(found) and not isinstance(found, _TARGETS)
    factory = _GraphFactory(found, entry.path) if is_factory else None
    target: Target = run(factory.sample()) if factory else as_target(found, entry.path)
    if isinstance(target, ChatAgent):
        if factory and factory.takes_config:
            raise SettingError(f"{entry.path} makes a ChatAgent, which is made once. Take no config there.")
        return Listing(target, entry.description)
    if factory:  # What it opens may be closed with its run, so its graphs use the server's storage.
        target = target.copy({"checkpointer": None, "store": None})
    return Listing(
        target,
        entry.description,
        graph_for=factory.graph_for if factory else None,
        default_context=partial(context_from_config, target.context_schema),
    )


class _GraphFactory:
    """A function, sync or async, that returns a graph or a context manager of one. It may take a config."""

    def __init__(self, function: Callable[..., Any], reference: str) -> None:
        self._function = function
        self._reference = reference
        self._config_parameter = _config_parameter(function, reference)
        self.takes_config = self._config_parameter is not None

    async def sample(self) -> Target:
        """What it makes of an empty config, which gives the server the graph's shape and schemas."""
        try:
            async with self._built({"configurable": {}, "metadata": {}}) as target:
                return target
        except SettingError:
            raise
        except Exception as error:
            advice = " It is called at the start with an empty config, so give its entries defaults."
            raise SettingError(
                f"{self._reference} raised {type(error).__name__}: {error}.{advice * self.takes_config}"
            ) from error

    @asynccontextmanager
    async def graph_for(self, config: Any) -> AsyncIterator[Graph]:
        """The graph for one run."""
        async with self._built(config) as target:
            if isinstance(target, ChatAgent):
                raise SettingError(f"{self._reference} made a graph at the start, and a ChatAgent now.")
            yield target

    @asynccontextmanager
    async def _built(self, config: Any) -> AsyncIterator[Target]:
        """Call the function. Blocking code gets an OS thread, since the server's loop has other runs."""
        async with AsyncExitStack() as stack:
            made = await asyncio.to_thread(self._call, config)
            if inspect.isawaitable(made):
                made = await made
            if isinstance(made, _TARGETS):
                yield as_target(made, self._reference)
                return
            if isinstance(made, AbstractAsyncContextManager):
                made = await stack.enter_async_context(made)
            elif isinstance(made, AbstractContextManager):
                made = await stack.enter_async_context(_in_os_thread(made))
            if isinstance(made, ChatAgent):
                raise SettingError(f"{self._reference} yields a ChatAgent, which is made once. Return it.")
            yield as_target(made, f"What {self._reference} returns")

    def _call(self, config: Any) -> Any:
        parameter = self._config_parameter
        if parameter is None:
            return self._function()
        if parameter.kind is parameter.POSITIONAL_ONLY:
            return self._function(config)
        return self._function(**{parameter.name: config})


@asynccontextmanager
async def _in_os_thread(manager: AbstractContextManager[Any]) -> AsyncIterator[Any]:
    """Enter and leave a blocking context manager off the event loop."""
    stack = ExitStack()
    entered = await asyncio.to_thread(stack.enter_context, manager)
    try:
        yield entered
    finally:
        await asyncio.to_thread(stack.__exit__, *sys.exc_info())


def _config_parameter(function: Callable[..., Any], reference: str) -> inspect.Parameter | None:
    """The parameter that is named or annotated as a config, or else the only one that is required."""
    given = inspect.signature(function).parameters.values()
    parameters = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if any("ServerRuntime" in str(each.annotation) or each.name == "runtime" for each in parameters):
        raise SettingError(
            f"{reference} takes a ServerRuntime, which this server does not have. Take the run's config, "
            "and read the store and the context in a node, from its runtime."
        )
    required = [each for each in parameters if each.default is each.empty]
    named = [each for each in parameters if each.name == "config" or "RunnableConfig" in str(each.annotation)]
    parameter = next(iter(named + required), None)
    if others := [each.name for each in required if each is not parameter]:
        raise SettingError(f"{reference} is called with a run's config alone. Give {others[0]} a default.")
    return parameter
