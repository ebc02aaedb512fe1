"""The base class of models: one method to write, and the one place that retries."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from types import AsyncGeneratorType, CoroutineType
from typing import Any, TypeAlias

from .._threads import iterate_in_thread
from .chunks import Chunk, join_chunks
from .errors import ModelError
from .listening import Listener, find_listener
from .messages import Message, as_message
from .tools import Tool, Toolset

_NOT_CHUNKS: tuple[type, ...] = (Message, AsyncGeneratorType, CoroutineType)
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """What a model is asked. A setting that is None is left to the model.

    The sequences are neither copied nor checked, so that a call costs the same however long the chat.
    """

    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    _: KW_ONLY
    max_tokens: int | None = None
    temperature: float | None = None


Prompt: TypeAlias = ModelRequest | str | Message | Mapping[str, Any] | Sequence[Any]


class Model(ABC):
    """A chat model. Write `generate`, and get whole replies, streams, async and retries.

    Each call takes a `ModelRequest`, one message, or a list of what `as_message` reads. Keywords set the
    request's other fields: `model.invoke("Hi", max_tokens=20)`.
    """

    max_retries: int = 2
    """How often a rate limit or an outage is retried, as long as nothing of the reply was delivered."""

    @abstractmethod
    def generate(self, request: ModelRequest) -> Iterable[Chunk]:
        """Yield the reply in chunks, or raise a `ModelError`. It may run on several threads at once."""

    def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        """`generate` for asyncio. Unless overridden by an async generator, it runs that on a thread."""
        return iterate_in_thread(lambda: self.generate(request))

    def invoke(self, prompt: Prompt, /, **settings: Any) -> Message:
        """Return the whole reply."""
        chunks: list[Chunk] = []
        listener = find_listener()
        try:
            chunks.extend(self._stream(_as_request(prompt, settings), listener))
        except ModelError as error:
            _keep_partial(error, chunks)
            raise
        return join_chunks(chunks, id=listener and listener.reply_id)

    async def ainvoke(self, prompt: Prompt, /, **settings: Any) -> Message:
        """`invoke` for asyncio."""
        chunks: list[Chunk] = []
        listener = find_listener()
        try:
            async for chunk in self._astream(_as_request(prompt, settings), listener):
                chunks.append(chunk)
        except ModelError as error:
            _keep_partial(error, chunks)
            raise
        return join_chunks(chunks, id=listener and listener.reply_id)

    def stream(self, prompt: Prompt, /, **settings: Any) -> Generator[Chunk, None, None]:
        """Yield the reply's chunks as they arrive. Closing the stream stops the model."""
        return self._stream(_as_request(prompt, settings), find_listener())

    def astream(self, prompt: Prompt, /, **settings: Any) -> AsyncGenerator[Chunk, None]:
        """`stream` for asyncio."""
        return self._astream(_as_request(prompt, settings), find_listener())

    def _stream(self, request: ModelRequest, listener: Listener | None) -> Generator[Chunk, None, None]:
        retries, delivered = 0, False
        while True:
            chunks = None
            try:
                chunks = self.generate(request)
                if type(chunks) in _NOT_CHUNKS:
                    raise TypeError(
                        f"{type(self).__name__}.generate must be a plain generator that yields text. "
                        "For async code, write agenerate as well."
                    )
                for chunk in chunks:
                    if chunk:
                        delivered = True
                        if listener:
                            listener.hear(chunk)
                        yield chunk
                return
            except ModelError as error:
                if (wait := _retry_wait(self, error, retries, delivered)) is None:
                    raise
            finally:
                if close := getattr(chunks, "close", None):
                    close()
            retries += 1
            time.sleep(wait)

    async def _astream(self, request: ModelRequest, listener: Listener | None) -> AsyncGenerator[Chunk, None]:
        import asyncio

        retries, delivered = 0, False
        while True:
            chunks = None
            try:
                chunks = self.agenerate(request)
                async for chunk in chunks:
                    if chunk:
                        delivered = True
                        if listener:
                            listener.hear(chunk)
                        yield chunk
                return
            except ModelError as error:
                if (wait := _retry_wait(self, error, retries, delivered)) is None:
                    raise
            finally:
                if close := getattr(chunks, "aclose", None):
                    await close()
            retries += 1
            await asyncio.sleep(wait)


def _retry_wait(model: Model, error: ModelError, retries: int, delivered: bool) -> float | None:
    """The seconds to wait before trying again, or None to give up."""
    if delivered or not error.retryable or retries >= model.max_retries:
        return None
    if error.retry_after is not None:
        return max(error.retry_after, 0.0) if error.retry_after <= _LONGEST_WAIT_SECONDS else None
    from random import SystemRandom  # Not the shared generator: a retry must not shift a seeded program.

    return min(_FIRST_WAIT_SECONDS * 2.0**retries, _LONGEST_WAIT_SECONDS) * SystemRandom().uniform(0.75, 1.25)


def _keep_partial(error: ModelError, chunks: list[Chunk]) -> None:
    if chunks:
        error.partial = replace(join_chunks(chunks), status="incomplete")


def _as_request(prompt: Prompt, settings: dict[str, Any]) -> ModelRequest:
    if "tools" in settings:
        settings["tools"] = tuple(Toolset(settings["tools"]))
    if isinstance(prompt, ModelRequest):
        return replace(prompt, **settings) if settings else prompt
    is_pair = isinstance(prompt, tuple) and len(prompt) == 2 and isinstance(prompt[0], str)
    if isinstance(prompt, Sequence) and not isinstance(prompt, str) and not is_pair:
        return ModelRequest(tuple(map(as_message, prompt)), **settings)
    return ModelRequest((as_message(prompt),), **settings)
