"""Carries requests over the google-genai SDK."""

from __future__ import annotations

import json
import math
import weakref
from collections.abc import AsyncGenerator, Generator, Mapping
from functools import cached_property
from typing import Any

import httpx2
from google import genai
from google.genai import types

from agentcore import SettingError

from . import _http
from ._endpoint import Endpoint
from ._failures import translating_failures

_DEFAULT_TIMEOUT_SECONDS = 600
_NO_KEY = "none"  # Given no key at all, the SDK would send the environment's.


class Transport:
    """The connections to one endpoint."""

    def __init__(self, endpoint: Endpoint, connect_timeout: float) -> None:
        self._endpoint = endpoint
        self._connect_timeout = connect_timeout

    def stream(self, model: str, contents: Any, config: Any) -> Generator[types.GenerateContentResponse]:
        """Send a request, and yield the events of its reply."""
        responses: list[httpx2.Response] = []
        with translating_failures(self._endpoint):
            events = self._client.models.generate_content_stream(
                model=model, contents=contents, config=config
            )
            try:
                with _http.collecting(responses):
                    first = next(events, None)
                if first is not None:
                    yield first
                    with translating_failures(self._endpoint, is_midway=True):
                        yield from events
            finally:
                for response in responses:
                    response.close()

    async def astream(
        self, model: str, contents: Any, config: Any
    ) -> AsyncGenerator[types.GenerateContentResponse]:
        """`stream` for asyncio."""
        responses: list[httpx2.Response] = []
        with translating_failures(self._endpoint):
            models = self._client.aio.models
            try:
                with _http.collecting(responses):
                    events = await models.generate_content_stream(
                        model=model, contents=contents, config=config
                    )
                    first = await anext(events, None)
                if first is not None:
                    yield first
                    with translating_failures(self._endpoint, is_midway=True):
                        async for event in events:
                            yield event
            finally:
                for response in responses:
                    await response.aclose()

    def embed(self, model: str, contents: Any, config: Any) -> list[list[float]]:
        with translating_failures(self._endpoint):
            reply = self._client.models.embed_content(model=model, contents=contents, config=config)
        return [embedding.values for embedding in reply.embeddings or () if embedding.values]

    def list_models(self) -> list[str]:
        with translating_failures(self._endpoint):
            return [model.name.rpartition("/")[2] for model in self._client.models.list() if model.name]

    def http_options(self, timeout: float | None, options: Mapping[str, Any] | None) -> dict[str, Any]:
        """The part of a config that sets the timeout, and merges the options into the request's body."""
        try:
            json.dumps(options)
        except (TypeError, ValueError) as error:
            raise SettingError(f"options must be JSON data, as in Google's REST API: {error}.") from None
        settings: dict[str, Any] = {"extra_body": dict(options)} if options else {}
        if timeout is None and self._endpoint.client:
            return settings
        seconds = _DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout
        if not 0 < seconds < math.inf:
            raise SettingError("timeout must be a number of seconds above 0.")
        # Through a caller's client the header does get sent, and must not end a reply that is still coming.
        deadline = {_http.SERVER_DEADLINE_HEADER: str(math.ceil(max(seconds, _DEFAULT_TIMEOUT_SECONDS)))}
        return {**settings, "timeout": math.ceil(seconds * 1000), "headers": deadline}

    @cached_property
    def _client(self) -> genai.Client:
        """The caller's SDK client, or else one of our own, which is made for the first request."""
        endpoint = self._endpoint
        if endpoint.client:
            return endpoint.client
        http_client = _http.Client(self._connect_timeout)
        weakref.finalize(self, http_client.close)
        return genai.Client(
            vertexai=endpoint.is_vertex,
            api_key=endpoint.key or (None if endpoint.is_vertex else _NO_KEY),
            credentials=endpoint.credentials,
            project=endpoint.project,
            location=endpoint.location,
            http_options=types.HttpOptions(
                base_url=endpoint.base_url,
                api_version=endpoint.api_version,
                httpx_client=http_client,
                httpx_async_client=_http.AsyncClient(self._connect_timeout),
                async_client_args={"ssl": _http.ssl_context()},  # Else it loads another, for its websockets.
            ),
        )
