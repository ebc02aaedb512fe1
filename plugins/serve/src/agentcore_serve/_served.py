"""The agents and graphs of an app, each with its name, its storage and its Runner."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

from agentcore import Approval, ChatAgent, SettingError, default_registry
from agentcore.chat_state import split_interrupts
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.commands import checkpointer_spec
from agentcore.graph import CompiledStateGraph
from agentcore.runs import Runner
from agentcore.store.base import BaseStore
from agentcore.types import Interrupt

from ._limits import Limits
from ._threads import LABEL_PREFIX, Thread

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]
Target: TypeAlias = ChatAgent[Any, Any] | Graph

GRAPH_LABEL = f"{LABEL_PREFIX}graph"
"""The key of a thread's metadata that names the graph which was last started on it."""
UNNAMED_GRAPH = "LangGraph"
_UNNAMED_AGENT = "agent"


@dataclass(frozen=True)
class Listing:
    """An agent or a graph to serve, with what a project's file says of it."""

    target: Target
    description: str | None = None
    graph_for: Callable[[Any], AbstractAsyncContextManager[Graph]] | None = None
    """Builds the graph for a run's config, as in `Runner`."""
    default_context: Callable[[Any], Any] | None = None
    """Makes a context of a run's config. With it, a client's context is a part of the config too."""


Targets: TypeAlias = Target | Sequence[Target] | Mapping[str, Target | Listing]


class Database:
    """Where an app keeps what has no storage of its own.

    Each part is opened when it is first needed, and lasts as long as the app, which may be started again.
    """

    def __init__(self, db: str | None) -> None:
        self.spec = "memory:" if db is None else checkpointer_spec(db, may_create=True)
        self.variants = ExitStack()
        """The agents that were made to use it. They hold their toolsets open."""

    @cached_property
    def saver(self) -> BaseCheckpointSaver:
        saver: BaseCheckpointSaver = default_registry.checkpointers.build(self.spec)
        weakref.finalize(self, saver.close)
        return saver

    @cached_property
    def store(self) -> BaseStore:
        store: BaseStore = default_registry.stores.build(self.spec)
        if close := getattr(store, "close", None):
            weakref.finalize(self, close)
        return store


class Served:
    """An agent or a graph that an app serves."""

    def __init__(
        self,
        name: str,
        listing: Listing,
        *,
        database: Database,
        find_store: Callable[[], BaseStore],
        context_for: Callable[[str], Any] | None,
        limits: Limits,
        drain_seconds: float,
    ) -> None:
        target = listing.target
        self.name = name
        self.description = listing.description
        self.has_context_in_config = listing.default_context is not None
        self._find_store = find_store
        self.is_in_memory = not has_checkpointer(target) and database.spec == "memory:"
        """Whether its threads are in memory that only this app reaches."""
        make_runner = partial(
            Runner,
            max_runs_per_user=limits.runs,
            max_schedules_per_user=limits.schedules,
            drain_seconds=drain_seconds,
        )
        self.agent: ChatAgent[Any, Any] | None = None
        self.graph: Graph
        """The graph, or the agent's, with its checkpointer."""
        if isinstance(target, ChatAgent):
            self.agent = _stored_agent(target, name, database, find_store)
            self.graph = self.agent.graph
            self.context_for = self.agent.context_for
            self._make_runner = partial(make_runner, self.agent)
        else:
            saver = target.checkpointer if has_checkpointer(target) else database.saver
            store = find_store() if target.store is None else target.store
            self.graph = target.copy({"checkpointer": saver, "store": store})
            self.context_for = context_for
            self._make_runner = partial(
                make_runner,
                self.graph,
                name=name,
                context_for=context_for,
                default_context=listing.default_context,
                graph_for=listing.graph_for,
            )
        self.runner = self._make_runner()
        self.saver = self.runner.checkpointer

    @property
    def store(self) -> BaseStore:
        """The graph's own store, or else the app's."""
        return self._find_store() if self.graph.store is None else self.graph.store

    def renew_runner(self) -> None:
        """Replace a Runner that has been closed, for an app that is started again."""
        self.runner = self._make_runner()

    def owns(self, info: ThreadInfo) -> bool:
        """Whether a stored thread is this agent's or graph's."""
        if self.agent and (info.agent or GRAPH_LABEL not in info.metadata):
            return self.agent.owns(info)
        return info.metadata.get(GRAPH_LABEL) == self.name

    async def info(self, thread: Thread) -> ThreadInfo | None:
        """Read a thread's entry in the index, whoever's it is."""
        return await self.saver.aget_thread(thread.id)

    async def approvals(self, thread: Thread) -> tuple[Approval, ...]:
        """Read the thread's calls that wait for approval, each with its id."""
        if self.agent:
            return await self.agent.apending(thread.id)
        approvals, _ = split_interrupts(await self.interrupts(thread), thread.id)
        return approvals

    async def interrupts(self, thread: Thread) -> tuple[Interrupt, ...]:
        """Read the questions that the thread is paused for, approvals and unknown effects among them."""
        return (await self.graph.aget_state(thread.config)).interrupts


def by_name(given: Targets) -> dict[str, Listing]:
    """Name what `create_app` was given. Raises SettingError for what cannot be served."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        targets: Sequence[Any] = given if isinstance(given, (list, tuple)) else [given]
        pairs = [(_own_name(target), target) for target in targets]
    named: dict[str, Listing] = {}
    for name, entry in pairs:
        listing = entry if isinstance(entry, Listing) else Listing(entry)
        if not isinstance(listing.target, (ChatAgent, CompiledStateGraph)):
            kind = type(listing.target).__name__
            raise SettingError(f"Only a ChatAgent or a compiled graph can be served, and this is a {kind}.")
        if not (isinstance(name, str) and name):
            raise SettingError(f"The name of an agent or a graph is a text that is not empty, not {name!r}.")
        if name in named:
            raise SettingError(f"Two agents or graphs are called {name!r}. Give each a name of its own.")
        named[name] = listing
    if not named:
        raise SettingError("There is nothing to serve. Give at least one agent or graph.")
    return named


def check_runs_are_apart(served: Sequence[Served]) -> None:
    """Raise SettingError if two Runners would take each other's runs."""
    seen = set()
    for each in served:
        place = (each.runner.name, each.saver.location)
        if place in seen:
            raise SettingError(
                f"Two agents on one checkpointer are called {each.runner.name!r}, so each would take the "
                "other's threads. Give each a name= of its own."
            )
        seen.add(place)


def has_checkpointer(target: Target) -> bool:
    graph = target.graph if isinstance(target, ChatAgent) else target
    return isinstance(graph.checkpointer, BaseCheckpointSaver)


def _own_name(target: object) -> str:
    name = getattr(target, "name", "")
    return "graph" if name == UNNAMED_GRAPH else name


def _stored_agent(
    agent: ChatAgent[Any, Any], name: str, database: Database, find_store: Callable[[], BaseStore]
) -> ChatAgent[Any, Any]:
    """Return the agent, or a variant with the app's storage: its own memory cannot be listed or swept."""
    if has_checkpointer(agent):
        return agent
    own_name = name if agent.name == _UNNAMED_AGENT else agent.name
    store = find_store() if agent.store is None else agent.store
    variant = agent.variant(checkpointer=database.saver, store=store, name=own_name)
    return database.variants.enter_context(variant)
