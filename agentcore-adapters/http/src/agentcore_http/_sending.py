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

from ._service import SAFE_METHODS, Policy, origin_of, without_secrets
from ._styles import escape

_MAX_REDIRECTS = 5
_POLL_SECONDS = 0.05
_RETRYABLE_STATUSES = {408, 429, 502, 503, 504}


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """An HTTP request, ready to send. It has no repr, as it may hold keys."""

    method: str
    url: str
    headers: Mapping[str, str]
    query: Mapping[str, str]
    """Parameters that are added to the URL, and to each that it redirects to."""
    body: bytes | None = None


@dataclass(slots=True)
class Reply:
    """An HTTP response, with as much of its body as was read."""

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
    """Send a request, and return its reply, of any status.

    Without a reply it raises OutcomeUnknownError if the request may have taken effect, or else ToolError.
    """
    exchange = _Exchange(request, policy)
    if context.is_cancelled:
        raise ToolError("The call was cancelled, and the request was not sent.")
    running = asyncio.ensure_future(exchange.run())
    try:
        while True:
            done, _ = await asyncio.wait([running], timeout=_POLL_SECONDS)
            if done:
                return running.result()
            if context.is_cancelled:
                return exchange.give_up("The call was cancelled")
            if time.monotonic() > exchange.deadline:
                return exchange.give_up(f"There was no whole reply within {policy.timeout:g} s")
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)


class _Exchange:
    """One call's requests. It knows how far they came, which decides what a failure means."""

    def __init__(self, request: Request, policy: Policy) -> None:
        self._request = request
        self._policy = policy
        self._is_safe = request.method in SAFE_METHODS
        self._may_have_arrived = False
        self._reply: Reply | None = None
        self.deadline = time.monotonic() + policy.timeout

    def give_up(self, cause: str) -> Reply:
        """End the call early: return what came of an unsafe request's reply, or raise what `cause` means."""
        if self._is_safe:
            raise ToolError(f"{cause}.")
        if self._reply:
            return self._reply  # Its status tells the outcome.
        if self._may_have_arrived:
            raise OutcomeUnknownError(f"{cause}. The request may or may not have taken effect.")
        raise ToolError(f"{cause}. The request was not sent.")

    async def run(self) -> Reply:
        """Send the request, and try a safe one again after a failure that may pass."""
        async with AsyncExitStack() as stack:
            try:
                url = httpx.URL(self._request.url)
            except httpx.InvalidURL as error:
                raise ToolError(f"The request was not sent: {error}.") from None
            transport = self._policy.transport or await stack.enter_async_context(_transport(url))
            retries = self._policy.max_retries if self._is_safe else 0
            for attempt in range(retries):
                wait = 0.25 * 2 ** min(attempt, 6) * random.uniform(0.5, 1)
                with suppress(httpx.TransportError):
                    reply = await self._send_following_redirects(transport, url)
                    wait = wait if reply.retry_after is None else reply.retry_after
                    if reply.status not in _RETRYABLE_STATUSES or time.monotonic() + wait > self.deadline:
                        return reply
                await asyncio.sleep(wait)
            try:
                return await self._send_following_redirects(transport, url)
            except httpx.TransportError as error:
                self._may_have_arrived = not was_never_sent(error)
                cause = f"{type(error).__name__}: {error}".rstrip(": .")[:300]
                return self.give_up(f"The connection to {url.netloc.decode()} failed ({cause})")

    async def _send_following_redirects(self, transport: httpx.AsyncBaseTransport, url: httpx.URL) -> Reply:
        """Send the request, and follow its redirects within the origin."""
        origin = origin_of(str(url))
        for _ in range(_MAX_REDIRECTS + 1):
            reply = await self._send_once(transport, url)
            if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
                return reply
            try:
                url = url.join(reply.headers["location"])
                target = without_secrets(str(url))
                is_same_origin = origin_of(str(url)) == origin
            except (httpx.InvalidURL, ValueError):
                target = "an address that is not valid"
                is_same_origin = False
            # Only 307 and 308 say that nothing was done. The others may follow a payment.
            if not self._is_safe and reply.status < 307:
                return Reply(reply.status, reply.headers, flaw=f"its redirect to {target} was not followed")
            if not is_same_origin:
                raise ToolError(f"The service redirects to another origin, which is not followed: {target}")
        raise ToolError(f"The service redirected more than {_MAX_REDIRECTS} times.")

    async def _send_once(self, transport: httpx.AsyncBaseTransport, url: httpx.URL) -> Reply:
        """Send the request to one URL, and note how far it came."""
        request = self._request
        if request.query:
            own_pairs = url.query.decode().split("&")
            pairs = [pair for pair in own_pairs if pair and _parameter_name(pair) not in request.query]
            pairs += [f"{escape(name)}={escape(text)}" for name, text in request.query.items()]
            url = url.copy_with(query="&".join(pairs).encode())
        # Connecting gives up before the deadline, while it is still certain that nothing was sent.
        limits = httpx.Timeout(None, connect=self._policy.timeout / 2).as_dict()
        headers = {"user-agent": "agentcore-http", **request.headers, "accept-encoding": "gzip"}
        self._reply = None
        self._may_have_arrived = True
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


def _parameter_name(pair: str) -> str:
    return unquote_plus(pair.partition("=")[0])


async def _read(response: httpx.Response, body: bytearray, max_bytes: int) -> str:
    """Fill `body`, and return its flaw. httpx would inflate each chunk whole, whatever its size."""
    is_compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    async for chunk in response.stream:
        try:
            body += inflater.decompress(chunk, max_bytes + 1 - len(body)) if is_compressed else chunk
        except zlib.error:
            return "the reply's compression is damaged"
        if len(body) > max_bytes:
            del body[max_bytes:]
            return f"the reply was cut at {max_bytes:,} bytes"
        if inflater.unused_data:
            return "the reply goes on after its compressed data"
    return "the reply broke off" if is_compressed and body and not inflater.eof else ""


def _transport(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    """Make a transport, which goes through the environment's proxy.

    Each call gets a new one: a pool belongs to one event loop, and a stale connection loses answers.
    """
    proxies = {} if proxy_bypass(url.netloc.decode()) else getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    return httpx.AsyncHTTPTransport(verify=_ssl_context(), proxy=proxy)


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # Slow, as it reads every authority.
