"""Sends one request: its deadline, retries and redirects, and the cap on its reply.

It speaks to an httpx transport and not to a client. A client would log URLs with their keys, and keep one
customer's cookies for the next.
"""

from __future__ import annotations

import asyncio
import random
import ssl
import time
import zlib
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from email.message import Message
from functools import cache
from typing import Any
from urllib.parse import unquote_plus
from urllib.request import getproxies, proxy_bypass

import httpx

from agentcore import OutcomeUnknownError, ToolContext, ToolError
from agentcore.network import retry_after, was_never_sent

from ._service import SAFE_METHODS, Policy, origin_of, shown
from ._styles import escape

_MAX_REDIRECTS = 5
_POLL_SECONDS = 0.05
_PASSING_FAILURES = {408, 429, 502, 503, 504}


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    method: str
    url: str
    headers: Mapping[str, str]
    query: Mapping[str, str]
    """Parameters that are added to the URL, and to each that it redirects to."""
    body: bytes | None = None


@dataclass(slots=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytearray = field(default_factory=bytearray)
    flaw: str = "the reply broke off"
    """Why `body` is not the whole answer, if it isn't."""

    @property
    def status_line(self) -> str:
        return f"HTTP {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()

    @property
    def text(self) -> str:
        kind = Message()
        kind["content-type"] = self.headers.get("content-type", "application/octet-stream")
        try:
            text = self.body.decode(kind.get_content_charset("utf-8"), errors="replace")
        except (LookupError, ValueError):
            text = self.body.decode(errors="replace")
        if "\0" in text:
            return f"<{len(self.body)} bytes of {kind.get_content_type()[:60]}>"
        return text.removeprefix("\ufeff")

    @property
    def retry_after(self) -> float | None:
        return retry_after(self.headers)


async def send(request: Request, policy: Policy, context: ToolContext[Any]) -> Reply:
    """The reply, of any status. Without one it raises ToolError or OutcomeUnknownError."""
    exchange = _Exchange(request, policy)
    if context.is_cancelled:
        raise ToolError("The call was cancelled, and the request was not sent.")
    running = asyncio.ensure_future(exchange.run())
    try:
        while not (await asyncio.wait([running], timeout=_POLL_SECONDS))[0]:
            if context.is_cancelled:
                return exchange.give_up("The call was cancelled")
            if time.monotonic() > exchange.deadline:
                return exchange.give_up(f"There was no whole reply within {policy.timeout:g} s")
        return running.result()
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)


class _Exchange:
    """One call's requests. It knows how far they came, which decides what a failure means."""

    def __init__(self, request: Request, policy: Policy) -> None:
        self._request, self._policy = request, policy
        self._is_safe = request.method in SAFE_METHODS
        self._may_have_arrived = False
        self._reply: Reply | None = None
        self.deadline = time.monotonic() + policy.timeout

    def give_up(self, cause: str) -> Reply:
        if self._is_safe:
            raise ToolError(f"{cause}.")
        if self._reply:
            return self._reply  # Its status tells the outcome.
        if self._may_have_arrived:
            raise OutcomeUnknownError(f"{cause}. The request may or may not have taken effect.")
        raise ToolError(f"{cause}. The request was not sent.")

    async def run(self) -> Reply:
        async with AsyncExitStack() as stack:
            try:
                url = httpx.URL(self._request.url)
            except httpx.InvalidURL as error:
                raise ToolError(f"The request was not sent: {error}.") from None
            transport = self._policy.transport or await stack.enter_async_context(_transport(url))
            for attempt in range(self._policy.max_retries if self._is_safe else 0):
                wait = 0.25 * 2 ** min(attempt, 6) * random.uniform(0.5, 1)
                with suppress(httpx.TransportError):
                    reply = await self._follow(transport, url)
                    wait = wait if reply.retry_after is None else reply.retry_after
                    if reply.status not in _PASSING_FAILURES or time.monotonic() + wait > self.deadline:
                        return reply
                await asyncio.sleep(wait)
            try:
                return await self._follow(transport, url)
            except httpx.TransportError as error:
                self._may_have_arrived = not was_never_sent(error)
                cause = f"{type(error).__name__}: {error}".rstrip(": .")[:300]
                return self.give_up(f"The connection to {url.netloc.decode()} failed ({cause})")

    async def _follow(self, transport: httpx.AsyncBaseTransport, url: httpx.URL) -> Reply:
        home = origin_of(str(url))
        for _ in range(_MAX_REDIRECTS + 1):
            reply = await self._send(transport, url)
            if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
                return reply
            try:
                url = url.join(reply.headers["location"])
                target, is_home = shown(str(url)), origin_of(str(url)) == home
            except (httpx.InvalidURL, ValueError):
                target, is_home = "an address that is not valid", False
            # Only 307 and 308 say that nothing was done. The others may follow a payment.
            if not self._is_safe and reply.status < 307:
                return Reply(reply.status, reply.headers, flaw=f"its redirect to {target} was not followed")
            if not is_home:
                raise ToolError(f"The service redirects to another origin, which is not followed: {target}")
        raise ToolError(f"The service redirected more than {_MAX_REDIRECTS} times.")

    async def _send(self, transport: httpx.AsyncBaseTransport, url: httpx.URL) -> Reply:
        request = self._request
        if request.query:
            pairs = [p for p in url.query.decode().split("&") if p and _name(p) not in request.query]
            pairs += [f"{escape(name)}={escape(text)}" for name, text in request.query.items()]
            url = url.copy_with(query="&".join(pairs).encode())
        # Connecting gives up before the deadline, while it is still certain that nothing was sent.
        limits = httpx.Timeout(None, connect=self._policy.timeout / 2).as_dict()
        headers = {"user-agent": "agentcore-http", **request.headers, "accept-encoding": "gzip"}
        self._reply, self._may_have_arrived = None, True
        response = await transport.handle_async_request(
            httpx.Request(
                request.method, url, headers=headers, content=request.body, extensions={"timeout": limits}
            )
        )
        try:
            reply = self._reply = Reply(response.status_code, response.headers)
            reply.flaw = await _read(response, reply.body, self._policy.max_bytes)
            return reply
        finally:
            await response.aclose()


def _name(pair: str) -> str:
    return unquote_plus(pair.partition("=")[0])


async def _read(response: httpx.Response, body: bytearray, max_bytes: int) -> str:
    """Fill `body`, and return its flaw. httpx would inflate each chunk whole, whatever its size."""
    is_packed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    async for chunk in response.stream:
        try:
            body += inflater.decompress(chunk, max_bytes + 1 - len(body)) if is_packed else chunk
        except zlib.error:
            return "the reply's compression is damaged"
        if len(body) > max_bytes:
            del body[max_bytes:]
            return f"the reply was cut at {max_bytes:,} bytes"
        if inflater.unused_data:
            return "the reply goes on after its compressed data"
    return "the reply broke off" if is_packed and body and not inflater.eof else ""


def _transport(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    """A new one for each call: a pool belongs to one event loop, and a stale connection loses answers."""
    proxies = {} if proxy_bypass(url.netloc.decode()) else getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return httpx.AsyncHTTPTransport(
        verify=_certificates(), proxy=proxy if not proxy or "://" in proxy else f"http://{proxy}"
    )


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # Slow, as it reads every authority.
