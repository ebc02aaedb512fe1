"""Carries plain dicts over the SDK. Its typed events would only be turned back into those."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Generator
from typing import Any

import openai

from ._clients import CallersClients, Clients
from ._failures import CAUGHT, Failures
from ._preset import Preset


class Transport:
    """Posts a request, and yields the events of its reply. A reply that is not streamed is one event."""

    def __init__(self, preset: Preset, clients: Clients | CallersClients) -> None:
        self.failures = Failures(preset, clients.endpoint, clients.keys)
        self.can_await = clients.can_await
        self._clients = clients

    def post(self, path: str, body: dict[str, Any], timeout: float | None) -> Generator[Any, None, None]:
        client = self._clients.blocking()
        keywords = _keywords(body, timeout, client.timeout)
        try:
            with client.post(path, stream_cls=openai.Stream[object], **keywords) as stream:
                if _may_be_whole(stream.response) and (whole := self._whole(stream.response.read())):
                    yield whole
                else:
                    yield from stream
        except CAUGHT as error:
            raise self.failures.raised(error) from None  # The SDK's message may quote the key.

    async def apost(
        self, path: str, body: dict[str, Any], timeout: float | None
    ) -> AsyncGenerator[Any, None]:
        client = await self._clients.for_asyncio()
        keywords = _keywords(body, timeout, client.timeout)
        try:
            async with await client.post(path, stream_cls=openai.AsyncStream[object], **keywords) as stream:
                if _may_be_whole(stream.response) and (whole := self._whole(await stream.response.aread())):
                    yield whole
                else:
                    async for event in stream:
                        yield event
        except CAUGHT as error:
            raise self.failures.raised(error) from None

    def _whole(self, content: bytes) -> dict[str, Any] | None:
        """None for a mislabelled stream. Some servers and proxies answer 200 with an error, or a web page."""
        if content.lstrip().startswith((b"data:", b"event:", b":")):
            return None
        document = json.loads(content)
        if isinstance(document, dict) and document.get("error"):
            raise self.failures.reported(document["error"])
        if not isinstance(document, dict) or document.keys().isdisjoint(("choices", "output", "data")):
            raise self.failures.unreadable()
        return document


def _keywords(body: dict[str, Any], timeout: float | None, usual_timeout: Any) -> dict[str, Any]:
    options: dict[str, Any] = {
        "security": {"bearer_auth": True},
        "max_retries": 0,  # The core retries.
        "follow_redirects": False,  # Every header but Authorization would follow, and the conversation too.
    }
    if timeout is not None:
        options["timeout"] = openai.Timeout(timeout, connect=getattr(usual_timeout, "connect", usual_timeout))
    return {"body": body, "cast_to": object, "stream": True, "options": options}


def _may_be_whole(response: Any) -> bool:
    return bool(response.headers.get("content-type", "").startswith(("application/json", "text/html")))
