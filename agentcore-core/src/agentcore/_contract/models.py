"""The base class of models: one method to write, and the one place that retries."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from types import AsyncGeneratorType, CoroutineType
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore._concurrency.bridges import iterate_in_thread
from agentcore._contract.chunks import Chunk, join_chunks
from agentcore._contract.cleaning import cleaned
from agentcore._contract.errors import ModelError, SettingError
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.listening import Listener, find_listener
from agentcore._contract.messages import Message, ToolCall, Usage, as_message
from agentcore._contract.observing import Span, current_span
from agentcore._contract.requests import Capabilities, ModelRequest, ModelSettings, check_request
from agentcore._contract.retrying import retry_wait
from agentcore._contract.toolsets import Toolset

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt: TypeAlias = Any
"""A ModelRequest, a rendered prompt, one message, or a list of what `as_message` reads."""

_NOT_CHUNKS: tuple[type, ...] = (Message, AsyncGeneratorType, CoroutineType)
_BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_ATTACHMENT = 1000


class Model(ABC):
    """A chat model. Write `generate`, and get whole replies, streams, async and retries.

    Each call takes a `ModelRequest`, a rendered prompt, one message, or a list of what `as_message` reads.
    Keywords set the request's other fields: `model.invoke("Hi", max_tokens=20)`.
    """

    name: str = ""
    provider: str = ""
    """Who serves it, for traces: "openai", say."""
    capabilities: Capabilities = Capabilities()
    max_retries: int = 2
    """How often a rate limit or an outage is retried, as long as nothing of the reply was delivered."""
    _request_defaults: Mapping[str, Any] = EMPTY_DICT
    _is_observed = True

    def __init__(self, **settings: Unpack[ModelSettings]) -> None:
        """A subclass need not call this. One that does gets the settings that all adapters share."""
        for key in settings.keys() - ModelSettings.__annotations__.keys():
            raise SettingError(f"{type(self).__name__} has no setting {key!r}.")
        self.max_retries = settings.pop("max_retries", self.max_retries)
        self.capabilities = settings.pop("capabilities", self.capabilities)
        self._request_defaults = {key: value for key, value in settings.items() if value is not None}

    @abstractmethod
    def generate(self, request: ModelRequest) -> Iterable[Chunk]:
        """Yield the reply in chunks, or raise a `ModelError`. It may run on several threads at once."""

    def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        """`generate` for asyncio. Unless overridden by an async generator, it runs that on a thread."""
        return iterate_in_thread(lambda: self.generate(request))

    def count_tokens(self, message: Message) -> int:
        """What a message takes of the context. Unless overridden, a generous estimate from its size."""
        text = message.text + "".join(f"{call.name}{call.args}" for call in message.tool_calls)
        size = len(text) if text.isascii() else len(text.encode(errors="replace"))
        extra = 0 if isinstance(message.content, str) else sum(type(p) is not str for p in message.parts)
        return _TOKENS_PER_MESSAGE + -(-size // _BYTES_PER_TOKEN) + extra * _TOKENS_PER_ATTACHMENT

    def invoke(self, prompt: Prompt, /, **settings: Any) -> Message:
        """Return the whole reply."""
        call = _Call(self, as_request(prompt, settings), find_listener())
        for _ in self._stream(call):
            pass
        return call.reply()

    async def ainvoke(self, prompt: Prompt, /, **settings: Any) -> Message:
        """`invoke` for asyncio."""
        call = _Call(self, as_request(prompt, settings), find_listener())
        async for _ in self._astream(call):
            pass
        return call.reply()

    def stream(self, prompt: Prompt, /, **settings: Any) -> Generator[Chunk, None, None]:
        """Yield the reply's chunks as they arrive. Closing the stream stops the model."""
        return self._stream(_Call(self, as_request(prompt, settings), find_listener()))

    def astream(self, prompt: Prompt, /, **settings: Any) -> AsyncGenerator[Chunk, None]:
        """`stream` for asyncio."""
        return self._astream(_Call(self, as_request(prompt, settings), find_listener()))

    def _stream(self, call: _Call) -> Generator[Chunk, None, None]:
        with call:
            while True:
                chunks = None
                try:
                    chunks = self.generate(call.request)
                    if type(chunks) in _NOT_CHUNKS:
                        raise TypeError(
                            f"{type(self).__name__}.generate must be a plain generator that yields text. "
                            "For async code, write agenerate as well."
                        )
                    for chunk in chunks:
                        if call.accept(chunk):
                            yield chunk
                    return
                except ModelError as error:
                    wait = call.wait_after(error)
                finally:
                    if close := getattr(chunks, "close", None):
                        close()
                time.sleep(wait)

    async def _astream(self, call: _Call) -> AsyncGenerator[Chunk, None]:
        import asyncio

        with call:
            while True:
                chunks = None
                try:
                    chunks = self.agenerate(call.request)
                    async for chunk in chunks:
                        if call.accept(chunk):
                            yield chunk
                    return
                except ModelError as error:
                    wait = call.wait_after(error)
                finally:
                    if close := getattr(chunks, "aclose", None):
                        await close()
                await asyncio.sleep(wait)


class _Call:
    """All of one call but the waiting, so that blocking and async calls share it."""

    def __init__(self, model: Model, request: ModelRequest, listener: Listener | None) -> None:
        self._model = model
        self._listener = listener
        self._retries = 0
        self._span: Span | None = None
        self._chunks: list[Chunk] = []
        self.request = prepared(model, self._cleaned(request))

    def _cleaned(self, request: ModelRequest) -> ModelRequest:
        return cleaned(request, self._model.capabilities)

    def __enter__(self) -> None:
        if (parent := current_span.get()) and (model := self._model)._is_observed:
            self._span = parent.open("model", model.name or type(model).__name__, model, self.request)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModelError) and self._chunks:
            error.partial = replace(self.reply(), status="incomplete")
        if self._span:
            try:
                reply = None if error else self.reply()
            except TypeError as unknown_chunk:
                error = unknown_chunk
                reply = None
            self._span.close(error, reply)

    @property
    def has_delivered(self) -> bool:
        """Whether the caller has seen something that another try would repeat."""
        return any(type(chunk) is not Usage for chunk in self._chunks)

    def accept(self, chunk: Chunk) -> bool:
        if type(chunk) is ToolCall and self._has_delivered_call(chunk):
            return False
        if self._listener:
            self._listener.hear(chunk)  # Even empty text, which gives it the chance to cancel.
        if not chunk:
            return False
        self._chunks.append(chunk)
        return True

    def _has_delivered_call(self, call: ToolCall) -> bool:
        """A call that is listed twice under one id is one call, and must not run twice."""
        return bool(call.id) and any(
            type(earlier) is ToolCall
            and (earlier.id, earlier.name, earlier.args) == (call.id, call.name, call.args)
            for earlier in self._chunks
        )

    def wait_after(self, error: ModelError) -> float:
        """The seconds until the next try. Raises the error if there is to be none."""
        if self.has_delivered or (wait := retry_wait(error, self._retries, self._model.max_retries)) is None:
            raise error
        self._retries += 1
        return wait

    def reply(self) -> Message:
        return join_chunks(self._chunks, id=self._listener and self._listener.reply_id)


def as_request(prompt: Prompt, settings: dict[str, Any]) -> ModelRequest:
    if not settings and isinstance(prompt, ModelRequest):
        return prompt
    if "tools" in settings:
        settings["tools"] = tuple(Toolset(settings["tools"]))
    if isinstance(settings.get("stop"), str):
        settings["stop"] = [settings["stop"]]
    if isinstance(prompt, ModelRequest):
        return replace(prompt, **settings)
    if hasattr(prompt, "to_model_input"):  # A rendered prompt.
        prompt = prompt.as_messages() if hasattr(prompt, "as_messages") else prompt.text
    is_pair = isinstance(prompt, tuple) and len(prompt) == 2 and isinstance(prompt[0], str)
    if isinstance(prompt, Sequence) and not isinstance(prompt, str) and not is_pair:
        messages = tuple(map(as_message, prompt))
    else:
        messages = (as_message(prompt),)
    return ModelRequest(messages, **settings)


def prepared(model: Model, request: ModelRequest) -> ModelRequest:
    """The request as `generate` gets it: with the model's defaults, and checked against its capabilities."""
    if request.output_schema is not None and not isinstance(request.output_schema, Mapping):
        raise SettingError(
            "output_schema is a JSON Schema, as a dict. Of a pydantic class, give .model_json_schema(). "
            "To get an instance back, use ChatAgent(model, output=THE_CLASS)."
        )
    if model._request_defaults:
        request = _with_defaults(request, model._request_defaults)
    check_request(model, request)
    return request


def _with_defaults(request: ModelRequest, defaults: Mapping[str, Any]) -> ModelRequest:
    changes = {key: value for key, value in defaults.items() if getattr(request, key) is None}
    if request.options and "options" in defaults:
        changes["options"] = {**defaults["options"], **request.options}
    return as_request(request, changes)
