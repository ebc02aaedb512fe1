"""Starts, follows and steers runs, for `Korch` and `Swarm` alike."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, TypedDict

import agentcore
from agentcore import Decision, Registry, SettingError, default_registry, run_blocking
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.errors import JobCancelledError, JournalError, ResumeError, ThreadBusyError, WorkerError
from agentcore.graph import Command

from ._backend import Backend
from ._checks import check_text
from ._claims import driving, is_driven, new_id
from ._equipment import Connector, Equipment
from ._errors import ConfigurationError, ValidationError
from ._events import Event, EventHandler, Handlers
from ._given import GIVEN_KEY, Given, merged
from ._graph import AGENT, REVIEW, Graph, build, check_opening
from ._middleware import Middleware
from ._requests import CANCEL, PAUSE, Requests
from ._results import FINAL, RunResult, RunStatus, result_of
from ._review import RESUME, fault_in, is_review, writes_of_edit
from ._routing import Gateway, Router, Routing
from ._settings import Settings
from ._state import FORMAT, Opening, SwarmState
from ._updates import StateUpdate

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore.workers import GraphRuntime


_NAME_KEY = "swarm"
"""In a thread's metadata: the name of the graph that began it."""
_NOT_THE_RUNS_FAULT = (JournalError, ResumeError, SettingError, ThreadBusyError)


class Collaborators(TypedDict, total=False):
    """The keywords of `Korch`, which `Swarm` takes too."""

    settings: Settings | None
    model_gateway: Gateway | None
    runtime: str | GraphRuntime | None
    router: Router | None
    repository: str | BaseCheckpointSaver | None
    middleware: Sequence[Middleware | agentcore.Middleware]
    connectors: Iterable[Connector] | str | None
    registry: Registry
    name: str | None


class Runs:
    """What `Korch` and `Swarm` share: everything about a run but where its team comes from."""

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
        """Choose the collaborators. What is left out comes from `settings`, or else from the environment.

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
            ConfigurationError: A collaborator is of the wrong kind.
        """
        if not isinstance(settings, Settings | None):
            raise ConfigurationError(f"settings is a Settings, not {type(settings).__name__}.")
        if not isinstance(repository, str | BaseCheckpointSaver | None):
            raise ConfigurationError(
                f"repository is a checkpointer or its spec, not {type(repository).__name__}."
            )
        self._settings = settings = settings or Settings.from_env()
        routing = Routing(model_gateway, settings.model, router, registry)
        self._equipment = Equipment(routing, connectors, middleware, registry)
        self._backend = Backend(
            repository or settings.repository,
            runtime or settings.runtime,
            registry,
            self._equipment.resources,
        )
        self._name = name
        self._handlers = Handlers()
        self._graph: Graph | None = None
        self._lock = threading.RLock()

    @property
    def graph(self) -> Graph:
        """The ordinary compiled graph that runs it. Its nodes are async, and a run's id is its thread's."""
        with self._lock:
            if self._graph is None:
                builder = build(self._equipment, self._backend.saver, self._opening())
                name = self._name or self._describe()[0]
                self._graph = self._backend.on_runtime(builder.compile(self._backend.saver, name=name))
            return self._graph

    def close(self) -> None:
        """Close the connectors, and a repository that was given as a spec. Leaving `with` does so too."""
        self._equipment.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def on(self, event: str, handler: EventHandler) -> Self:
        """Call `handler`, sync or async, with each such `Event` of the runs that this object drives."""
        self._handlers.add(event, handler)
        return self

    def result(self, run_id: str) -> RunResult:
        """Where a run stands now. If its pause has expired, this records that it has timed out."""
        return self._settled(self._read(run_id))

    def _settled(self, result: RunResult) -> RunResult:
        """The result, after ending a waiting run that was cancelled or whose pause has expired."""
        run_id = result.run_id
        requests = Requests(self._backend.saver, run_id)
        if result.status not in (*FINAL, RunStatus.RUNNING):
            if requests.read() == CANCEL:
                result = self._end(run_id, RunStatus.CANCELLED)
            elif result.expires_at and result.expires_at < datetime.now(timezone.utc):
                result = self._end(run_id, RunStatus.TIMED_OUT)
        if result.status in FINAL:
            requests.withdraw(PAUSE, CANCEL)
        return result

    def pause(self, run_id: str) -> RunResult:
        """Ask a running run to pause at its next barrier, and return at once. Any other is left be."""
        if self.result(run_id).status is RunStatus.RUNNING:
            Requests(self._backend.saver, run_id).make(PAUSE)
        return self.result(run_id)

    def cancel(self, run_id: str) -> RunResult:
        """End a run: a running one at its next barrier, and any other now. An ended run stays as it is."""
        if self.result(run_id).status not in FINAL:
            Requests(self._backend.saver, run_id).make(CANCEL)
        return self.result(run_id)

    def resume(self, run_id: str, answer: Any = None) -> RunResult:
        """Go on with a paused, failed or stopped run, until it ends or pauses again.

        `answer` is for a question from inside an agent: `approval.approved()`, or `{interrupt.id: value}`.
        """
        return run_blocking(self.aresume(run_id, answer))

    async def aresume(self, run_id: str, answer: Any = None) -> RunResult:
        """`resume` for asyncio."""
        result, given = self._resumable(run_id)
        if isinstance(answer, Decision) and answer.id:
            answer = {answer.id: answer}
        if answer is None and not (result.status is RunStatus.PAUSED and _is_asking(result)):
            return await self._go_on(run_id, given, {})
        if answer is None or any(map(is_review, result.interrupts)):
            answer = _answer_to_review(result, RESUME if answer is None else answer)
        return await self._resume_with(run_id, given, Command(resume=answer))

    def edit_resume(
        self, run_id: str, *, updates: Mapping[str, Any] | None = None, trust_delta: float = 0.0
    ) -> RunResult:
        """Merge `updates` into the context, fold `trust_delta` into the score, and resume."""
        return run_blocking(self.aedit_resume(run_id, updates=updates, trust_delta=trust_delta))

    async def aedit_resume(
        self, run_id: str, *, updates: Mapping[str, Any] | None = None, trust_delta: float = 0.0
    ) -> RunResult:
        """`edit_resume` for asyncio."""
        edit = StateUpdate(updates={} if updates is None else updates, trust_delta=trust_delta)
        result, given = self._resumable(run_id)
        if result.status is not RunStatus.PAUSED:
            raise ResumeError(f"The run {run_id!r} is {result.status}, not paused. Go on with resume.")
        if _is_asking(result):
            answer = _answer_to_review(result, {"updates": edit.updates, "trust_delta": edit.trust_delta})
            return await self._resume_with(run_id, given, Command(resume=answer))
        snapshot = self.graph.get_state(_config(run_id))
        if AGENT in snapshot.next or "superstep" not in snapshot.values:
            raise ResumeError(
                f"The run {run_id!r} was paused away from a barrier, so its next agents would miss the edit. "
                "Go on with resume, and use the swarm's own pause to stop it at a barrier."
            )
        return await self._go_on(run_id, given, writes_of_edit(edit, result.supersteps))

    def _describe(self) -> tuple[str, Opening]:
        """The graph's name unless one was given, and what this object puts in each of its runs."""
        raise NotImplementedError

    def _opening(self) -> Opening:
        """The input of a new run, before the arguments of `run`."""
        return {
            "team": {},
            "edges": [],
            "max_supersteps": 10,
            "hitl_threshold": self._settings.hitl_threshold,
            "pause_timeout_seconds": self._settings.pause_timeout_seconds,
            **self._describe()[1],
        }

    def _graph_of(self, run_id: str) -> Graph:
        """Under the name that the run began with, so that it goes back to the workers that have its code."""
        graph = self.graph.with_config()
        if thread := self._backend.saver.get_thread(run_id):
            graph.name = str(thread.metadata.get(_NAME_KEY, graph.name))
        return graph

    async def _start(self, arguments: Opening, run_id: str | None) -> RunResult:
        opening: Opening = {**self._opening(), **arguments}
        check_opening(opening)
        if run_id is None:
            run_id = f"swarm-{uuid.uuid4().hex[:16]}"
        check_text("run_id", run_id)
        opening["given"] = self._equipment.for_new_run({}, plans=not opening["team"])
        self._equipment.check(opening["given"], opening["team"])
        with new_id(self._backend.saver, run_id):
            Requests(self._backend.saver, run_id).withdraw(PAUSE, CANCEL)  # An erased run's.
            return await self._drive(
                Event("started", run_id, {"objective": opening["objective"]}), opening, {}
            )

    def _resumable(self, run_id: str) -> tuple[RunResult, Given]:
        """Where the run stands, and what this object brings to it."""
        result = self.result(run_id)
        if result.status is RunStatus.RUNNING:
            raise ThreadBusyError(f"The run {run_id!r} is still running. Wait until it has paused.")
        if result.status in FINAL:
            raise ResumeError(f"The run {run_id!r} has ended ({result.status}), so it cannot go on.")
        given = self._equipment.given(plans=not result.agents)
        if self.graph.runtime is None:  # The nodes check too, but then the run has failed.
            state = self.graph.get_state(_config(run_id)).values
            self._equipment.check(merged(state.get("given", {}), given), state.get("team"))
        return result, given

    async def _go_on(self, run_id: str, given: Given, writes: SwarmState) -> RunResult:
        """With no question to answer. Unlike None, an empty update marks the thread as running at once."""
        # A pause that was asked for before the run stopped is now overruled.
        Requests(self._backend.saver, run_id).withdraw(PAUSE)
        return await self._resume_with(run_id, given, Command(update=writes))

    async def _resume_with(self, run_id: str, given: Given, command: Command[Any]) -> RunResult:
        return await self._drive(Event("resumed", run_id, {}), command, given)

    def _is_abandoned(self, thread: ThreadInfo) -> bool:
        """Whether it was handed to workers, and has since lost both its caller and its job."""
        runtime = self.graph.runtime
        saver = self._backend.saver
        if thread.status != "dispatched" or runtime is None:
            return False
        if is_driven(saver, thread.id):  # It may be about to submit.
            return False
        with suppress(WorkerError):  # A runtime that is out of reach goes on when it is back.
            is_running = runtime.is_running(self._graph_of(thread.id).name, thread.id)
            return not is_running and saver.get_thread(thread.id) == thread  # Or it has only just stopped.
        return False

    async def _drive(self, first: Event, input: Opening | Command[Any], given: Given) -> RunResult:
        """Run the graph until it stops, and tell the handlers. A run's own failure goes in its result."""
        run_id = first.run_id
        saver = self._backend.saver
        graph = self._graph_of(run_id)
        before = saver.last_record(run_id)
        failure = None
        config = {
            "configurable": {"thread_id": run_id, GIVEN_KEY: given},
            "metadata": {_NAME_KEY: graph.name},
        }
        try:
            with driving(saver, run_id):
                async with aclosing(graph.astream(input, config, stream_mode="custom")) as chunks:
                    await self._handlers.follow(chunks, first, lambda: saver.last_record(run_id) != before)
        except _NOT_THE_RUNS_FAULT:
            raise
        except Exception as error:
            thread = saver.get_thread(run_id)
            if not (isinstance(error, JobCancelledError) or (thread and thread.status == "failed")):
                if isinstance(error, WorkerError) and thread:
                    advice = f"To continue a swarm's run, call resume({run_id!r})."
                    raise WorkerError(f"{error} {advice}") from error.__cause__
                raise
            failure = error
        result = self._settled(self._read(run_id, failure))
        name = "paused" if result.status is RunStatus.PAUSED else "finished"
        await self._handlers.tell(Event(name, run_id, {"status": result.status, "reason": result.reason}))
        return result

    def _read(self, run_id: str, error: Exception | None = None) -> RunResult:
        """Where a run stands, without changing it. `error` is what has just failed it."""
        graph = self.graph
        saver = self._backend.saver
        check_text("run_id", run_id)
        # The status is read before the state: a run that ends meanwhile then shows its outcome.
        overview = saver.last_record(run_id) and saver.read_thread(run_id)
        if not (overview and (thread := saver.get_thread(run_id))):
            raise ValidationError(
                f"There is no run {run_id!r} in this repository. Check the id. To reach another process's "
                "run, give both the same repository, as with KORCH_REPOSITORY=sqlite:runs.db."
            )
        if _NAME_KEY not in overview.metadata and "swarm_format" not in overview.values:
            raise ValidationError(f"The thread {run_id!r} is not a swarm's run. Check the id.")
        if overview.values.get("swarm_format", FORMAT) > FORMAT:
            raise ValidationError(f"The run {run_id!r} is in a newer format. Upgrade agentcore-swarm.")
        status = "stopped" if self._is_abandoned(thread) else overview.status
        if status in ("stopped", "failed", "paused") and saver.is_locked(run_id):
            status = "running"  # Continued with None, as by the console, and yet to write.
        return result_of(thread._replace(status=status), graph.get_state(_config(run_id)), error)

    def _end(self, run_id: str, status: RunStatus) -> RunResult:
        """As an edit, so that no agent's code is needed and none runs."""
        with suppress(ThreadBusyError):  # Whoever has just taken the thread will find the same cause.
            if (thread := self._backend.saver.get_thread(run_id)) and self._is_abandoned(thread):
                self._backend.saver.reclaim_thread(run_id)
            self.graph.update_state(_config(run_id), {"outcome": status.value}, REVIEW)
            if runtime := self.graph.runtime:  # It may be waiting for an answer.
                with suppress(WorkerError):
                    runtime.cancel(self._graph_of(run_id).name, run_id)
        return self._read(run_id)


def _config(run_id: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": run_id}}


def _is_asking(result: RunResult) -> bool:
    return bool(result.pending or result.interrupts)


def _answer_to_review(result: RunResult, answer: object) -> dict[str, object]:
    """Bound to the pause that was read, so that it cannot lift a later one."""
    for question in filter(is_review, result.interrupts):
        if isinstance(answer, Mapping) and answer.keys() == {question.id}:
            answer = answer[question.id]
        if fault := fault_in(answer):
            raise ResumeError(fault)
        return {question.id: answer}
    raise ResumeError(
        f"{result.reason} Answer that first: resume(run_id, approval.approved()) for one of result.pending, "
        "or resume(run_id, {interrupt.id: answer}) for one of result.interrupts."
    )
