"""What every route does around its handler: it finds the caller, and frees the place of a stream."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentcore import SettingError

from ._caller import Caller
from ._failures import Failure
from ._streams import Streams

Identify: TypeAlias = Callable[[Request], Caller | Awaitable[Caller | None] | None]

_TOKEN_HOLDER = Caller("default", may_approve=True)


async def caller_of(request: Request, identify: Identify | None) -> Caller:
    """Ask the identify hook who sent the request. A sync hook runs off the event loop."""
    if identify is None:
        return _TOKEN_HOLDER
    if inspect.iscoroutinefunction(identify):
        found: object = identify(request)
    else:
        found = await run_in_threadpool(identify, request)
    caller = await found if inspect.isawaitable(found) else found
    if caller is None:
        raise Failure(401, "invalid_api_key", "The server does not know you. Check your key.")
    if not isinstance(caller, Caller):
        raise SettingError(f"The identify hook must return a Caller or None, not {type(caller).__name__}.")
    return caller


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The ASGI app of one route. It outlasts the response, and so can free a stream's place."""

    respond: Callable[[Request], Awaitable[Response]]
    streams: Streams

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self.respond(Request(scope, receive))
            await response(scope, receive, send)
        finally:
            self.streams.release()
