"""Where a swarm's runs are stored, and where they run."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING

from agentcore import Registry
from agentcore.checkpoint.base import BaseCheckpointSaver

from .._errors import ConfigurationError, resolving
from .._graph.nodes import Graph

if TYPE_CHECKING:
    from agentcore.workers import GraphRuntime


class Backend:
    """A repository and a runtime. Either may be a spec, which is resolved only when it is needed.

    A repository that is opened here is closed with `resources`.
    """

    def __init__(
        self,
        repository: str | BaseCheckpointSaver,
        runtime: str | GraphRuntime,
        registry: Registry,
        resources: ExitStack,
    ) -> None:
        self._repository = repository
        self._runtime = runtime
        self._registry = registry
        self._resources = resources
        self._lock = threading.Lock()

    @property
    def saver(self) -> BaseCheckpointSaver:
        """The repository, which is opened at its first use."""
        with self._lock:
            if isinstance(self._repository, str):
                spec = self._repository
                with resolving(self._registry.checkpointers, spec):
                    built = self._registry.checkpointers.build(spec)
                self._repository = self._resources.enter_context(built)
            assert not isinstance(self._repository, str)
            return self._repository

    def on_runtime(self, graph: Graph) -> Graph:
        """Return the graph bound to the runtime, or as it is for "local"."""
        runtime = self._runtime
        if isinstance(runtime, str):
            prefix, _, argument = runtime.partition(":")
            prefix = prefix.lower()
            if prefix == "local":
                return graph
            with resolving(self._registry.runtimes, prefix):
                runtime = self._registry.runtimes.build(f"{prefix}:{argument}")
        try:
            return graph.with_runtime(runtime)
        except ValueError as error:
            raise ConfigurationError(f"{error} Pass repository=, or set KORCH_REPOSITORY.") from None
