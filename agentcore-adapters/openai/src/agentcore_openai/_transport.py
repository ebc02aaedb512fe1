"""Carries plain dicts over the SDK. Its typed events would only be turned back into those."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import openai

from ._body import BodyReader
from ._clients import CallersClients, Clients
from ._draining import adrain, drain
from ._failures import Failures
from ._preset import Preset

_ONE_TRY: openai.RequestOptions = {
    "security": {"bearer_auth": True},
    "max_retries": 0,  # The core retries.
    "follow_redirects": False,  # Every header but Authorization would follow, and the conversation too.
}


class Transport:
    """Posts a request, and yields the events of its reply. A reply that is not streamed is one event."""

    def __init__(self, preset: Preset, clients: Clients | CallersClients) -> None:
        self.failures = Failures(preset, clients.endpoint, clients.keys)
        self.can_await = clients.can_await
        self._clients = clients

    def post(self, path: str, body: dict[str, Any], timeout: float | None) -> Generator[Any, None, None]:
        client = self._clients.blocking()
        keywords = _keywords(body, timeout, client.timeout)
        reader = BodyReader(self.failures)
        with self._translating_failures(reader):
            with client.post(path, stream_cls=openai.Stream[object], **keywords) as stream:
                pieces = stream.response.iter_bytes()
                for piece in pieces:
                    yield from reader.feed(piece)
                    if reader.is_done:
                        drain(stream.response, pieces)
                        return
            yield from reader.finish()

    async def apost(
        self, path: str, body: dict[str, Any], timeout: float | None
    ) -> AsyncGenerator[Any, None]:
        client = await self._clients.for_asyncio()
        keywords = _keywords(body, timeout, client.timeout)
        reader = BodyReader(self.failures)
        with self._translating_failures(reader):
            async with await client.post(path, stream_cls=openai.AsyncStream[object], **keywords) as stream:
                pieces = stream.response.aiter_bytes()
                async for piece in pieces:
                    for event in reader.feed(piece):
                        yield event
                    if reader.is_done:
                        await adrain(pieces)
                        return
            for event in reader.finish():
                yield event

    def list_models(self) -> list[str]:
        with self._translating_failures(BodyReader(self.failures)):
            body = self._clients.blocking().get("models", cast_to=object, options=_ONE_TRY)
        models = body.get("data") if isinstance(body, dict) else body  # Together sends a bare list.
        if not isinstance(models, list):
            raise self.failures.unreadable()
        return [str(model["id"]) for model in models if isinstance(model, dict) and "id" in model]

    @contextmanager
    def _translating_failures(self, reader: BodyReader) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (translated := self.failures.raised(error, is_midway=reader.has_begun)) is None:
                raise
            raise translated from None  # The SDK's message may quote the key.


def _keywords(body: dict[str, Any], timeout: float | None, usual_timeout: Any) -> dict[str, Any]:
    """The arguments of the SDK's `post`, for one try that follows no redirect."""
    options = _ONE_TRY.copy()
    if timeout is not None:
        options["timeout"] = openai.Timeout(timeout, connect=getattr(usual_timeout, "connect", usual_timeout))
    return {"body": body, "cast_to": object, "stream": True, "options": options}
