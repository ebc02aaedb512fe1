"""Carries request dicts over the openai SDK, and turns its failures into AgentCore's errors."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Generator
from functools import cached_property
from typing import Any

import openai

import agentcore
from agentcore.chat_completions import decode_error

from ._endpoint import Endpoint

_PATH = "/chat/completions"
_NO_KEY = "none"  # Given no key at all, the SDK would send the environment's.
# Asking for `object` gives plain dicts; the SDK's typed chunks would only be turned back into those.
_POST: dict[str, Any] = {"cast_to": object, "stream": True, "options": {"security": {"bearer_auth": True}}}
_FAILURES = (openai.APIError, json.JSONDecodeError, UnicodeError)

_Lease = AsyncGenerator[openai.AsyncOpenAI, None]


class Transport:
    """The connections to one endpoint."""

    def __init__(self, endpoint: Endpoint, *, timeout: float, connect_timeout: float) -> None:
        self.source = "OpenAI" if endpoint.is_openai else f"The server at {endpoint.address}"
        self._endpoint = endpoint
        self._async_clients: dict[asyncio.AbstractEventLoop, tuple[openai.AsyncOpenAI, _Lease]] = {}
        self._client_settings: dict[str, Any] = {
            "base_url": endpoint.base_url,
            "api_key": endpoint.key or _NO_KEY,
            "default_headers": _header_overrides(endpoint),
            "timeout": openai.Timeout(timeout, connect=connect_timeout),
            "max_retries": 0,  # agentcore.Model retries.
        }

    def post(self, body: dict[str, Any]) -> Generator[Any, None, None]:
        """Send a request, and yield the events of its reply."""
        try:
            with self._client.post(_PATH, body=body, stream_cls=openai.Stream[object], **_POST) as stream:
                if _may_be_a_document(stream.response):
                    self._check_is_stream(stream.response.read())
                yield from stream
        except _FAILURES as error:
            raise self._translate(error) from None  # The SDK's message may quote the key.

    async def apost(self, body: dict[str, Any]) -> AsyncGenerator[Any, None]:
        """`post` for asyncio."""
        client = await self._async_client()
        try:
            stream = await client.post(_PATH, body=body, stream_cls=openai.AsyncStream[object], **_POST)
            async with stream:
                if _may_be_a_document(stream.response):
                    self._check_is_stream(await stream.response.aread())
                async for event in stream:
                    yield event
        except _FAILURES as error:
            raise self._translate(error) from None

    @cached_property
    def _client(self) -> openai.OpenAI:
        return openai.OpenAI(**self._client_settings)

    async def _async_client(self) -> openai.AsyncOpenAI:
        """The running loop's client: a connection cannot move to another loop."""
        clients, loop = self._async_clients, asyncio.get_running_loop()
        if loop not in clients:
            for other in list(clients):
                if other.is_closed():
                    clients.pop(other, None)
            lease = _lease(openai.AsyncOpenAI(**self._client_settings))
            clients[loop] = await anext(lease), lease
        return clients[loop][0]

    def _check_is_stream(self, content: bytes) -> None:
        """Some servers and proxies answer 200 with an error, or with a web page."""
        if content.lstrip().startswith((b"data:", b"event:", b":")):
            return
        document = json.loads(content)
        if isinstance(document, dict) and document.get("error"):
            raise self._with_advice(decode_error(document, self.source, key=self._endpoint.key))
        raise self._not_a_stream()

    def _translate(self, error: Exception) -> agentcore.ModelError:
        source, key = self.source, self._endpoint.key
        if isinstance(error, openai.APIStatusError):
            status, headers = error.status_code, error.response.headers
            return self._with_advice(
                decode_error(error.body, source, status=status, headers=headers, key=key), status
            )
        if isinstance(error, openai.APITimeoutError):  # Not retried: each try would take as long again.
            return agentcore.UnavailableError(
                f"{source} did not answer in time. Check the address, or raise timeout or connect_timeout.",
                retryable=False,
            )
        if isinstance(error, openai.APIConnectionError):
            return agentcore.UnavailableError(
                f"{source} cannot be reached, or hung up{_system_reason(error)}. "
                "Check the network, and the address in OPENAI_BASE_URL or base_url."
            )
        if isinstance(error, openai.APIError):
            return self._with_advice(decode_error(error.body, source, key=key))
        if isinstance(error, UnicodeEncodeError):
            return agentcore.ModelError(
                "The conversation holds text that is not valid Unicode. Send it as UTF-8."
            )
        return self._not_a_stream()

    def _with_advice(self, error: agentcore.ModelError, status: int | None = None) -> agentcore.ModelError:
        if isinstance(error, agentcore.AuthenticationError):
            setting = "OPENAI_API_KEY or api_key" if self._endpoint.uses_environment else "api_key"
            error.args = (f"{error} {'Check' if self._endpoint.key else 'Set'} {setting}.",)
        elif status == 404:
            error.args = (f"{error} Check the model's name, and the base URL, which usually ends in /v1.",)
        return error

    def _not_a_stream(self) -> agentcore.ModelError:
        return agentcore.ModelError(
            f"{self.source} did not stream Chat Completions. Check the base URL, which usually ends in /v1."
        )


async def _lease(client: openai.AsyncOpenAI) -> _Lease:
    """Ties a client to the running loop, which closes its open async generators before it ends."""
    async with client:
        yield client


def _may_be_a_document(response: Any) -> bool:
    return bool(response.headers.get("content-type", "").startswith(("application/json", "text/html")))


def _header_overrides(endpoint: Endpoint) -> dict[str, str | openai.Omit]:
    """The SDK would send the environment's account details to any address."""
    if endpoint.uses_environment:
        return {}
    custom = [
        line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    ]
    names = ["OpenAI-Organization", "OpenAI-Project", *custom]
    withheld = {name: openai.omit for name in names if name and name.lower() != "authorization"}
    return {**withheld, "Authorization": f"Bearer {endpoint.key or _NO_KEY}"}


def _system_reason(error: BaseException) -> str:
    """What the operating system said, such as "Connection refused". Only its words cannot hold a key."""
    reason = ""
    cause: BaseException | None = error
    for _ in range(10):
        if isinstance(cause, OSError) and cause.strerror:
            reason = f" ({cause.strerror})"
        cause = cause and (cause.__cause__ or cause.__context__)
    return reason
