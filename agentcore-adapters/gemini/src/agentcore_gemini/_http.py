"""The HTTP clients under the SDK, in place of its own.

Those take the key along on a redirect, switch to aiohttp where it is installed, and leave an abandoned
reply open, and so running, until it is collected.
"""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import httpx2

from agentcore.network import PerLoop, shared_ssl_context

SERVER_DEADLINE_HEADER = "X-Server-Timeout"

_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=100)  # No reply waits for another.
_responses: ContextVar[list[httpx2.Response]] = ContextVar("agentcore_gemini_responses")


@contextmanager
def collecting(responses: list[httpx2.Response]) -> Iterator[None]:
    """Gather the responses that are opened within, which the SDK does not hand out."""
    token = _responses.set(responses)
    try:
        yield
    finally:
        _responses.reset(token)


def ssl_context() -> ssl.SSLContext:
    """The SSL context that all clients share."""
    return shared_ssl_context(httpx2.create_ssl_context)


class Client(httpx2.Client):
    """A blocking client that has its own timeout for connecting, and collects its responses."""

    def __init__(self, connect_timeout: float) -> None:
        super().__init__(limits=_LIMITS, verify=ssl_context())
        self._connect_timeout = connect_timeout

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        return _collect(super().send(_with_our_timeouts(request, self._connect_timeout), **options))


class AsyncClient(httpx2.AsyncClient):
    """`Client` for asyncio. It sends through a client of the running loop, as connections belong to one."""

    def __init__(self, connect_timeout: float) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._connect_timeout = connect_timeout
        self._clients = PerLoop(lambda: httpx2.AsyncClient(limits=_LIMITS, verify=ssl_context()))

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        client = await self._clients.get()
        return _collect(await client.send(_with_our_timeouts(request, self._connect_timeout), **options))


def _with_our_timeouts(request: httpx2.Request, connect_timeout: float) -> httpx2.Request:
    """Make the request's timeout bound only a silence, and give connecting a timeout of its own.

    The SDK's one timeout also bounds connecting and, through a header, the whole reply at the server.
    """
    request.headers.pop(SERVER_DEADLINE_HEADER, None)
    request.extensions["timeout"]["connect"] = connect_timeout
    return request


def _collect(response: httpx2.Response) -> httpx2.Response:
    _responses.get([]).append(response)
    return response
