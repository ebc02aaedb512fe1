"""What the protocols share: the served agents and graphs, the callers, and the one way to start a run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentcore import Approval, ChatAgent, Decision, Regenerate
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.runs import Run, RunLimitError, RunnerClosedError, Schedule
from agentcore.store.base import BaseStore
from agentcore.types import Command, UnknownEffect

from . import _permissions as permissions
from ._caller import Caller
from ._decider import Decider
from ._endpoints import Endpoint, Identify, caller_of
from ._failures import Failure, failure_from, invalid_request, shutting_down
from ._limits import Limits
from ._served import GRAPH_LABEL, Database, Listing, Served, check_runs_are_apart
from ._streams import EventStream, Streams
from ._temporary import Sweeper
from ._threads import LABEL_PREFIX, Thread

__all__ = ["Handler", "Served", "Site"]

Handler: TypeAlias = Callable[[Request, Caller], Awaitable[Response]]


class Site:
    """The state of one app. The `options` of its methods are those of `Runner.start`."""

    def __init__(
        self,
        listings: Mapping[str, Listing],
        *,
        db: str | None,
        store: BaseStore | None,
        identify: Identify | None,
        context_for: Callable[[str], Any] | None,
        variables: Mapping[str, Any],
        limits: Limits,
        keep_seconds: float,
        drain_seconds: float,
    ) -> None:
        self.variables = variables
        self.streams = Streams(limits.streams)
        self.has_users = identify is not None
        """Whether a hook tells users apart. If not, the one user is whoever has the token."""
        self.is_draining = False
        self._is_open = False
        self._identify = identify
        self._database = Database(db)
        graphs = (each.target for each in listings.values() if not isinstance(each.target, ChatAgent))
        stores = (store, *(graph.store for graph in graphs))
        self._own_store = next((each for each in stores if each is not None), None)
        self.served: Mapping[str, Served] = {
            name: Served(
                name,
                listing,
                database=self._database,
                find_store=lambda: self.store,
                context_for=context_for,
                limits=limits,
                drain_seconds=drain_seconds,
            )
            for name, listing in listings.items()
        }
        self.default = next(iter(self.served.values()))
        check_runs_are_apart(list(self.served.values()))
        self._sweeper = Sweeper(self.served.values(), keep_seconds)
        self._sweeping: asyncio.Task[None] | None = None

    @property
    def store(self) -> BaseStore:
        """The app's store: the one that it was given, or the first graph's, or else the database's."""
        return self._database.store if self._own_store is None else self._own_store

    @property
    def savers(self) -> list[BaseCheckpointSaver]:
        """The checkpointers of all that is served, with one for each database."""
        return list({served.saver.location: served.saver for served in self.served.values()}.values())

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
            self._sweeping = self._sweeping or asyncio.create_task(self._sweeper.sweep_forever())

    async def drain(self) -> None:
        """Take no more runs, let those under way end, and then end the streams."""
        self.is_draining = True
        if self._sweeping:
            self._sweeping.cancel()
            self._sweeping = None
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
                await self._sweeper.catch_up()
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
        decider = Decider(served, caller, partial(self._start, served))
        return await decider.decide(thread, approval_id, approved, reason, args, options)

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
        command: Command[str] = Command(resume=dict(answers), by=caller.user)
        return await self.start(served, caller, thread, command, **options)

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
        raise invalid_request(str(error)) from None
