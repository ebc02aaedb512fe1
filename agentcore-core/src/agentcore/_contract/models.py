"""The base class of models: one method to write, and the one place that retries."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from types import AsyncGeneratorType, CoroutineType
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore._concurrency.os_threads import iterate_in_thread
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
    """A chat model. A subclass writes `generate`, and gets whole replies, streams, async calls and retries.

    Example:
        class Echo(Model):
            def generate(self, request):
                yield request.messages[-1].text

        assert Echo().invoke("Hi", max_tokens=20).text == "Hi"
    """

    name: str = ""
    """The provider's name for it, as in a spec after the colon."""
    provider: str = ""
    """Who serves it, for traces: "openai", say."""
    capabilities: Capabilities = Capabilities()
    max_retries: int = 2
    """How often a rate limit or an outage is retried, as long as nothing of the reply was delivered."""
    _request_defaults: Mapping[str, Any] = EMPTY_DICT
    _is_observed = True
    """Whether observers are told of its calls."""

    def __init__(self, **settings: Unpack[ModelSettings]) -> None:
        """Take the settings that all adapters share. A subclass that wants none need not call this.

        Args:
            **settings: `max_retries`, `capabilities`, and defaults for a request's fields, such as
                `temperature`. `ModelSettings` lists them.

        Raises:
            SettingError: A setting is unknown.
        """
        if unknown := settings.keys() - ModelSettings.__annotations__.keys():
            raise SettingError(f"{type(self).__name__} has no setting {min(unknown)!r}.")
        self.max_retries = settings.pop("max_retries", self.max_retries)
        self.capabilities = settings.pop("capabilities", self.capabilities)
        self._request_defaults = {key: value for key, value in settings.items() if value is not None}

    @abstractmethod
    def generate(self, request: ModelRequest) -> Iterable[Chunk]:
        """Ask the provider once, and yield the reply in chunks. It may run on several OS threads at once.

        Args:
            request: The request, with the model's defaults filled in, and checked against its capabilities.

        Raises:
            ModelError: The provider failed. It is retried if it is `retryable` and nothing was delivered.
        """

    def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        """`generate` for asyncio. Unless an async generator overrides it, it runs that on an OS thread."""
        return iterate_in_thread(type(self), lambda: self.generate(request))

    def count_tokens(self, message: Message) -> int:
        """Return how many tokens a message takes. Unless overridden, it is a generous estimate by size."""
        text = message.text + "".join(f"{call.name}{call.args}" for call in message.tool_calls)
        size = len(text) if text.isascii() else len(text.encode(errors="replace"))
        tokens = _TOKENS_PER_MESSAGE + math.ceil(size / _BYTES_PER_TOKEN)
        if not isinstance(message.content, str):
            tokens += _TOKENS_PER_ATTACHMENT * sum(type(part) is not str for part in message.parts)
        return tokens

    def invoke(self, prompt: Prompt, /, **settings: Any) -> Message:
        """Ask the model, and return its whole reply.

        Args:
            prompt: A `ModelRequest`, a rendered prompt, one message, or a list of what `as_message` reads.
            **settings: The request's other fields, such as `tools` or `max_tokens`.

        Raises:
            ModelError: The call failed after its retries, or needs what the model lacks. The error's
                `partial` has what had arrived of the reply.
            SettingError: `tool_choice` names no tool of the request, or `output_schema` is not a dict.
        """
        call = ModelCall(self, as_request(prompt, settings), find_listener())
        for _ in self._stream(call):
            pass
        return call.reply()

    async def ainvoke(self, prompt: Prompt, /, **settings: Any) -> Message:
        """`invoke` for asyncio."""
        call = ModelCall(self, as_request(prompt, settings), find_listener())
        async for _ in self._astream(call):
            pass
        return call.reply()

    def stream(self, prompt: Prompt, /, **settings: Any) -> Generator[Chunk, None, None]:
        """Yield the reply's chunks as they arrive. Closing the stream stops the model.

        The arguments and the errors are those of `invoke`.
        """
        return self._stream(ModelCall(self, as_request(prompt, settings), find_listener()))

    def astream(self, prompt: Prompt, /, **settings: Any) -> AsyncGenerator[Chunk, None]:
        """`stream` for asyncio."""
        return self._astream(ModelCall(self, as_request(prompt, settings), find_listener()))

    def _stream(self, call: ModelCall) -> Generator[Chunk, None, None]:
        """Yield the chunks of `generate`, and start it again after a failure that may be retried."""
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

    async def _astream(self, call: ModelCall) -> AsyncGenerator[Chunk, None]:
        """`_stream` for asyncio."""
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


class ModelCall:
    """One call to a model, across its retries: the request, the chunks so far, and who is told of them.

    It does no waiting, so that blocking and async calls share it. It is entered for as long as the call
    lasts.
    """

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
        parent = current_span.get()
        model = self._model
        if parent and model._is_observed:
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
        """Add a chunk to the reply, and return whether the caller should get it."""
        if type(chunk) is ToolCall and self._has_delivered_call(chunk):
            return False
        if self._listener:
            self._listener.hear(chunk)  # Even empty text, which gives it the chance to cancel.
        if not chunk:
            return False
        self._chunks.append(chunk)
        return True

    def _has_delivered_call(self, call: ToolCall) -> bool:
        """Whether the reply has this tool call already. One that is listed twice must not run twice."""
        return bool(call.id) and any(
            type(earlier) is ToolCall
            and (earlier.id, earlier.name, earlier.args) == (call.id, call.name, call.args)
            for earlier in self._chunks
        )

    def wait_after(self, error: ModelError) -> float:
        """Return the seconds until the next try, or raise the error if there is to be none."""
        wait = None if self.has_delivered else retry_wait(error, self._retries, self._model.max_retries)
        if wait is None:
            raise error
        self._retries += 1
        return wait

    def reply(self) -> Message:
        """Return the message that the chunks so far add up to."""
        return join_chunks(self._chunks, id=self._listener.reply_id if self._listener else None)


def as_request(prompt: Prompt, settings: dict[str, Any]) -> ModelRequest:
    """Make a request of the arguments of `Model.invoke`."""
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
    """Return the request as `generate` gets it: with the model's defaults, and checked against it."""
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
    """Fill the fields that the request leaves at None. Options are merged, and the request's win."""
    changes = {key: value for key, value in defaults.items() if getattr(request, key) is None}
    if request.options and "options" in defaults:
        changes["options"] = {**defaults["options"], **request.options}
    return as_request(request, changes)
