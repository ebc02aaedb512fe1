"""The runner behind a `Korch` or a `Swarm`: it turns their calls into calls of the graph."""

from __future__ import annotations

import asyncio
import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

import agentcore
from agentcore import Decision, Registry, SettingError
from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
from agentcore.errors import JobCancelledError, JournalError, ResumeError, ThreadBusyError, WorkerError
from agentcore.graph import Command

from .._checks import check_text
from .._dependencies.process import Connector, Dependencies
from .._dependencies.requirements import REQUIREMENTS_KEY, Requirements, merged
from .._dependencies.routing import Gateway, Router, Routing
from .._errors import ConfigurationError, ValidationError
from .._events import Event, Handlers
from .._graph.controls import CANCEL, PAUSE, ControlRequests
from .._graph.nodes import AGENT, REVIEW, Graph, build_graph, check_input
from .._graph.review import RESUME, problem_with, review_in, writes_of_edit
from .._middleware import Middleware
from .._results import FINAL_STATUSES, RunResult, RunStatus, result_of
from .._settings import Settings
from .._state import FORMAT, RunInput, SwarmState
from .._team import Team
from .._updates import StateUpdate
from .backend import Backend
from .claims import claim_new_id, driving, is_driven

if TYPE_CHECKING:
    from agentcore.workers import GraphRuntime


_NAME_KEY = "swarm"
"""The key in a thread's metadata for the name of the graph that began it."""
_NOT_THE_RUNS_FAULT = (JournalError, ResumeError, SettingError, ThreadBusyError)
"""These errors are raised to the caller, whatever has become of the thread."""


class Runner:
    """Starts, resumes, reads and steers the runs of one `Korch` or `Swarm`, whose keywords it takes.

    It keeps nothing about a run in memory: each call reads the repository.
    """

    def __init__(
        self,
        *,
        team: Team | None,
        settings: Settings | None,
        model_gateway: Gateway | None,
        runtime: str | GraphRuntime | None,
        router: Router | None,
        repository: str | BaseCheckpointSaver | None,
        middleware: Sequence[Middleware | agentcore.Middleware],
        connectors: Iterable[Connector] | str | None,
        registry: Registry,
        name: str | None,
    ) -> None:
        """Check the keywords, and open nothing yet. Without a `team`, each run plans its own."""
        if not isinstance(settings, Settings | None):
            raise ConfigurationError(f"settings is a Settings, not {type(settings).__name__}.")
        if not isinstance(repository, str | BaseCheckpointSaver | None):
            raise ConfigurationError(
                f"repository is a checkpointer or its spec, not {type(repository).__name__}."
            )
        self._settings = settings or Settings.from_env()
        self._team = team
        self._name = name
        routing = Routing(model_gateway, self._settings.model, router, registry)
        self._dependencies = Dependencies(
            routing, team.agents if team else {}, connectors, middleware, registry
        )
        self._backend = Backend(
            repository or self._settings.repository,
            runtime or self._settings.runtime,
            registry,
            self._dependencies.resources,
        )
        self.handlers = Handlers()
        self._graph: Graph | None = None
        self._lock = threading.RLock()

    @property
    def graph(self) -> Graph:
        """The compiled graph on its runtime. It is built at its first use."""
        with self._lock:
            if self._graph is None:
                builder = build_graph(self._dependencies, self._backend.saver, self._default_input())
                name = self._name or (self._team.graph_name() if self._team else "korch")
                self._graph = self._backend.on_runtime(builder.compile(self._backend.saver, name=name))
            return self._graph

    def discard_graph(self) -> None:
        """Have the graph built anew at its next use, because the team has changed."""
        self._graph = None

    def close(self) -> None:
        """Close the tools, and the repository if it was opened here."""
        self._dependencies.resources.close()

    async def start(self, arguments: RunInput, run_id: str | None) -> RunResult:
        """Check a new run's input, claim its id, and drive it until it stops."""
        input: RunInput = {**self._default_input(), **arguments}
        check_input(input)
        if run_id is None:
            run_id = f"swarm-{uuid.uuid4().hex[:16]}"
        check_text("run_id", run_id)
        input["given"], requests = await asyncio.to_thread(self._prepare_start, run_id, input)
        async with claim_new_id(requests.saver, run_id):
            # An erased run of this id may have left some.
            await asyncio.to_thread(requests.withdraw, PAUSE, CANCEL)
            return await self._drive(Event("started", run_id, {"objective": input["objective"]}), input, {})

    async def resume(self, run_id: str, answer: object) -> RunResult:
        """Go on with a run. Without an answer, this lifts a review's pause but no agent's question."""
        result, provided = await asyncio.to_thread(self._prepare_resume, run_id)
        if isinstance(answer, Decision) and answer.id:
            answer = {answer.id: answer}
        needs_answer = result.status is RunStatus.PAUSED and _has_question(result)
        if answer is None and not needs_answer:
            return await self._resume_with_writes(run_id, provided, {})
        if answer is None or review_in(result.interrupts):
            answer = _answer_to_review(result, RESUME if answer is None else answer)
        return await self._resume_with(run_id, provided, Command(resume=answer))

    async def edit_resume(
        self, run_id: str, updates: Mapping[str, Any] | None, trust_delta: float
    ) -> RunResult:
        """Apply an edit to a run that paused at a barrier, and go on with it."""
        edit = StateUpdate(updates={} if updates is None else updates, trust_delta=trust_delta)
        result, provided = await asyncio.to_thread(self._prepare_resume, run_id)
        if result.status is not RunStatus.PAUSED:
            raise ResumeError(f"The run {run_id!r} is {result.status}, not paused. Go on with resume.")
        if _has_question(result):
            answer = _answer_to_review(result, {"updates": edit.updates, "trust_delta": edit.trust_delta})
            return await self._resume_with(run_id, provided, Command(resume=answer))
        snapshot = await self.graph.aget_state(_config(run_id))
        if AGENT in snapshot.next or "superstep" not in snapshot.values:
            raise ResumeError(
                f"The run {run_id!r} was paused away from a barrier, so its next agents would miss the edit. "
                "Go on with resume, and use the swarm's own pause to stop it at a barrier."
            )
        return await self._resume_with_writes(run_id, provided, writes_of_edit(edit, result.supersteps))

    def result(self, run_id: str, error: Exception | None = None) -> RunResult:
        """Return where a run stands, after ending it if it waits and was cancelled or has timed out.

        `error` is the exception that has just failed the run, if there is one.
        """
        result = self._read(run_id, error)
        requests = self._requests(run_id)
        if result.status not in (*FINAL_STATUSES, RunStatus.RUNNING):
            if requests.read() == CANCEL:
                result = self._end(run_id, RunStatus.CANCELLED)
            elif result.expires_at and result.expires_at < datetime.now(timezone.utc):
                result = self._end(run_id, RunStatus.TIMED_OUT)
        if result.status in FINAL_STATUSES:
            requests.withdraw(PAUSE, CANCEL)
        return result

    def pause(self, run_id: str) -> RunResult:
        """Leave a request to pause, which a running run reads at its next barrier."""
        if self.result(run_id).status is RunStatus.RUNNING:
            self._requests(run_id).make(PAUSE)
        return self.result(run_id)

    def cancel(self, run_id: str) -> RunResult:
        """Leave a request to cancel. If the run is not running, `result` then carries it out."""
        if self.result(run_id).status not in FINAL_STATUSES:
            self._requests(run_id).make(CANCEL)
        return self.result(run_id)

    def _default_input(self) -> RunInput:
        """Return the input of a new run, before the arguments of `run` are added."""
        defaults: RunInput = {
            "team": {},
            "edges": [],
            "max_supersteps": 10,
            "hitl_threshold": self._settings.hitl_threshold,
            "pause_timeout_seconds": self._settings.pause_timeout_seconds,
        }
        return defaults | self._team.to_input() if self._team else defaults

    def _requests(self, run_id: str) -> ControlRequests:
        return ControlRequests(self._backend.saver, run_id)

    def _graph_of(self, run_id: str) -> Graph:
        """Return the graph under the name that the run began with, as those workers have its code."""
        thread = self._backend.saver.get_thread(run_id)
        name = thread.metadata.get(_NAME_KEY) if thread else None
        return self.graph if name is None else self.graph.copy({"name": str(name)})

    def _prepare_start(self, run_id: str, input: RunInput) -> tuple[Requirements, ControlRequests]:
        """Open the tools and the repository. Return what the new run requires, and its requests."""
        required = self._dependencies.for_new_run({}, plans=not input["team"])
        self._dependencies.check(required, input["team"])
        return required, self._requests(run_id)

    def _prepare_resume(self, run_id: str) -> tuple[RunResult, Requirements]:
        """Check that the run can go on. Return where it stands, and what this process provides for it."""
        result = self.result(run_id)
        if result.status is RunStatus.RUNNING:
            raise ThreadBusyError(f"The run {run_id!r} is still running. Wait until it has paused.")
        if result.status in FINAL_STATUSES:
            raise ResumeError(f"The run {run_id!r} has ended ({result.status}), so it cannot go on.")
        provided = self._dependencies.provided(plans=not result.agents)
        if self.graph.runtime is None:  # The nodes check too, but their error would fail the run.
            state = self.graph.get_state(_config(run_id)).values
            self._dependencies.check(merged(state.get("given", {}), provided), state.get("team"))
        return result, provided

    async def _resume_with_writes(self, run_id: str, provided: Requirements, writes: SwarmState) -> RunResult:
        """Resume a run that has no question open. Unlike None, an empty update marks it running at once."""
        # A pause that was asked for before the run stopped is now overruled.
        await asyncio.to_thread(self._requests(run_id).withdraw, PAUSE)
        return await self._resume_with(run_id, provided, Command(update=writes))

    async def _resume_with(self, run_id: str, provided: Requirements, command: Command[Any]) -> RunResult:
        return await self._drive(Event("resumed", run_id, {}), command, provided)

    async def _drive(
        self, first_event: Event, input: RunInput | Command[Any], provided: Requirements
    ) -> RunResult:
        """Run the graph until it stops, and call the handlers. A run's own failure goes in its result."""
        run_id = first_event.run_id
        saver = self._backend.saver
        graph = await asyncio.to_thread(self._graph_of, run_id)
        last_record = await asyncio.to_thread(saver.last_record, run_id)
        config = {
            "configurable": {"thread_id": run_id, REQUIREMENTS_KEY: provided},
            "metadata": {_NAME_KEY: graph.name},
        }

        async def is_under_way() -> bool:
            return await asyncio.to_thread(saver.last_record, run_id) != last_record

        failure = None
        try:
            with driving(saver, run_id):
                async with aclosing(graph.astream(input, config, stream_mode="custom")) as chunks:
                    await self.handlers.follow(chunks, first_event, is_under_way)
        except _NOT_THE_RUNS_FAULT:
            raise
        except Exception as error:
            thread = await asyncio.to_thread(saver.get_thread, run_id)
            has_failed = thread is not None and thread.status == "failed"
            if has_failed or isinstance(error, JobCancelledError):
                failure = error
            elif isinstance(error, WorkerError) and thread:
                advice = f"To continue a swarm's run, call resume({run_id!r})."
                raise WorkerError(f"{error} {advice}") from error.__cause__
            else:
                raise
        result = await asyncio.to_thread(self.result, run_id, failure)
        name = "paused" if result.status is RunStatus.PAUSED else "finished"
        await self.handlers.notify(Event(name, run_id, {"status": result.status, "reason": result.reason}))
        return result

    def _read(self, run_id: str, error: Exception | None = None) -> RunResult:
        """Return where a run stands, without changing it."""
        graph = self.graph
        saver = self._backend.saver
        check_text("run_id", run_id)
        # The status is read before the state: a run that ends meanwhile then shows its outcome.
        overview = saver.read_thread(run_id) if saver.last_record(run_id) else None
        thread = saver.get_thread(run_id) if overview else None
        if overview is None or thread is None:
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
            status = "running"  # Someone, such as the console, has continued it, and is yet to write.
        return result_of(thread._replace(status=status), graph.get_state(_config(run_id)), error)

    def _is_abandoned(self, thread: ThreadInfo) -> bool:
        """Return whether a run was handed to workers, and has since lost both its caller and its job."""
        runtime = self.graph.runtime
        saver = self._backend.saver
        if thread.status != "dispatched" or runtime is None:
            return False
        if is_driven(saver, thread.id):  # Its caller may be about to submit the job.
            return False
        with suppress(WorkerError):  # A runtime that is out of reach goes on when it is back.
            is_running = runtime.is_running(self._graph_of(thread.id).name, thread.id)
            # If the thread has changed meanwhile, its job has only just ended in the ordinary way.
            return not is_running and saver.get_thread(thread.id) == thread
        return False

    def _end(self, run_id: str, status: RunStatus) -> RunResult:
        """Record a run's outcome by an edit of its state, so that no agent's code is needed or runs."""
        with suppress(ThreadBusyError):  # Whoever has just taken the thread will find the same cause.
            thread = self._backend.saver.get_thread(run_id)
            if thread and self._is_abandoned(thread):
                self._backend.saver.reclaim_thread(run_id)
            self.graph.update_state(_config(run_id), {"outcome": status.value}, REVIEW)
            if runtime := self.graph.runtime:  # It may be waiting for an answer.
                with suppress(WorkerError):
                    runtime.cancel(self._graph_of(run_id).name, run_id)
        return self._read(run_id)


def _config(run_id: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": run_id}}


def _has_question(result: RunResult) -> bool:
    return bool(result.pending or result.interrupts)


def _answer_to_review(result: RunResult, answer: object) -> dict[str, object]:
    """Address an answer to the review that `result` shows, so that it cannot lift a later pause."""
    review = review_in(result.interrupts)
    if review is None:
        raise ResumeError(
            f"{result.reason} Answer that first: resume(run_id, approval.approved()) for one of "
            "result.pending, or resume(run_id, {interrupt.id: answer}) for one of result.interrupts."
        )
    if isinstance(answer, Mapping) and answer.keys() == {review.id}:
        answer = answer[review.id]
    if problem := problem_with(answer):
        raise ResumeError(problem)
    return {review.id: answer}
