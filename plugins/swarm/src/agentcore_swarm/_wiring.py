"""Resolves the collaborators of a `Korch` or a `Swarm` into its graph."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypedDict

import agentcore
from agentcore import Registry, default_registry
from agentcore.checkpoint.base import BaseCheckpointSaver

from ._equipment import Connector, Equipment
from ._errors import ConfigurationError, resolving
from ._events import Handlers
from ._graph import Graph, build
from ._middleware import Middleware
from ._routing import Gateway, Router, Routing
from ._settings import Settings
from ._state import Opening

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore.workers import GraphRuntime


class Collaborators(TypedDict, total=False):
    settings: Settings | None
    model_gateway: Gateway | None
    runtime: str | GraphRuntime | None
    router: Router | None
    repository: str | BaseCheckpointSaver | None
    middleware: Sequence[Middleware | agentcore.Middleware]
    connectors: Iterable[Connector] | str | None
    registry: Registry
    name: str | None


class Wiring:
    def __init__(
        self,
        *,
        settings: Settings | None = None,
        model_gateway: Gateway | None = None,
        runtime: str | GraphRuntime | None = None,
        router: Router | None = None,
        repository: str | BaseCheckpointSaver | None = None,
        middleware: Sequence[Middleware | agentcore.Middleware] = (),
        connectors: Iterable[Connector] | str | None = None,
        registry: Registry = default_registry,
        name: str | None = None,
    ) -> None:
        if not isinstance(settings, Settings | None):
            raise ConfigurationError(f"settings is a Settings, not {type(settings).__name__}.")
        if not isinstance(repository, str | BaseCheckpointSaver | None):
            raise ConfigurationError(
                f"repository is a checkpointer or its spec, not {type(repository).__name__}."
            )
        self._settings = settings = settings or Settings.from_env()
        routing = Routing(model_gateway, settings.model, router, registry)
        self._equipment = Equipment(routing, connectors, middleware, registry)
        self._runtime, self._repository = runtime or settings.runtime, repository or settings.repository
        self._registry, self._name = registry, name
        self._handlers = Handlers()
        self._graph: Graph | None = None
        self._lock = threading.RLock()

    def _describe(self) -> tuple[str, Opening]:
        """The graph's name unless one was given, and what this object puts in each of its runs."""
        raise NotImplementedError

    @property
    def graph(self) -> Graph:
        """The ordinary compiled graph that runs it. Its nodes are async, and a run's id is its thread's."""
        with self._lock:
            if self._graph is None:
                builder = build(self._equipment, self._saver, self._opening())
                name = self._name or self._describe()[0]
                self._graph = self._on_runtime(builder.compile(self._saver, name=name))
            return self._graph

    def close(self) -> None:
        """Close the connectors, and a repository that was given as a spec. Leaving `with` does so too."""
        self._equipment.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _saver(self) -> BaseCheckpointSaver:
        with self._lock:
            if isinstance(spec := self._repository, str):
                with resolving(self._registry.checkpointers, spec):
                    built = self._registry.checkpointers.build(spec)
                self._repository = self._equipment.resources.enter_context(built)
            assert not isinstance(self._repository, str)
            return self._repository

    def _on_runtime(self, graph: Graph) -> Graph:
        if isinstance(runtime := self._runtime, str):
            prefix, _, argument = runtime.partition(":")
            if prefix.lower() == "local":
                return graph
            with resolving(self._registry.runtimes, prefix.lower()):
                runtime = self._registry.runtimes.build(f"{prefix.lower()}:{argument}")
        try:
            return graph.with_runtime(runtime)
        except ValueError as error:
            raise ConfigurationError(f"{error} Pass repository=, or set KORCH_REPOSITORY.") from None

    def _opening(self) -> Opening:
        return {
            "team": {},
            "edges": [],
            "max_supersteps": 10,
            "hitl_threshold": self._settings.hitl_threshold,
            "pause_timeout_seconds": self._settings.pause_timeout_seconds,
            **self._describe()[1],
        }
