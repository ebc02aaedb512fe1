"""`Korch`, the entry point for teams that a model plans."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import agentcore
from agentcore import Registry, default_registry, run_blocking
from agentcore.checkpoint.base import BaseCheckpointSaver

from ._dependencies.process import Connector
from ._dependencies.routing import Gateway, Router
from ._events import EventHandler
from ._graph.nodes import Graph
from ._middleware import Middleware
from ._results import RunResult
from ._runs.runner import Runner
from ._settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore.workers import GraphRuntime


class Korch:
    """Plans a team of agents for each objective, and runs it.

    With no settings it is offline, on the mock model, and keeps its runs in memory. It can also read and
    steer any other run in its repository, a `Swarm`'s too.

    Example:
        with Korch(model_gateway="openai:MODEL", repository="sqlite:runs.db") as korch:
            print(korch.run("Compare three ways to cache a web page").final_answer)
    """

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
        """Choose what the runs use. What is left out comes from `settings`, or else from the environment.

        A router is a mapping from roles to models, or a `BaseRouter` or function that takes an `AgentConfig`
        and may return None. Planning uses the roles "classifier" and "architect". A list of models is a list
        of fallbacks.

        If `model_gateway` is a `Model`, agents' own models are ignored, so a test's mock gets all calls. If
        it is a function, it gets each name or spec, or None for the default, and returns a `Model`.

        Args:
            settings: The defaults for the model, the runtime, the repository and pauses.
            model_gateway: The model of each agent that the router has none for.
            runtime: "local", "temporal", or another runtime or its spec.
            router: Chooses a model for each agent.
            repository: The checkpointer that keeps the runs, or its spec.
            middleware: Runs around each superstep, or around an agent's reasoning.
            connectors: The tools that agents may be given.
            registry: Resolves the specs.
            name: The graph's name, by which workers find it.

        Raises:
            ConfigurationError: An argument is of the wrong kind.
        """
        self._runner = Runner(
            team=None,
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

    def run(self, objective: str, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """Classify the objective, plan a team, and run that until it ends, fails or pauses.

        Args:
            objective: What the team should achieve, in at least 10 characters.
            max_supersteps: The most supersteps that the run may take, from 1 to 100.
            run_id: An id that no other run in the repository has. By default, a new one.

        Returns:
            Where the run stands. The failure of an agent or a model is reported here, and is not raised.

        Raises:
            ValidationError: An argument is not valid, or the id is taken.
            ConfigurationError: A setting is unusable.
        """
        return run_blocking(self.arun(objective, max_supersteps=max_supersteps, run_id=run_id))

    async def arun(self, objective: str, *, max_supersteps: int = 10, run_id: str | None = None) -> RunResult:
        """Do what `run` does, under asyncio."""
        return await self._runner.start({"objective": objective, "max_supersteps": max_supersteps}, run_id)

    @property
    def graph(self) -> Graph:
        """The compiled graph behind the runs. Its nodes are async, and a run's id is its thread's.

        A pause at a barrier takes the answer "resume", "cancel", or a dict with `updates` and `trust_delta`,
        from the console or from Temporal too. After any other answer it asks again, with the fault in
        `refused`.
        """
        return self._runner.graph

    def on(self, event: str, handler: EventHandler) -> Self:
        """Call a handler with each event of this name, in the runs that this object starts or resumes.

        An event's `data` has these keys:

        - started: `objective`.
        - planned: `kind`, `difficulty`, `agents` (the role of each id) and `edges`.
        - agent_started: `agent_id` and `superstep`. It comes again when a turn is resumed.
        - agent_finished: `agent_id`, `superstep` and `content`.
        - superstep: `superstep`, `agents` and `trust_score`.
        - paused, finished: `status` and `reason`.

        Args:
            event: "started", "resumed", "planned", "agent_started", "agent_finished", "superstep",
                "paused" or "finished".
            handler: A function of an `Event`, sync or async. Its exceptions are logged, and stop nothing.

        Raises:
            ValidationError: There is no such event, or the handler is no function.
        """
        self._runner.handlers.add(event, handler)
        return self

    def result(self, run_id: str) -> RunResult:
        """Return where a run stands now. If its pause has expired, this records that it has timed out.

        Raises:
            ValidationError: The repository has no such run.
        """
        return self._runner.result(run_id)

    def pause(self, run_id: str) -> RunResult:
        """Ask a running run to pause at its next barrier, and return at once. Any other stays as it is.

        Raises:
            ValidationError: The repository has no such run.
        """
        return self._runner.pause(run_id)

    def cancel(self, run_id: str) -> RunResult:
        """End a run: a running one at its next barrier, and any other now. An ended run stays as it is.

        Raises:
            ValidationError: The repository has no such run.
        """
        return self._runner.cancel(run_id)

    def resume(self, run_id: str, answer: Any = None) -> RunResult:
        """Go on with a paused, failed or stopped run, until it ends or pauses again.

        Without an answer, it lifts whichever pause is open, but never answers a question from inside an
        agent. To lift only the pause that a person saw, pass `{interrupt.id: "resume"}`. An answer that comes
        after the pause has timed out ends the run, and runs no call.

        This object's `model_gateway` or `router` replaces the run's for the call, and its middleware is
        added.

        Args:
            run_id: The run's id.
            answer: The answer to an agent's question: `approval.approved()`, or `{interrupt.id: value}`.

        Raises:
            ResumeError: The run has ended, or the answer does not fit what it waits for.
            ThreadBusyError: The run is still running.
            ConfigurationError: This process lacks code that the run needs.
        """
        return run_blocking(self.aresume(run_id, answer))

    async def aresume(self, run_id: str, answer: Any = None) -> RunResult:
        """Do what `resume` does, under asyncio."""
        return await self._runner.resume(run_id, answer)

    def edit_resume(
        self, run_id: str, *, updates: Mapping[str, Any] | None = None, trust_delta: float = 0.0
    ) -> RunResult:
        """Change the shared state of a run that paused at a barrier, and resume it.

        Args:
            run_id: The run's id.
            updates: JSON data to merge into the context.
            trust_delta: What to add to the trust score.

        Raises:
            ResumeError: The run is not paused at a barrier. The errors of `resume` apply too.
            ValidationError: The edit is not valid.
        """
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
