"""The ASGI app: its settings, its protocols and its lifespan."""

from __future__ import annotations

import math
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agentcore import ChatAgent, SettingError, asgi

from . import _agent_server, _completions, _front_ends, _health, _reviews
from ._endpoints import Identify
from ._failures import Failure
from ._limits import Limits, checked_limit
from ._served import Targets, by_name
from ._site import Site

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from agentcore.store.base import BaseStore

MAX_BODY = 20 * 1024 * 1024
DRAIN_SECONDS = 20


def create_app(
    agent: Targets,
    *,
    token: str | None = None,
    identify: Identify | None = None,
    db: str | os.PathLike[str] | None = None,
    store: BaseStore | None = None,
    context_for: Callable[[str], Any] | None = None,
    variables: Mapping[str, Any] | None = None,
    trust_system: bool = False,
    keep_seconds: float = 24 * 60 * 60,
    drain_seconds: float = DRAIN_SECONDS,
    max_runs_per_user: int | None = None,
    max_schedules_per_user: int | None = None,
    max_streams_per_user: int | None = None,
    **guard: Unpack[asgi.GuardSettings],
) -> App:
    """Make an ASGI app that serves agents and graphs.

    The app can be run or mounted. It needs a `token`, an `identify` hook, or both.

    Example:
        app = create_app(agent, token=os.environ["AGENTCORE_SERVE_TOKEN"], db="chats.db")

    Args:
        agent: A `ChatAgent` or a compiled graph, a list of them, or a dict of them by name.
        token: What every request must carry, as a bearer token or in X-Api-Key.
        identify: A function, sync or async, that turns Starlette's request into a `Caller`, or into None
            to refuse it. Without it, everyone who has the token is the user "default".
        db: A SQLite file or a PostgreSQL spec, for those that have no checkpointer or no store. Without it,
            their data stays in the app's memory.
        store: The store for those that have none, in place of the one in `db`.
        context_for: Gives a graph's context for a user, where no `Caller` does. An agent has its own.
        variables: Values for the prompt's variables. A caller's own override them.
        trust_system: Whether a client's system messages keep their role. Otherwise they speak as the user.
        keep_seconds: How long the thread of a stateless request is kept without a change, if it is still
            needed after its reply.
        drain_seconds: How long runs may go on at shutdown, before they are left to the next server.
        max_runs_per_user: How many runs a user may have queued or running, with each agent or graph.
            This and the next two are 100 by default, or 10,000 without an `identify` hook.
        max_schedules_per_user: How many schedules a user may have, with each agent or graph.
        max_streams_per_user: How many streams a user may have open.
        **guard: The settings of `agentcore.asgi.Guard`, such as `hosts`, `origins` and `max_body`.

    Raises:
        SettingError: Something is neither an agent nor a graph, two have one name, there is neither a token
            nor a hook, or a setting is invalid.
    """
    listings = by_name(agent)
    if token is None and identify is None:
        raise SettingError(
            "Anyone could use this agent. Give token=, or an identify= hook that signs users in."
        )
    if identify is not None and not callable(identify):
        raise SettingError(f"The identify hook is a {type(identify).__name__}. Give a function of a request.")
    if context_for is not None and all(isinstance(each.target, ChatAgent) for each in listings.values()):
        raise SettingError("context_for= is for graphs. An agent has its own: give it to the ChatAgent.")
    if not keep_seconds > 0:
        raise SettingError(f"keep_seconds must be more than 0, not {keep_seconds}.")
    if not 0 <= drain_seconds < math.inf:
        raise SettingError(f"drain_seconds is a number from 0 up, not {drain_seconds}.")
    has_users = identify is not None
    limits = Limits(
        runs=checked_limit("max_runs_per_user", max_runs_per_user, has_users=has_users),
        schedules=checked_limit("max_schedules_per_user", max_schedules_per_user, has_users=has_users),
        streams=checked_limit("max_streams_per_user", max_streams_per_user, has_users=has_users),
    )
    site = Site(
        listings,
        db=None if db is None else os.fspath(db),
        store=store,
        identify=identify,
        context_for=context_for,
        variables=dict(variables or {}),
        limits=limits,
        keep_seconds=keep_seconds,
        drain_seconds=drain_seconds,
    )
    routes = [
        *_health.routes(site),
        *_completions.routes(site, trust_system=trust_system, keep_seconds=keep_seconds),
        *_reviews.routes(site, keep_seconds=keep_seconds),
        *_front_ends.routes(site),
        *_agent_server.routes(site),
    ]
    guard.setdefault("max_body", MAX_BODY)
    return App(site, routes, token, guard)


class App(asgi.Guard):
    """The ASGI app that `create_app` makes."""

    def __init__(self, site: Site, routes: list[Route], token: str | None, guard: asgi.GuardSettings) -> None:
        """Put the routes behind the guard's checks."""
        handlers = {HTTPException: _no_such_route}
        app = Starlette(routes=routes, exception_handlers=handlers, lifespan=self.lifespan)
        super().__init__(app, token=token, **guard)
        self._site = site
        # A probe has no token, and knows the server only by its address.
        self._for_probes = asgi.Guard(app, hosts=["*"], origins=guard.get("origins", ()), max_body=1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle a request, or the lifespan."""
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if path in _health.PATHS:
            await self._for_probes(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """Serve stored runs and timers during the block, and drain after it.

        A mounted app gets no lifespan, so its host passes it on: `Starlette(lifespan=app.lifespan)`.
        """
        try:
            await self._site.open()
            yield
        finally:
            await self._site.close()

    async def drain(self) -> None:
        """Begin to shut down: fail the health check, refuse new runs, and wait for those under way."""
        await self._site.drain()


async def _no_such_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    message = "There is no such route. For Chat Completions, it is POST /v1/chat/completions."
    return Failure(status, "unknown_route", message).response()
