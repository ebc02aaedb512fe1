"""What the protocols share: the served agents and graphs, the callers, and the one way to start a run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentcore import Approval, ChatAgent, Decision, Regenerate
from agentcore.runs import Run, RunLimitError, RunnerClosedError, Schedule
from agentcore.store.base import BaseStore
from agentcore.types import Command, UnknownEffect

from . import _decisions as decisions
from . import _permissions as permissions
from ._caller import Caller
from ._endpoints import Endpoint, Identify, caller_of
from ._failures import Failure, failure_from, shutting_down
from ._limits import Limits
from ._locks import Locks
from ._served import GRAPH_LABEL, Database, Served, Target, check_runs_are_apart
from ._streams import EventStream, Streams
from ._threads import LABEL_PREFIX, Thread

__all__ = ["Handler", "Served", "Site"]

Handler: TypeAlias = Callable[[Request, Caller], Awaitable[Response]]

_DUPLICATE = "The same call was asked for twice, and is decided once. Do not ask for it again."
_LOCK_SECONDS = 30


class Site:
    """The state of one app. The `options` of its methods are those of `Runner.start`."""

    def __init__(
        self,
        targets: Mapping[str, Target],
        *,
        db: str | None,
        identify: Identify | None,
        context_for: Callable[[str], Any] | None,
        variables: Mapping[str, Any],
        limits: Limits,
        drain_seconds: float,
    ) -> None:
        self.variables = variables
        self.streams = Streams(limits.streams)
        self.has_users = identify is not None
        """Whether a hook tells users apart. If not, the one user is whoever has the token."""
        self.chores: list[Callable[[], Coroutine[Any, Any, None]]] = []
        """What runs in the background for as long as the app is open."""
        self._running_chores: list[asyncio.Task[None]] = []
        self.is_draining = False
        self._is_open = False
        self._identify = identify
        self._database = Database(db)
        graphs = (each for each in targets.values() if not isinstance(each, ChatAgent))
        self._own_store = next((graph.store for graph in graphs if graph.store is not None), None)
        self.served: Mapping[str, Served] = {
            name: Served(
                name,
                target,
                database=self._database,
                find_store=lambda: self.store,
                context_for=context_for,
                limits=limits,
                drain_seconds=drain_seconds,
            )
            for name, target in targets.items()
        }
        self.default = next(iter(self.served.values()))
        check_runs_are_apart(list(self.served.values()))

    @property
    def store(self) -> BaseStore:
        """The app's store: that of the first graph which has one, or else the database's."""
        return self._database.store if self._own_store is None else self._own_store

    def find(self, name: str | None) -> Served:
        """Return the agent or graph of that name, or the first one for None. Raises a 404 Failure."""
        if name is None:
            return self.default
        if name not in self.served:
            message = f"There is no such agent or graph. This server has: {', '.join(self.served)}."
            raise Failure(404, "model_not_found", message, "model")
        return self.served[name]

    async def open(self) -> None:
        """Begin to serve what is stored, such as timers and crashed runs, unless that has begun."""
        if not (self._is_open or self.is_draining):
            for served in self.served.values():
                await served.runner.aopen()
            self._is_open = True
            self._running_chores = self._running_chores or [asyncio.create_task(do()) for do in self.chores]

    async def drain(self) -> None:
        """Take no more runs, let those under way end, and then end the streams."""
        self.is_draining = True
        while self._running_chores:
            self._running_chores.pop().cancel()
        await asyncio.gather(*(served.runner.aclose() for served in self.served.values()))
        await self.streams.end_all()

    async def close(self) -> None:
        """Drain, and close the agents that the app has made. It can then be opened again, as tests do."""
        await self.drain()
        await run_in_threadpool(self._database.variants.close)
        for served in self.served.values():
            served.renew_runner()
        self._is_open = False
        self.is_draining = False

    def route(
        self,
        method: str,
        path: str,
        handler: Handler,
        *,
        render: Callable[[Failure], Response] = Failure.response,
        is_repeatable: bool = False,
    ) -> Route:
        """Make a route that identifies its caller first.

        `render` puts an error in the protocol's shape. `is_repeatable` says that a request does nothing twice
        if it is sent again, as holds for any GET.
        """

        async def respond(request: Request) -> Response:
            try:
                caller = await caller_of(request, self._identify)
                await self.open()  # A mounted app may get no lifespan.
                return await handler(request, caller)
            except Exception as error:
                return render(failure_from(error, is_repeatable=is_repeatable or method == "GET"))

        return Route(path, Endpoint(respond, self.streams), methods=[method])

    async def start(self, served: Served, caller: Caller, thread: Thread, input: Any, **options: Any) -> Run:
        """Start a run on the caller's own thread, with their user, context, variables and rights.

        The option `labels` has the server's own keys for the thread's metadata.
        """
        options = await self._options(served, caller, thread, input, options)
        return await self._start(served, thread, input, options)

    async def schedule(
        self, served: Served, caller: Caller, thread: Thread, input: Any, cron: str, **options: Any
    ) -> Schedule:
        """Add a schedule as `start` would a run. Its runs get their context from `context_for`."""
        options = await self._options(served, caller, thread, input, options)
        if options.pop("context", None) is not None and served.context_for is None:
            message = "A schedule needs its user's context later, and this server has no context_for=."
            raise Failure(409, "context_unavailable", message)
        with _as_failures("too_many_schedules"):
            return await served.runner.aschedule(input, cron, **self._identified(served, thread, options))

    async def decide(
        self,
        served: Served,
        caller: Caller,
        thread: Thread,
        approval_id: str,
        approved: bool,
        reason: str = "",
        args: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Run:
        """Approve or reject a call that waits: one of the caller's own, or for a reviewer anyone's.

        Until a decision is carried out, the same one gets its run, and any other a 409 Failure.
        """
        if approved:
            permissions.check_may_approve(caller, thread)
        else:
            permissions.check_may_see(caller, thread)
        info = await served.info(thread)
        is_reachable = info is not None and served.owns(info) and info.user in (None, thread.user)
        # The runs come first: a decision that ends after this read then still has the id of this one's run.
        runs = await served.runner.aruns(thread.id) if is_reachable else []
        waiting = await served.approvals(thread) if is_reachable else ()
        approval = next((each for each in waiting if each.id == approval_id), None)
        if approval is None:
            raise await decisions.no_such_approval(served, thread, decisions.latest_run(runs, approval_id))
        if approved and approval.has_expired():
            raise Failure(409, "approval_expired", "It is too late to approve this call. Reject it.")
        by = caller.user
        decision = approval.approved(args=args, by=by) if approved else approval.rejected(reason, by=by)
        options["run_id"] = decisions.next_run_id(thread, approval_id, runs)
        key = decisions.shared_key(served, thread, approval)
        if key is None:
            return await self._start_decision(served, caller, thread, approval, decision, options)
        async with Locks(served.saver).holding(key, wait_seconds=_LOCK_SECONDS):
            await self._reject_duplicates(served, caller, thread, key)  # First, so that a crash leaves none.
            return await self._start_decision(served, caller, thread, approval, decision, options)

    async def answer(
        self, served: Served, caller: Caller, thread: Thread, answers: Mapping[str, Any], **options: Any
    ) -> Run:
        """Answer open interrupts of the caller's own thread, by their ids. None may be an approval."""
        permissions.check_own(caller, thread)
        questions = {question.id: question.value for question in await served.interrupts(thread)}
        if not answers or not questions.keys() >= answers.keys():
            raise Failure(404, "interrupt_not_found", "No such question is open. It may be answered.")
        if any(isinstance(questions[id], (Approval, UnknownEffect)) for id in answers):
            message = "That is an approval or an unknown outcome, which takes a decision and not an answer."
            raise Failure(403, "needs_decision", message)
        return await self.start(served, caller, thread, Command(resume=dict(answers)), **options)

    async def resume_for(
        self, served: Served, caller: Caller, thread: Thread, input: Any, **options: Any
    ) -> Run:
        """Continue a thread as its user: the caller's own, or for a reviewer anyone's."""
        if thread.user == caller.user:
            return await self.start(served, caller, thread, input, **options)
        acting = await permissions.acting_for_owner(served, caller, thread)
        return await self._start(served, thread, input, options | acting)

    def identity_of(self, thread: Thread) -> dict[str, str]:
        """The entries of `configurable` that tell a graph's nodes whose thread they run on."""
        return {"user_id": thread.user} if self.has_users else {}

    def reserve_stream(self, caller: Caller) -> None:
        """Count this request among the caller's streams, or raise a 429 Failure.

        A handler that starts a run and then streams it calls this first, so that a refusal runs nothing.
        """
        self.streams.reserve(caller.user)

    def event_stream(
        self,
        caller: Caller,
        frames: AsyncIterator[bytes],
        headers: Mapping[str, str] | None = None,
        *,
        heartbeat: bytes = b": working\n\n",
    ) -> Response:
        """Make a response of server-sent events. A client that leaves only stops following."""
        self.reserve_stream(caller)
        return EventStream(self.streams, frames, headers or {}, heartbeat)

    async def _reject_duplicates(self, served: Served, caller: Caller, thread: Thread, key: str) -> None:
        for other, approval in await decisions.duplicates(served, thread, key):
            runs = await served.runner.aruns(other.id)
            latest = decisions.latest_run(runs, approval.id)
            if latest is None or latest.has_ended:
                rejection = approval.rejected(_DUPLICATE, by=caller.user)
                options = {"run_id": decisions.next_run_id(other, approval.id, runs)}
                await self._start_decision(served, caller, other, approval, rejection, options)
            elif (ruling := decisions.Ruling.of(latest)) and ruling.approved:
                raise decisions.already_decided()

    async def _start_decision(
        self,
        served: Served,
        caller: Caller,
        thread: Thread,
        approval: Approval,
        decision: Decision,
        options: dict[str, Any],
    ) -> Run:
        acting = await permissions.acting_for_owner(
            served, caller, thread, needs_context=bool(approval.binding)
        )
        ruling = await decisions.Ruling.on(served, thread, approval, decision)
        details = {**options.get("details", {}), **ruling.details}
        input: object = decision if served.agent else Command(resume={approval.id: decision})
        run = await self._start(served, thread, input, options | acting | {"details": details})
        if decisions.Ruling.of(run) != ruling:
            raise decisions.already_decided()
        return run

    async def _options(
        self, served: Served, caller: Caller, thread: Thread, input: Any, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Check an input of the caller's, and return all the options that its run takes."""
        permissions.check_input(served, caller, thread, input)
        options = {**given, **await permissions.acting_for_owner(served, caller, thread)}
        if served.agent and isinstance(input, (Decision, Command, Regenerate)):
            return options  # A turn that has begun keeps its variables and its labels.
        metadata = given.get("metadata") or {}
        labels = {key: value for key, value in metadata.items() if not key.startswith(LABEL_PREFIX)}
        labels |= options.pop("labels", {})
        if caller.context is not None:
            labels[permissions.CONTEXT_LABEL] = True
        if served.agent:
            options["variables"] = {**(given.get("variables") or {}), **self.variables, **caller.variables}
        else:
            labels[GRAPH_LABEL] = served.name
        return options | {"metadata": labels}

    async def _start(self, served: Served, thread: Thread, input: Any, options: Mapping[str, Any]) -> Run:
        if self.is_draining:
            raise shutting_down()
        with _as_failures("too_many_runs"):
            return await served.runner.astart(input, **self._identified(served, thread, options))

    def _identified(self, served: Served, thread: Thread, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """A graph's options with its user in the config, whichever protocol or reviewer starts the run."""
        if served.agent:
            return options
        config = options.get("config") or {}
        configurable = {**config.get("configurable", {}), **self.identity_of(thread)}
        return {**options, "config": {**config, "configurable": configurable}}


@contextmanager
def _as_failures(limit_code: str) -> Iterator[None]:
    """Pass on why a Runner refuses a request. None of the application's code has run by then."""
    try:
        yield
    except RunnerClosedError:
        raise shutting_down() from None
    except RunLimitError as error:
        raise Failure(429, limit_code, str(error)) from None
    except (TypeError, ValueError) as error:
        raise Failure(400, "invalid_request", str(error)) from None
