"""The base class of models: one method to write, and the one place that retries."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Mapping
from types import AsyncGeneratorType, CoroutineType
from typing import TYPE_CHECKING, Any

from agentcore._concurrency.os_threads import iterate_in_thread
from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Chunk
from agentcore._contract.dialects import SchemaDialect
from agentcore._contract.errors import ModelError, SettingError
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.listening import find_listener
from agentcore._contract.messages import Message
from agentcore._contract.model_calls import ModelCall, Prompt, as_request
from agentcore._contract.requests import Capabilities, ModelRequest, ModelSettings

if TYPE_CHECKING:
    from typing_extensions import Unpack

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
    """Who serves it, for traces and prices: "openai", say."""
    capabilities: Capabilities = Capabilities()
    schema_dialect: SchemaDialect | None = SchemaDialect()
    """What its provider takes in a tool's schema. With None, `generate` gets the schemas unchanged."""
    max_retries: int = 2
    """How often a rate limit or an outage is retried, as long as nothing of the reply was delivered."""
    _request_defaults: Mapping[str, Any] = EMPTY_DICT
    _is_observed = True
    """Whether its calls are recorded, and observers told of them."""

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

        A call that is yielded again with the same id, name and arguments is dropped. So is empty text, which
        a model can yield during a silence to let a streaming graph cancel it. Yield the input's `Usage`
        early, since a stream may be stopped.

        Args:
            request: The request, with the model's defaults filled in, and checked against its capabilities.

        Raises:
            ModelError: The provider failed. It is retried if it is `retryable` and nothing was delivered.
        """

    def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        """`generate` for asyncio. Unless an async generator overrides it, it runs that on an OS thread."""
        return iterate_in_thread(type(self), lambda: self.generate(request))

    def why_unreadable(self, attachment: Attachment, request: ModelRequest) -> str | None:
        """Say why the provider would refuse an attachment and what to do, or return None if it takes it.

        `generate` never gets such an attachment. In the user's new message it raises UnsupportedError with
        these words, and elsewhere it becomes a note. This is asked again before a retry, so a model may
        learn from a refusal. It is not asked about a text file, or about what `capabilities` excludes.

        Args:
            attachment: An image or a file, under its true media type.
            request: The request that holds it, with the model's defaults filled in.
        """
        return None

    def count_tokens(self, message: Message) -> int:
        """Return how many tokens a message takes. Unless overridden, it is a generous estimate by size.

        The estimate is a token for 3 bytes of text, 4 for the message, and 1,000 for each attachment that is
        not text.
        """
        text = message.text + "".join(f"{call.name}{call.args}" for call in message.tool_calls)
        tokens = _TOKENS_PER_MESSAGE + _text_tokens(text)
        if not isinstance(message.content, str):
            tokens += sum(_attached_tokens(part) for part in message.parts if type(part) is not str)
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
                        yield from call.receive(chunk)
                    yield from call.finish()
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
            if call.meter:
                await call.meter.prepare()
            while True:
                chunks = None
                try:
                    chunks = self.agenerate(call.request)
                    async for chunk in chunks:
                        for delivered in call.receive(chunk):
                            yield delivered
                    for delivered in call.finish():
                        yield delivered
                    return
                except ModelError as error:
                    wait = call.wait_after(error)
                finally:
                    if close := getattr(chunks, "aclose", None):
                        await close()
                await asyncio.sleep(wait)


def _text_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return math.ceil(size / _BYTES_PER_TOKEN)


def _attached_tokens(part: object) -> int:
    text = part.text if isinstance(part, Attachment) else None
    return _TOKENS_PER_ATTACHMENT if text is None else _text_tokens(text)
