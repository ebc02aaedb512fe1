"""The HTTP clients under the SDK, in place of its own.

Those take the key along on a redirect, switch to aiohttp where it is installed, and leave an abandoned
reply open, and so running, until it is collected.
"""

from __future__ import annotations

import asyncio
import os
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import httpx2

SERVER_DEADLINE_HEADER = "X-Server-Timeout"

_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=100)  # No reply waits for another.
_Lease = AsyncGenerator[httpx2.AsyncClient, None]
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
    """One for all clients, as loading the certificates takes tens of milliseconds."""
    return _ssl_context_for(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _ssl_context_for(*environment: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Client(httpx2.Client):
    def __init__(self, connect_timeout: float) -> None:
        super().__init__(limits=_LIMITS, verify=ssl_context())
        self._connect_timeout = connect_timeout

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        return _collect(super().send(_retimed(request, self._connect_timeout), **options))


class AsyncClient(httpx2.AsyncClient):
    """Sends through a client of the running loop: a connection cannot move to another."""

    def __init__(self, connect_timeout: float) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._connect_timeout = connect_timeout
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncClient, _Lease]] = {}

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        clients, loop = self._by_loop, asyncio.get_running_loop()
        if loop not in clients:
            for other in list(clients):
                if other.is_closed():
                    clients.pop(other, None)
            lease = _lease()
            clients[loop] = await anext(lease), lease
        return _collect(await clients[loop][0].send(_retimed(request, self._connect_timeout), **options))


async def _lease() -> _Lease:
    """Ties a client to the running loop, which closes its open async generators before it ends."""
    async with httpx2.AsyncClient(limits=_LIMITS, verify=ssl_context()) as client:
        yield client


def _retimed(request: httpx2.Request, connect_timeout: float) -> httpx2.Request:
    """The SDK's one timeout also bounds connecting, and at the server the whole reply. Ours is a silence."""
    request.headers.pop(SERVER_DEADLINE_HEADER, None)
    request.extensions["timeout"]["connect"] = connect_timeout
    return request


def _collect(response: httpx2.Response) -> httpx2.Response:
    _responses.get([]).append(response)
    return response
