"""The middleware that turns a request away before the app sees it."""

from __future__ import annotations

import hmac
import json
import re
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import Any, TypedDict

from agentcore._contract.errors import SettingError
from agentcore._toolkit.network.origins import Origin, origin_of
from agentcore._toolkit.network.secrets import check_key

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[[Event, Receive, Send], Awaitable[None]]

MAX_BODY = 1024 * 1024

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?", re.ASCII)


class GuardSettings(TypedDict, total=False):
    """The keywords of `Guard` other than the token, for a function that builds an app to pass on."""

    hosts: Sequence[str]
    origins: Sequence[str]
    max_body: int


class _Refusal(Exception):
    """Raised by a check that turns the request away, with the answer that the client gets."""

    def __init__(self, status: int, code: str, message: str) -> None:
        self.status = status
        self.code = code
        self.message = message


class Guard:
    """ASGI middleware that checks, in this order, a request's Host, Origin, token and size.

    A refusal is JSON: `{"error": {"message": ..., "type": ..., "param": null, "code": ...}}`.

    Example:
        app = Guard(app, token=find_token("SHOP_TOKEN"), hosts=["shop.example.com"])
    """

    def __init__(
        self,
        app: App,
        *,
        token: str | None = None,
        hosts: Sequence[str] = (),
        origins: Sequence[str] = (),
        max_body: int = MAX_BODY,
    ) -> None:
        """Put the checks in front of an app.

        Args:
            app: The ASGI app that gets the requests that pass.
            token: What `Authorization: Bearer` or `X-Api-Key` must hold, or the request gets 401. With None,
                nothing is asked, and signing in is the app's job.
            hosts: The names that the server goes by, besides localhost, 127.0.0.1 and ::1, on any port.
                Another Host gets 400, which stops DNS rebinding. "*" allows all.
            origins: The other sites whose pages may call, as in "https://chat.example.com". They get CORS
                headers, without cookies. Any other Origin but the server's own gets 403, as does "null",
                which browsers also send with the forms of a page that has `Referrer-Policy: no-referrer`.
            max_body: The most bytes in a body, declared or chunked. More gets 413. The body is read whole
                first, so the app never starts on a request that is then refused.

        Raises:
            SettingError: The token is empty, a host or an origin is malformed, or `max_body` is below 1.
        """
        self.app = app
        self._token = None if token is None else check_key(token, "The token")
        if token is not None and not self._token:
            raise SettingError("The token is empty. Give one, or None for a server that asks for none.")
        if max_body < 1:
            raise SettingError(f"The limit on a body must be 1 byte or more, not {max_body}.")
        self._hosts = {_allowed_host(host) for host in (*_LOOPBACK, *_as_list(hosts))}
        self._origins = {_allowed_origin(origin) for origin in _as_list(origins)}
        self._max_body = max_body

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        """Check a request, and then either refuse it or hand it to the app."""
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        try:
            host = self._checked_host(scope)
            if site := self._other_site(scope, host):
                send = _with_cors_headers(site, send)
                if scope.get("method") == "OPTIONS" and _header(scope, b"access-control-request-method"):
                    return await _answer_preflight(scope, send)  # Browsers send no token with it.
            self._check_token(scope)
            events = await self._read_body(scope, receive) if scope["type"] == "http" else []
        except _Refusal as refusal:
            return await _refuse(scope, refusal, send)
        if events is None:  # The client has left.
            return None

        async def replay() -> Event:
            return events.pop() if events else await receive()

        return await self.app(scope, replay, send)

    def _checked_host(self, scope: Event) -> str:
        host = _header(scope, b"host").lower()
        if "*" not in self._hosts and _host_name(host) not in self._hosts:
            message = "This server does not go by the name in the Host header. Add it with --allow-host."
            raise _Refusal(400, "host_not_allowed", message)
        return host

    def _other_site(self, scope: Event, host: str) -> str | None:
        """Return the request's Origin if it is another site that is allowed, and refuse one that is not."""
        if not (site := _header(scope, b"origin")):
            return None
        if origin := origin_of(site):
            if origin in self._origins:
                return site
            if origin == origin_of(f"{origin.scheme}://{host}"):  # A proxy in front may have ended TLS.
                return None
        message = "Pages of that site may not call this server. Add it with --allow-origin."
        raise _Refusal(403, "origin_not_allowed", message)

    def _check_token(self, scope: Event) -> None:
        if self._token is None:
            return
        scheme, _, bearer = _header(scope, b"authorization").partition(" ")
        given = (bearer if scheme.lower() == "bearer" else "", _header(scope, b"x-api-key"))
        if not any(hmac.compare_digest(each.strip().encode(), self._token.encode()) for each in given):
            message = "Send this server's token as `Authorization: Bearer TOKEN` or `X-Api-Key: TOKEN`."
            raise _Refusal(401, "invalid_api_key", message)

    async def _read_body(self, scope: Event, receive: Receive) -> list[Event] | None:
        """Return the whole body as one event, or None if the client left before its end."""
        too_large = _Refusal(413, "request_too_large", f"A body may hold at most {self._max_body} bytes.")
        declared = _header(scope, b"content-length")
        if declared.isdecimal() and float(declared) > self._max_body:  # int() refuses thousands of digits.
            raise too_large
        body = bytearray()
        while (event := await receive())["type"] == "http.request":
            body += event.get("body", b"")
            if len(body) > self._max_body:
                raise too_large
            if not event.get("more_body"):
                return [{"type": "http.request", "body": bytes(body), "more_body": False}]
        return None


def _header(scope: Event, name: bytes) -> str:
    """Return a request header's value, which is empty if it was not sent.

    Repeats are joined, as HTTP says, so a second Host or Origin cannot hide behind the first.
    """
    return b", ".join(value for key, value in scope["headers"] if key == name).decode("latin-1")


def _as_list(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _host_name(host: str) -> str | None:
    """Return the name or address in a Host header, without its port, or None if it is malformed."""
    found = _HOST.fullmatch(host)
    if found is None:
        return None
    return found["address"] or found["name"].removesuffix(".")


def _allowed_host(host: str) -> str:
    if host == "*":
        return host
    if name := _host_name(host.lower()) or _host_name(f"[{host.lower()}]"):  # IPv6 may come without brackets.
        return name
    raise SettingError(f"{host!r} is no host. Write only a name or an address, as in chat.example.com.")


def _allowed_origin(site: str) -> Origin:
    if origin := origin_of(site):
        return origin
    raise SettingError(f"{site!r} is no origin. Write it with its scheme, as in https://chat.example.com.")


def _with_cors_headers(site: str, send: Send) -> Send:
    """Wrap `send` so that the pages of `site` may read the response."""
    headers = [
        (b"access-control-allow-origin", site.encode("latin-1")),
        (b"access-control-expose-headers", b"*"),
        (b"vary", b"Origin"),
    ]

    async def send_with_headers(event: Event) -> None:
        if event["type"] == "http.response.start":
            event = {**event, "headers": [*event.get("headers", ()), *headers]}
        await send(event)

    return send_with_headers


async def _answer_preflight(scope: Event, send: Send) -> None:
    """Allow the method and the headers that a browser's CORS preflight asks for."""
    headers = [
        (b"access-control-allow-methods", _header(scope, b"access-control-request-method").encode("latin-1")),
        (
            b"access-control-allow-headers",
            _header(scope, b"access-control-request-headers").encode("latin-1"),
        ),
    ]
    await send({"type": "http.response.start", "status": 204, "headers": headers})
    await send({"type": "http.response.body"})


async def _refuse(scope: Event, refusal: _Refusal, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": 1008})
        return
    error = {"message": refusal.message, "type": "invalid_request_error", "param": None, "code": refusal.code}
    body = json.dumps({"error": error}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if refusal.status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
