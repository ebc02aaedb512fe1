"""Carries plain dicts over the SDK. Its typed events would only be turned back into those."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2

from agentcore.network import origin_of

from ._clients import CallersClients, OwnClients
from ._failures import Failures
from ._platforms import BEDROCK, VERTEX, Platform

_PATH = "/v1/messages"  # The clients of Bedrock and Vertex AI rewrite it.


@dataclass(slots=True)
class _Progress:
    """How far a response has come."""

    has_begun: bool = False
    has_ended: bool = False

    def note(self, event: object) -> None:
        self.has_begun = True
        if isinstance(event, dict) and event.get("type") == "message_stop":
            self.has_ended = True


class Transport:
    """Posts a request, and yields the events of its response. One that is not streamed is one event.

    A response is read to its end, so that its connection serves the next request.
    """

    def __init__(self, platform: Platform, clients: OwnClients | CallersClients) -> None:
        origin = origin_of(clients.base_url)
        self.address = origin.address if origin else ""
        """The host and port, which are all of the URL that is safe to print."""
        self.failures = Failures(platform, self.address, clients.withholds_environment)
        self.can_await = clients.can_await
        self._platform = platform
        self._clients = clients

    def post(self, body: Mapping[str, Any], timeout: float | None) -> Generator[Any, None, None]:
        client = self._clients.blocking()
        keywords = self._keywords(body, timeout, client.timeout)
        with (
            self._translating_failures() as progress,
            client.post(_PATH, stream_cls=anthropic.Stream[object], **keywords) as stream,
        ):
            if _is_whole(stream.response):
                yield json.loads(stream.response.read())
                return
            for event in stream:
                progress.note(event)
                yield event

    async def apost(self, body: Mapping[str, Any], timeout: float | None) -> AsyncGenerator[Any, None]:
        client = await self._clients.for_asyncio()
        keywords = self._keywords(body, timeout, client.timeout)
        with self._translating_failures() as progress:
            async with await client.post(
                _PATH, stream_cls=anthropic.AsyncStream[object], **keywords
            ) as stream:
                if _is_whole(stream.response):
                    yield json.loads(await stream.response.aread())
                    return
                async for event in stream:
                    progress.note(event)
                    yield event

    def list_models(self) -> list[str]:
        options: anthropic.RequestOptions = {
            "params": {"limit": 1000},  # The largest page.
            "max_retries": 0,
            "follow_redirects": False,
        }
        with self._translating_failures():
            body = self._clients.blocking().get("/v1/models", cast_to=object, options=options)
        models = body.get("data") if isinstance(body, dict) else None
        if not isinstance(models, list):
            raise self.failures.unreadable()
        return [str(model["id"]) for model in models if isinstance(model, dict) and "id" in model]

    def _keywords(self, body: Mapping[str, Any], timeout: float | None, usual_timeout: Any) -> dict[str, Any]:
        """The arguments of the SDK's `post`, for one try that follows no redirect."""
        options: dict[str, Any] = {
            "max_retries": 0,  # The core retries.
            "follow_redirects": False,  # Every header but Authorization would follow, and the conversation.
        }
        if timeout is not None:
            connect_timeout = getattr(usual_timeout, "connect", usual_timeout)
            options["timeout"] = anthropic.Timeout(timeout, connect=connect_timeout)

        # The SDK's version of the API has no sampling, and Bedrock refuses that version for older models.
        has_sampling = not body.keys().isdisjoint(("temperature", "top_k", "top_p"))
        if self._platform is BEDROCK:
            body = {"anthropic_version": "bedrock-2023-05-31", **body}
        elif has_sampling and self._platform is VERTEX:
            body = {"anthropic_version": "vertex-2023-10-16", **body}
        elif has_sampling:
            options["headers"] = {"anthropic-version": "2023-06-01"}
        return {"body": body, "cast_to": object, "stream": True, "options": options}

    @contextmanager
    def _translating_failures(self) -> Iterator[_Progress]:
        progress = _Progress()
        try:
            yield progress
        except Exception as error:
            if progress.has_ended:  # The reply is whole, and only its connection is lost.
                return
            if (translated := self.failures.raised(error, is_midway=progress.has_begun)) is None:
                raise
            raise translated from None  # The SDK's message may quote the key.


def _is_whole(response: httpx2.Response) -> bool:
    """Whether a response is one document and no stream, as from a proxy that does not stream."""
    return response.headers.get("content-type", "").startswith(("application/json", "text/html"))
