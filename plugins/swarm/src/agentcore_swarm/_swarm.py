"""`Swarm`, the entry point for a team that you declare."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import agentcore
from agentcore import Registry, default_registry, run_blocking
from agentcore.checkpoint.base import BaseCheckpointSaver

from ._agent import Agent
from ._dependencies.process import Connector
from ._dependencies.routing import Gateway, Router
from ._events import EventHandler
from ._graph.nodes import Graph
from ._middleware import Middleware
from ._results import RunResult
from ._runs.runner import Runner
from ._settings import Settings
from ._team import Team

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore.workers import GraphRuntime


class Swarm:
    """A team of agents that you declare, and that works on one objective in supersteps.

    Example:
        swarm = (
            Swarm("Review this PR for security")
            .add(Agent("security", role="security-reviewer"))
            .add(Agent("lead", role="review-lead"))
            .edges([("security", "lead")])
        )
        print(swarm.run().final_answer)
    """

    def __init__(
        self,
        objective: str,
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
        """Begin an empty team. The keywords are those of `Korch`.

        Args:
            objective: What the team should achieve, in at least 10 characters.

        Raises:
            ConfigurationError: A keyword is of the wrong kind.
        """
        self._team = Team(objective)
        self._runner = Runner(
            team=self._team,
            settings=settings,
            model_gateway=model_gateway,
            runtime=runtime,
            router=router,
            repository=repository,
            middleware=middleware,
            connectors=connectors,
            registry=registry,
            name=name,
        )

    @property
    def size(self) -> int:
        """The number of agents."""
        return len(self._team.agents)

    def add(self, agent: Agent) -> Self:
        """Add an agent, and return the swarm.

        Raises:
            ValidationError: It is no `Agent`, or another agent has its id.
        """
        self._team.add_agent(agent)
        self._runner.discard_graph()
        return self

    def edges(self, edges: Iterable[tuple[str, str]]) -> Self:
        """Add edges, and return the swarm. An agent reads, and is woken by, the agents that lead to it.

        In a cycle that nothing leads into, the agent that was added first starts. The agents of a superstep
        all read the same state, and their updates take effect in the order that they were added.

        Args:
            edges: Pairs `(from_id, to_id)`.

        Raises:
            ValidationError: An edge is not a pair of ids.
        """
        self._team.add_edges(edges)
        self._runner.discard_graph()
        return self

    def run(self, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """Run the team until it ends, fails or pauses.

        Args:
            max_supersteps: The most supersteps that the run may take, from 1 to 100.
            run_id: An id that no other run in the repository has. By default, a new one.

        Returns:
            Where the run stands. The failure of an agent or a model is reported here, and is not raised.

        Raises:
            ValidationError: The objective, the team or an argument is not valid, or the id is taken.
            ConfigurationError: A setting is unusable, or the connectors lack an agent's tool.
        """
        return run_blocking(self.arun(max_supersteps=max_supersteps, run_id=run_id))

    async def arun(self, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """Do what `run` does, under asyncio."""
        return await self._runner.start({"max_supersteps": max_supersteps}, run_id)

    @property
    def graph(self) -> Graph:
        """The compiled graph behind the runs. Its nodes are async, and a run's id is its thread's."""
        return self._runner.graph

    def on(self, event: str, handler: EventHandler) -> Self:
        """Call a handler with each event of this name. See `Korch.on`."""
        self._runner.handlers.add(event, handler)
        return self

    def result(self, run_id: str) -> RunResult:
        """Return where a run stands now. See `Korch.result`."""
        return self._runner.result(run_id)

    def pause(self, run_id: str) -> RunResult:
        """Ask a running run to pause at its next barrier. See `Korch.pause`."""
        return self._runner.pause(run_id)

    def cancel(self, run_id: str) -> RunResult:
        """End a run: a running one at its next barrier, and any other now. See `Korch.cancel`."""
        return self._runner.cancel(run_id)

    def resume(self, run_id: str, answer: Any = None) -> RunResult:
        """Go on with a paused, failed or stopped run. See `Korch.resume`."""
        return run_blocking(self.aresume(run_id, answer))

    async def aresume(self, run_id: str, answer: Any = None) -> RunResult:
        """Do what `resume` does, under asyncio."""
        return await self._runner.resume(run_id, answer)

    def edit_resume(
        self, run_id: str, *, updates: Mapping[str, Any] | None = None, trust_delta: float = 0.0
    ) -> RunResult:
        """Change the shared state of a paused run, and resume it. See `Korch.edit_resume`."""
        return run_blocking(self.aedit_resume(run_id, updates=updates, trust_delta=trust_delta))

    async def aedit_resume(
        self, run_id: str, *, updates: Mapping[str, Any] | None = None, trust_delta: float = 0.0
    ) -> RunResult:
        """Do what `edit_resume` does, under asyncio."""
        return await self._runner.edit_resume(run_id, updates, trust_delta)

    def close(self) -> None:
        """Close the connectors, and a repository that was given as a spec. Leaving `with` does so too."""
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
