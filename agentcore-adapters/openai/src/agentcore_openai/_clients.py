"""The SDK's clients for one endpoint: made here, or the caller's own."""

from __future__ import annotations

import asyncio
import os
import ssl
import weakref
from collections.abc import AsyncGenerator, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import httpx2
import openai

from agentcore import SettingError

from ._endpoint import Endpoint, endpoint_of_client, find_endpoint
from ._preset import Preset

GivenClients: TypeAlias = openai.OpenAI | openai.AsyncOpenAI | Sequence[openai.OpenAI | openai.AsyncOpenAI]
_Lease: TypeAlias = AsyncGenerator[openai.AsyncOpenAI, None]

_NO_KEY = "none"  # Given no key at all, the SDK would send the environment's.


class Clients:
    """Makes each client when it is first needed."""

    can_await = True

    def __init__(self, preset: Preset, endpoint: Endpoint, connect_timeout: float) -> None:
        self.endpoint = endpoint
        self._timeout = openai.Timeout(preset.timeout, connect=connect_timeout)
        self._takes_openai_account = endpoint.uses_environment and preset.key_variable == "OPENAI_API_KEY"
        self._blocking: openai.OpenAI | None = None
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[openai.AsyncOpenAI, _Lease]] = {}

    def blocking(self) -> openai.OpenAI:
        if self._blocking is None:
            connections = openai.DefaultHttpxClient(verify=_trusted())
            weakref.finalize(self, connections.close)
            self._blocking = openai.OpenAI(**self._settings(), http_client=connections)
        return self._blocking

    async def for_asyncio(self) -> openai.AsyncOpenAI:
        """The running loop's client: a connection cannot move to another loop."""
        clients, loop = self._by_loop, asyncio.get_running_loop()
        if loop not in clients:
            for other in list(clients):
                if other.is_closed():
                    clients.pop(other, None)
            connections = openai.DefaultAsyncHttpxClient(verify=_trusted())
            lease = _lease(openai.AsyncOpenAI(**self._settings(), http_client=connections))
            clients[loop] = await anext(lease), lease
        return clients[loop][0]

    def keys(self) -> list[str]:
        return [self.endpoint.key] if self.endpoint.key else []

    def _settings(self) -> dict[str, Any]:
        key = self.endpoint.key or _NO_KEY
        headers: dict[str, str | openai.Omit] = {}
        if not self._takes_openai_account:  # The SDK would send it to any address.
            lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            names = ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0].strip() for line in lines)]
            headers = {name: openai.omit for name in names if name and name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {key}"
        return {
            "base_url": self.endpoint.base_url,
            "api_key": key,
            "default_headers": {**headers, **self.endpoint.headers},
            "timeout": self._timeout,
        }


class CallersClients:
    """Uses what the caller gave as it is, and never closes it."""

    def __init__(self, preset: Preset, given: GivenClients) -> None:
        clients = list(given) if isinstance(given, (list, tuple)) else [given]
        self._blocking = next((c for c in clients if isinstance(c, openai.OpenAI)), None)
        self._async = next((c for c in clients if isinstance(c, openai.AsyncOpenAI)), None)
        urls = [str(client.base_url) for client in (self._blocking, self._async) if client]
        if len(urls) != len(clients) or len(set(urls)) != 1:
            raise SettingError(
                "client is an openai.OpenAI, an openai.AsyncOpenAI, or a pair of them with one base URL."
            )
        self.endpoint = endpoint_of_client(preset, urls[0])
        self.can_await = self._async is not None

    def blocking(self) -> openai.OpenAI:
        if self._blocking is None:
            raise SettingError(
                "This call needs a blocking client. Pass both: client=(OpenAI(...), AsyncOpenAI(...))."
            )
        return self._blocking

    async def for_asyncio(self) -> openai.AsyncOpenAI:
        assert self._async is not None
        return self._async

    def keys(self) -> list[str]:
        return [client.api_key for client in (self._blocking, self._async) if client and client.api_key]


def find_clients(
    preset: Preset,
    base_url: str | None,
    api_key: str | None,
    headers: Mapping[str, str] | None,
    client: GivenClients | None,
    connect_timeout: float,
) -> Clients | CallersClients:
    if not connect_timeout > 0:
        raise SettingError("connect_timeout must be above 0 seconds.")
    if client is None:
        return Clients(preset, find_endpoint(preset, base_url, api_key, headers or {}), connect_timeout)
    if base_url or api_key or headers:
        raise SettingError("A client has its own base_url, api_key and headers. Set them there.")
    return CallersClients(preset, client)


def _trusted() -> ssl.SSLContext:
    """One context for all clients, as reading the certificates takes far longer than the rest of a client."""
    return _trusted_under(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _trusted_under(*environment: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _lease(client: openai.AsyncOpenAI) -> _Lease:
    """Ties a client to the running loop, which closes its open async generators before it ends."""
    async with client:
        yield client
