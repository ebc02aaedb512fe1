"""A model that says what a test tells it to."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from agentcore import (
    Attachment,
    Capabilities,
    Chunk,
    Incomplete,
    Message,
    Model,
    ModelError,
    ModelRequest,
    ModelSettings,
    ProviderData,
    Reasoning,
    SettingError,
    ToolCall,
    Usage,
)
from agentcore.testing._schemas import example_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_POLL_SECONDS = 0.05
_WORD = re.compile(r"\s*\S+|\s+")


@dataclass(frozen=True, slots=True)
class Delay:
    """A pause in a mock model's reply. The call can be cancelled during it."""

    seconds: float


MockReply: TypeAlias = Any
"""A chunk, Delay, Message, exception or dict; a list or generator of these; or a function of the request."""
_Step: TypeAlias = Chunk | Delay


class MockModel(Model):
    """A model for tests, which says what it is told to and needs no network.

    A reply is a chunk, a `Delay`, a Message, an exception to raise, a dict to write as JSON, a function of
    the request that returns a reply, or a list or generator of these. A text on its own streams word by word,
    and each piece of text counts as one token.

    It keeps to `stop` and `max_tokens`, adds a `Usage` unless the reply has one, and gives an id to a
    `ToolCall` whose id is empty. To make up a value for a schema with `pattern`, `not`, `if` or `contains`,
    it needs `examples` there.

    Example:
        model = MockModel(["Hello", "Goodbye"])
        assert model.invoke("Hi").text == "Hello"
        assert model.requests[0].messages[0].text == "Hi"
    """

    provider = "mock"
    capabilities = Capabilities(structured_output=True, structured_output_with_tools=True, search=True)
    schema_dialect = None

    requests: list[ModelRequest]
    """Every request so far, retries too."""
    cancelled: int
    """How many replies the caller left before their end."""

    def __init__(
        self,
        replies: MockReply = None,
        *,
        name: str = "mock",
        delay: float = 0.0,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model with these replies.

        Args:
            replies: A list is a script, with one reply for each request. A dict has rules: the first regular
                expression that is found in the last message picks the reply. Any other reply answers every
                request. Without one, the model says that it is a mock, and fits an `output_schema` or a
                forced tool call.
            name: The model's name.
            delay: The seconds that pass before each chunk.
            **settings: The settings that every model takes.

        Raises:
            SettingError: A rule is not a regular expression, or a setting is unknown.
        """
        super().__init__(**settings)
        self.name = name
        self.requests = []
        self.cancelled = 0
        self._delay = delay
        self._lock = threading.Lock()
        if isinstance(replies, Mapping):
            self._reply: MockReply = _by_rules(replies)
        elif isinstance(replies, Iterable) and not isinstance(replies, str):
            self._reply = _by_script(replies)
        else:
            self._reply = _default_reply if replies is None else replies

    def generate(self, request: ModelRequest) -> Generator[Chunk, None, None]:
        with closing(self._play(request)) as steps:
            for step in steps:
                if not isinstance(step, Delay):
                    yield step
                    continue
                end = time.monotonic() + step.seconds
                while (left := end - time.monotonic()) > 0:
                    time.sleep(min(left, _POLL_SECONDS))
                    yield ""  # The caller's chance to cancel.

    async def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        import asyncio

        with closing(self._play(request)) as steps:
            for step in steps:
                if isinstance(step, Delay):
                    await asyncio.sleep(step.seconds)
                else:
                    yield step

    def _play(self, request: ModelRequest) -> Generator[_Step, None, None]:
        """Record the request, and yield its reply's chunks and delays, within `stop` and `max_tokens`."""
        request = replace(request, messages=tuple(request.messages))  # The caller's list may grow later.
        self.requests.append(request)
        tokens = 0
        has_usage = False
        try:
            for step in _until_stop(_steps(self._reply, request), request.stop or ()):
                if isinstance(step, (str, Reasoning, ToolCall)):
                    if tokens == request.max_tokens:
                        yield Incomplete()
                        break
                    tokens += 1
                    if self._delay:
                        yield Delay(self._delay)
                if isinstance(step, ToolCall) and not step.id:
                    step = replace(step, id=f"call_{len(request.messages)}_{tokens}")
                has_usage |= isinstance(step, Usage)
                yield step
            if not has_usage:
                yield Usage(sum(map(self.count_tokens, request.messages)), tokens)
        except GeneratorExit:
            with self._lock:
                self.cancelled += 1
            raise


def _by_script(replies: Iterable[MockReply]) -> Callable[[ModelRequest], MockReply]:
    """Return a function that gives the next reply of the script for each request."""
    script = iter(replies)
    lock = threading.Lock()
    count = 0

    def reply(request: ModelRequest) -> MockReply:
        nonlocal count
        with lock:
            count += 1
            return next(script, ModelError(f"The mock model's script has no reply for request {count}."))

    return reply


def _by_rules(rules: Mapping[Any, MockReply]) -> Callable[[ModelRequest], MockReply]:
    """Return a function that gives the reply of the first rule that fits a request's last message."""
    try:
        patterns = [(re.compile(pattern), reply) for pattern, reply in rules.items()]
    except re.error as error:
        raise SettingError(f"The rule {error.pattern!r} is not a regular expression: {error}.") from None

    def reply(request: ModelRequest) -> MockReply:
        for pattern, answer in patterns:
            if pattern.search(_last_text(request)):
                return answer
        return ModelError('No rule of the mock model fits the last message. The rule "" fits any.')

    return reply


def _default_reply(request: ModelRequest) -> MockReply:
    """Make up a forced tool call or a value of the output schema, or else repeat the last message."""
    for tool in request.tools:
        if request.tool_choice in ("required", tool.name):
            return ToolCall(id="", name=tool.name, args=example_of({"type": "object", **tool.parameters}))
    if request.output_schema is not None:
        return [json.dumps(example_of(request.output_schema))]
    return f"This is a mock model. You said: {_last_text(request)}"


def _last_text(request: ModelRequest) -> str:
    return request.messages[-1].text if request.messages else ""


def _steps(reply: MockReply, request: ModelRequest, *, is_piece: bool = False) -> Iterator[_Step]:
    """Flatten a reply into chunks and delays. A text that `is_piece` of a list is not split into words."""
    if isinstance(reply, str) and not is_piece:
        yield from _WORD.findall(reply)
    elif isinstance(reply, _Step):
        yield reply
    elif isinstance(reply, ModelError):
        error = copy(reply)  # A rule raises it many times, and each call leaves its own `partial` on it.
        error.args = (str(error) or f"The mock model failed with {type(error).__name__}.",)
        raise error
    elif isinstance(reply, BaseException):
        raise reply
    elif isinstance(reply, Message):
        yield from _steps_of_message(reply)
    elif isinstance(reply, Mapping):
        yield json.dumps(reply, ensure_ascii=False)
    elif isinstance(reply, type) and issubclass(reply, BaseException):
        yield from _steps(reply(), request)
    elif callable(reply):
        yield from _steps(reply(request), request, is_piece=is_piece)
    elif isinstance(reply, Iterable) and not isinstance(reply, bytes):
        for piece in reply:
            yield from _steps(piece, request, is_piece=True)
    else:
        raise TypeError(
            f"A mock model cannot reply with a {type(reply).__name__}. Give text, a chunk such as a "
            "ToolCall, an error, a list of these, or a plain function that returns or yields them."
        )


def _steps_of_message(message: Message) -> Iterator[Chunk]:
    if message.reasoning:
        yield Reasoning(message.reasoning)
    attachments = (part for part in message.parts if isinstance(part, Attachment))
    yield from (*_WORD.findall(message.text), *attachments, *message.tool_calls, *message.sources)
    if message.provider_data:
        yield ProviderData(message.provider_data)
    if message.usage:
        yield message.usage
    if message.status == "incomplete":
        yield Incomplete()


def _until_stop(steps: Iterator[_Step], stops: Sequence[str]) -> Iterator[_Step]:
    """Yield the steps up to the first stop text, which may span several pieces of text."""
    if not stops:
        yield from steps
        return
    longest = max(map(len, stops))
    held = ""  # Text waits here while it may be the start of a stop.
    for step in steps:
        if not isinstance(step, str):
            yield step
            continue
        held += step
        found = [held.index(stop) for stop in stops if stop in held]
        if found:
            held = held[: min(found)]
            break
        safe_length = len(held) - longest + 1
        if safe_length > 0:
            yield held[:safe_length]
            held = held[safe_length:]
    if held:
        yield held
