"""The SDK's clients for one endpoint: made here, or the caller's own."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import openai
from httpx2 import create_ssl_context

from agentcore import SettingError
from agentcore.network import PerLoop, shared_ssl_context

from ._endpoint import Endpoint, endpoint_of_client, find_endpoint
from ._preset import Preset

GivenClients: TypeAlias = openai.OpenAI | openai.AsyncOpenAI | Sequence[openai.OpenAI | openai.AsyncOpenAI]

_NO_KEY = "none"  # Given no key at all, the SDK would send the environment's.


class Clients:
    """The adapter's own SDK clients, each of which is made when it is first needed."""

    can_await = True

    def __init__(self, preset: Preset, endpoint: Endpoint, connect_timeout: float) -> None:
        self.endpoint = endpoint
        self._settings = partial(_client_settings, preset, endpoint, connect_timeout)
        self._blocking: openai.OpenAI | None = None
        # Not a method: a reference cycle would keep the connections open until a collection.
        self._async = PerLoop(partial(_async_client, self._settings))

    def blocking(self) -> openai.OpenAI:
        if self._blocking is None:
            connections = openai.DefaultHttpxClient(verify=shared_ssl_context(create_ssl_context))
            weakref.finalize(self, connections.close)
            self._blocking = openai.OpenAI(**self._settings(), http_client=connections)
        return self._blocking

    async def for_asyncio(self) -> openai.AsyncOpenAI:
        return await self._async.get()

    def keys(self) -> list[str]:
        return [self.endpoint.key] if self.endpoint.key else []


class CallersClients:
    """The SDK clients that the caller gave. They are used as they are, and never closed."""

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
    """Return the caller's clients if there are any, or else ours for these settings."""
    if not connect_timeout > 0:
        raise SettingError("connect_timeout must be above 0 seconds.")
    if client is None:
        return Clients(preset, find_endpoint(preset, base_url, api_key, headers or {}), connect_timeout)
    if base_url or api_key or headers:
        raise SettingError("A client has its own base_url, api_key and headers. Set them there.")
    return CallersClients(preset, client)


def _client_settings(preset: Preset, endpoint: Endpoint, connect_timeout: float) -> dict[str, Any]:
    """The arguments of an SDK client. The environment's OpenAI account goes only to its own address."""
    key = endpoint.key or _NO_KEY
    headers: dict[str, str | openai.Omit] = {}
    takes_openai_account = endpoint.uses_environment and preset.key_variable == "OPENAI_API_KEY"
    if not takes_openai_account:  # The SDK would send it to any address.
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        names = ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0].strip() for line in lines)]
        headers = {name: openai.omit for name in names if name and name.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {key}"
    return {
        "base_url": endpoint.base_url,
        "api_key": key,
        "default_headers": {**headers, **endpoint.headers},
        "timeout": openai.Timeout(preset.timeout, connect=connect_timeout),
    }


def _async_client(settings: Callable[[], dict[str, Any]]) -> openai.AsyncOpenAI:
    connections = openai.DefaultAsyncHttpxClient(verify=shared_ssl_context(create_ssl_context))
    return openai.AsyncOpenAI(**settings(), http_client=connections)
