"""The model: a request goes out as Chat Completions, and the streamed reply comes back as chunks."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from typing import Any

from agentcore import Chunk, Model, ModelRequest, SettingError
from agentcore.chat_completions import StreamDecoder, decode_stream, encode_request

from ._endpoint import find_endpoint


class OpenAIModel(Model):
    """A model of OpenAI's, or of a compatible server.

    `base_url` defaults to OPENAI_BASE_URL, and `api_key` to OPENAI_API_KEY. `timeout` is the longest silence
    in a reply, in seconds. `max_tokens` and `temperature` apply to requests that don't set their own.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        timeout: float = 600.0,
        connect_timeout: float = 2.5,
        max_retries: int = Model.max_retries,
    ) -> None:
        if not name.strip():
            raise SettingError("Name the model after the colon: 'openai:MODEL'.")
        self.name = name.strip()
        self.max_retries = max_retries
        self._endpoint = find_endpoint(base_url, api_key)
        defaults = {"max_tokens": max_tokens, "temperature": temperature}
        self._defaults = {key: value for key, value in defaults.items() if value is not None}

        from ._transport import Transport  # The SDK is slow to import, and listing plugins doesn't need it.

        self._transport = Transport(self._endpoint, timeout=timeout, connect_timeout=connect_timeout)

    def __repr__(self) -> str:
        return f"<OpenAIModel {self.name!r} at {self._endpoint.address}>"

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        with closing(self._transport.post(self._body(request))) as events:
            yield from decode_stream(events, self._transport.source)

    async def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        decoder = StreamDecoder(self._transport.source)
        async with aclosing(self._transport.apost(self._body(request))) as events:
            async for event in events:
                for chunk in decoder.feed(event):
                    yield chunk
        for chunk in decoder.finish():
            yield chunk

    def _body(self, request: ModelRequest) -> dict[str, Any]:
        body = {"model": self.name, **self._defaults, **encode_request(request)}
        # OpenAI's reasoning models take only the newer name, which other servers may silently ignore.
        if self._endpoint.is_openai and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body
