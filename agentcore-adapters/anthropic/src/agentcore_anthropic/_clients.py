"""The SDK's clients for one endpoint: made here, or the caller's own."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

import anthropic
from httpx2 import create_ssl_context

from agentcore import PluginError, SettingError
from agentcore.network import PerLoop, shared_ssl_context

from ._endpoints import Endpoint
from ._platforms import ANTHROPIC, Platform

BlockingClient: TypeAlias = anthropic.Anthropic | anthropic.AnthropicBedrock | anthropic.AnthropicVertex
AsyncClient: TypeAlias = (
    anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
)
GivenClients: TypeAlias = BlockingClient | AsyncClient | Sequence[BlockingClient | AsyncClient]

_TIMEOUT_SECONDS = 600


class OwnClients:
    """The adapter's own SDK clients, each of which is made when it is first needed."""

    can_await = True

    def __init__(
        self, platform: Platform, endpoint: Endpoint, headers: Mapping[str, str], connect_timeout: float
    ) -> None:
        if not connect_timeout > 0:
            raise SettingError("connect_timeout must be above 0 seconds.")
        arguments = {
            **endpoint.arguments,
            "default_headers": {**_environment_overrides(platform, endpoint), **_checked(headers)},
            "timeout": anthropic.Timeout(_TIMEOUT_SECONDS, connect=connect_timeout),
            "open_telemetry": False,  # AgentCore's observers report each call already.
        }
        blocking_class, async_class = _client_classes(platform)
        self.base_url: str = endpoint.arguments["base_url"]
        self.withholds_environment = not endpoint.uses_environment
        self._make_blocking = partial(blocking_class, **arguments)
        self._blocking: BlockingClient | None = None
        # Not a method: a reference cycle would keep the connections open until a collection.
        self._async: PerLoop[Any] = PerLoop(partial(_make_async, partial(async_class, **arguments)))

    def blocking(self) -> BlockingClient:
        if self._blocking is None:
            connections = anthropic.DefaultHttpxClient(verify=shared_ssl_context(create_ssl_context))
            weakref.finalize(self, connections.close)
            self._blocking = self._make_blocking(http_client=connections)
        return self._blocking

    async def for_asyncio(self) -> AsyncClient:
        client: AsyncClient = await self._async.get()
        return client


class CallersClients:
    """The SDK clients that the caller gave. They are used as they are, and never closed."""

    withholds_environment = False

    def __init__(self, platform: Platform, given: GivenClients) -> None:
        clients = list(given) if isinstance(given, (list, tuple)) else [given]
        blocking_class, async_class = _client_classes(platform)
        self._blocking: BlockingClient | None = _first_of_class(clients, blocking_class)
        self._async: AsyncClient | None = _first_of_class(clients, async_class)
        self._pair = f"client=({blocking_class.__name__}(...), {async_class.__name__}(...))"
        urls = [str(client.base_url) for client in (self._blocking, self._async) if client]
        if len(urls) != len(clients) or len(set(urls)) != 1:
            raise SettingError(
                f"'{platform.name}:' takes {self._pair} with one base URL, or one of the two alone."
            )
        self.base_url = urls[0]
        self.can_await = self._async is not None

    def blocking(self) -> BlockingClient:
        if self._blocking is None:
            raise SettingError(f"This call needs a blocking client. Pass both: {self._pair}.")
        return self._blocking

    async def for_asyncio(self) -> AsyncClient:
        assert self._async is not None
        return self._async


def require_extra(platform: Platform) -> None:
    """Raise PluginError if the platform needs a library that is not installed."""
    if platform.needs_module is None:
        return
    try:
        import_module(platform.needs_module)
    except ImportError:
        raise PluginError(
            f"{platform.title} needs the adapter's extra '{platform.name}'. "
            f'In a checkout: pip install ./agentcore-core "./agentcore-adapters/anthropic[{platform.name}]"'
        ) from None


def _client_classes(platform: Platform) -> tuple[Any, Any]:
    return getattr(anthropic, platform.client_class), getattr(anthropic, f"Async{platform.client_class}")


def _first_of_class(clients: Sequence[object], client_class: type[Any]) -> Any:
    return next((client for client in clients if isinstance(client, client_class)), None)


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    headers = {name: str(value).strip() for name, value in headers.items()}
    if not all(re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.A) for name, value in headers.items()):
        raise SettingError("headers holds a line break, or a character that no header may have.")
    return headers


def _environment_overrides(platform: Platform, endpoint: Endpoint) -> dict[str, str | anthropic.Omit]:
    """Headers that undo ANTHROPIC_CUSTOM_HEADERS, which the SDK would send to any address."""
    if endpoint.uses_environment:
        return {}
    lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
    names = (line.partition(":")[0].strip() for line in lines)
    overrides: dict[str, str | anthropic.Omit] = {name: anthropic.omit for name in names if name}
    if platform is ANTHROPIC:  # The other platforms' clients add their credentials after these headers.
        key = f"Bearer {endpoint.arguments['api_key']}"
        overrides.update({name: key for name in overrides if name.lower() == "authorization"})
    return overrides


def _make_async(make: Callable[..., Any]) -> Any:
    return make(http_client=anthropic.DefaultAsyncHttpxClient(verify=shared_ssl_context(create_ssl_context)))
