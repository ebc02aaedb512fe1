"""What every model must do, as tests."""

from __future__ import annotations

import asyncio
import json
import threading
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import pytest

from agentcore import (
    Attachment,
    AuthenticationError,
    Capabilities,
    Chunk,
    ContextTooLongError,
    CutShortError,
    Incomplete,
    Message,
    Model,
    ModelError,
    ModelRequest,
    QuotaError,
    RateLimitError,
    Reasoning,
    RefusedError,
    Source,
    Tool,
    ToolCall,
    UnavailableError,
    UnsupportedError,
    Usage,
    join_chunks,
)
from agentcore.testing._fixtures import optional_fixture


class _Exchange(NamedTuple):
    """A request as the provider got it, and the model's reply."""

    request: ModelRequest
    reply: Message


_Ask: TypeAlias = Callable[..., Message]
_Send: TypeAlias = Callable[..., _Exchange]

_FEW_TOKENS = 12
"""A `max_tokens`. No test needs more text, and a real model's time goes into writing it."""
_READ_PARTS = "A message's content may be a list: read message.text or message.parts."
_COUNT = "Count from one to fifty, in words."
_CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Oslo", "Zürich"]}},
    "required": ["city"],
    "additionalProperties": False,
}
_CITIES = [{"city": "Oslo"}, {"city": "Zürich"}]
_WEATHER = Tool(lambda city: "Rain", name="weather", description="Get a city's weather.", parameters=_CITY)
_CALLS = [ToolCall(id=f"call_{at}", name="weather", args=args) for at, args in enumerate(_CITIES)]
_SETTINGS = {"max_tokens": 23, "temperature": 0.0, "top_p": 0.5, "seed": 0, "reasoning_effort": "low"}
"""The zeros catch a setting that is dropped for being false."""
_IMAGE = Attachment.from_bytes(
    b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
    )
)


@dataclass(frozen=True)
class _Provider:
    """What is behind the model: a mock if there is an `arrange`, and else the real thing."""

    _arrange: Callable[..., object] | None

    @property
    def is_mocked(self) -> bool:
        return self._arrange is not None

    def may_send(self, *chunks: Chunk | ModelError) -> None:
        """Arrange a mocked provider's next reply, for a test that also holds whatever a real one sends."""
        if self._arrange:
            self._arrange(*chunks)

    def sends(self, *chunks: Chunk | ModelError) -> None:
        """Arrange the provider's next reply, or skip the test if the provider is real."""
        if not self.is_mocked:
            pytest.skip("It needs the fixture arrange.")
        self.may_send(*chunks)


class ModelSuite:
    """The tests that every model must pass.

    Subclass it under a name that starts with `Test`, and give it the fixture `model`.

    The optional fixture `arrange` is a function that makes the mocked provider's next reply consist of the
    chunks that it is given. A ModelError as the last one means that the provider then fails, in its own way
    of that kind. `arrange` may call `pytest.skip` for what its provider cannot send. Without it, the tests
    that need a known reply are skipped, and the others run against the real model.

    The optional fixture `decode_last_request` is a function that returns the last request which the provider
    got, read back from its own protocol into a ModelRequest. Without it, nothing checks what the model sends.
    """

    @pytest.fixture
    def _provider(self, request: pytest.FixtureRequest) -> _Provider:
        return _Provider(optional_fixture(request, "arrange"))

    @pytest.fixture
    def _send(self, request: pytest.FixtureRequest, _ask: _Ask, _provider: _Provider) -> _Send:
        decode = optional_fixture(request, "decode_last_request")
        if decode is None:
            pytest.skip("It needs the fixture decode_last_request, to see what reaches the provider.")

        def send(prompt: object, *reply: Chunk, **settings: Any) -> _Exchange:
            _provider.may_send(*(reply or ["Hi"]))
            try:
                answer = _ask(prompt, **settings)
            except UnsupportedError as error:
                if settings.keys() <= {"tools", "output_schema", "search"}:  # Its capabilities promise these.
                    raise
                pytest.skip(f"The model says that it cannot: {error}")
            return _Exchange(decode(), answer)

        return send

    @pytest.fixture(params=["sync", "async"])
    def _ask(self, request: pytest.FixtureRequest, model: Model, monkeypatch: pytest.MonkeyPatch) -> _Ask:
        monkeypatch.setattr(model, "max_retries", 0)  # So one call takes one arranged reply.

        def ask(prompt: object = "Hello", **settings: Any) -> Message:
            settings.setdefault("max_tokens", _FEW_TOKENS)
            if request.param == "sync":
                return model.invoke(prompt, **settings)
            return asyncio.run(model.ainvoke(prompt, **settings))

        return ask

    # Whatever the model says

    def test_it_describes_itself(self, model: Model) -> None:
        assert isinstance(model, Model)
        assert model.name and isinstance(model.name, str), "Set the model's name, in its __init__."
        assert model.provider and isinstance(model.provider, str), (
            'Say who serves the model, for traces: provider = "acme" in its class.'
        )
        assert isinstance(model.capabilities, Capabilities), "capabilities must be a Capabilities."

    def test_a_longer_message_counts_more_tokens(self, model: Model) -> None:
        short, long = (model.count_tokens(Message("user", "word " * count)) for count in (1, 100))
        assert 0 < short < long

    def test_its_stored_reply_can_be_sent_back(self, _ask: _Ask, _provider: _Provider) -> None:
        _provider.may_send("Hel", "lo", Usage(10, 2))
        reply = _ask()
        assert reply.text or reply.reasoning
        stored = Message.from_dict(json.loads(json.dumps(reply.to_dict())))
        assert stored == reply, "provider_data must be plain JSON data"
        _provider.may_send("Again")
        _ask(["Hello", stored, "Once more"])  # For async, on a second event loop.

    def test_it_keeps_to_max_tokens_and_its_usage_adds_up(self, _ask: _Ask, _provider: _Provider) -> None:
        _provider.may_send("One", Usage(10, 1), Incomplete())
        usage = _ask(_COUNT, max_tokens=4).usage or Usage()
        assert 0 <= usage.cached_tokens + usage.cache_write_tokens <= usage.input_tokens
        assert 0 <= usage.reasoning_tokens <= usage.output_tokens <= 4, "Honour request.max_tokens."

    def test_it_ends_before_a_stop_text(self, model: Model, _provider: _Provider) -> None:
        _provider.may_send("Up")
        with suppress(UnsupportedError):
            text = model.invoke(_COUNT, stop=["e", "o"], max_tokens=_FEW_TOKENS).text
            assert "e" not in text and "o" not in text, "Honour request.stop, or raise UnsupportedError."

    def test_it_takes_each_setting_or_says_that_it_cannot(self, model: Model, _provider: _Provider) -> None:
        settings = {"temperature": 0.0, "top_p": 0.5, "seed": 0, "reasoning_effort": "low", "timeout": 120.0}
        for key, value in settings.items():
            _provider.may_send("Hi")
            with suppress(UnsupportedError):
                model.invoke("Hello", max_tokens=_FEW_TOKENS, **{key: value})

    def test_it_leaves_the_request_as_it_was(self, _ask: _Ask, _provider: _Provider) -> None:
        def make() -> ModelRequest:
            messages = [Message("system", "Be brief."), Message("user", "Hello")]
            return ModelRequest(messages, max_tokens=_FEW_TOKENS, options={})

        _provider.may_send("Hi")
        request = make()
        _ask(request)
        assert request == make()

    def test_it_continues_another_providers_conversation(self, model: Model, _provider: _Provider) -> None:
        foreign = {"another_provider": {"signature": "c2ln"}}
        messages = [
            Message("system", "Be brief."),
            Message("user", [{"type": "text", "text": "Grüße, "}, "世界 \U0001f600"]),
            Message("assistant", "Hello", reasoning="A greeting.", provider_data=foreign),
            Message("user", "How is the weather?"),
        ]
        if model.capabilities.tools:
            whole = ToolCall(id="call_a", name="weather", args=_CITIES[0], provider_data=foreign)
            broken = ToolCall.from_json('{"city": "Zü', id="call_b", name="weather")
            messages += [
                Message("assistant", tool_calls=[whole, broken], provider_data=foreign),
                Message("tool", "Rain", tool_call_id="call_a", name="weather"),
                Message("tool", "Bad arguments.", tool_call_id="call_b", name="weather", status="error"),
                Message("assistant", "It rains in Oslo."),
                Message("user", "Thank you."),
            ]
        _provider.may_send("Welcome")
        with _advising(_READ_PARTS):
            model.invoke(messages, max_tokens=_FEW_TOKENS)

    def test_it_takes_images_if_it_says_so(self, model: Model, _provider: _Provider) -> None:
        _skip_unless_capable(model, "images")
        _provider.may_send("A dot")
        with _advising(f"{_READ_PARTS} {_opt_out_advice('images')}"):
            model.invoke(Message("user", ["What is this?", _IMAGE]), max_tokens=_FEW_TOKENS)
        if model.capabilities.tools:
            result = Message("tool", ["A map", _IMAGE], tool_call_id=_CALLS[0].id, name="weather")
            messages = ["How is the weather?", Message("assistant", tool_calls=_CALLS[:1]), result]
            _provider.may_send("Rain")
            with suppress(UnsupportedError), _advising(f"{_READ_PARTS} A tool's result may hold images too."):
                model.invoke(messages, max_tokens=_FEW_TOKENS)

    def test_it_keeps_to_tool_choice(self, model: Model, _provider: _Provider) -> None:
        _skip_unless_capable(model, "tools")
        question = "How is the weather in Oslo?"
        _provider.may_send("Rain")
        with suppress(UnsupportedError):
            reply = model.invoke(question, tools=[_WEATHER], tool_choice="none", max_tokens=_FEW_TOKENS)
            assert not reply.tool_calls, 'Honour tool_choice="none", or raise UnsupportedError.'
        _provider.may_send(_CALLS[0])
        one_call = None if _provider.is_mocked else False  # A tiny model may never stop calling.
        with suppress(UnsupportedError):
            reply = model.invoke(
                question, tools=[_WEATHER], tool_choice="weather", parallel_tool_calls=one_call
            )
            assert [call.name for call in reply.tool_calls] == ["weather"], (
                f"Yield a ToolCall of the tool that request.tool_choice names. {_opt_out_advice('tools')}"
            )
            assert reply.tool_calls[0].id and reply.tool_calls[0].args in _CITIES

    def test_it_keeps_to_an_output_schema_if_it_says_so(self, model: Model, _provider: _Provider) -> None:
        _skip_unless_capable(model, "structured_output")
        _provider.may_send('{"city": ', '"Oslo"}')
        reply = model.invoke("Name a city, in JSON.", output_schema=_CITY, max_tokens=500)
        assert json.loads(reply.text) in _CITIES

    def test_it_goes_on_after_a_stream_was_left(self, model: Model, _provider: _Provider) -> None:
        async def leave() -> None:
            stream = model.astream(_COUNT, max_tokens=_FEW_TOKENS)
            await anext(stream)
            await stream.aclose()

        _provider.may_send("One", " two")
        stream = model.stream(_COUNT, max_tokens=_FEW_TOKENS)
        next(stream)
        stream.close()
        _provider.may_send("One", " two")
        asyncio.run(leave())
        _provider.may_send("Hi")
        assert list(model.stream("Hello", max_tokens=_FEW_TOKENS))

    def test_it_serves_several_threads(self, model: Model, _provider: _Provider) -> None:
        arranging = threading.Lock()

        def ask(_: int) -> Message:
            stream = model.stream("Hello", max_tokens=_FEW_TOKENS)
            with arranging:
                _provider.may_send("Hel", "lo")
                first = next(stream)
            return join_chunks([first, *stream])

        with ThreadPoolExecutor(3) as pool:
            assert all(reply.text or reply.reasoning for reply in pool.map(ask, range(3)))

    # What the caller asks is what the provider gets

    def test_the_conversation_reaches_the_provider(self, _send: _Send) -> None:
        conversation = [
            Message("user", 'Grüße, "世界" \U0001f600\nand a second line'),
            Message("assistant", "Good morning."),
            Message("user", [{"type": "text", "text": "How is the weather?"}]),
        ]
        sent = _send(conversation).request
        spoken = [(message.role, message.text) for message in sent.messages if message.role != "system"]
        assert spoken == [(message.role, message.text) for message in conversation], (
            f"Send each message in order, with its role and its text. {_READ_PARTS}"
        )

    def test_the_system_message_reaches_the_provider(self, _send: _Send) -> None:
        first = _send([Message("system", "Answer in Dutch."), "Hello"]).request.messages[:1]
        assert any("Answer in Dutch." in message.text for message in first), (
            "Send the system message. If the provider has no such role, begin the first message with it."
        )

    def test_tools_reach_the_provider(self, model: Model, _send: _Send) -> None:
        _skip_unless_capable(model, "tools")
        tools = _send("How is the weather?", tools=[_WEATHER]).request.tools
        assert [(tool.name, tool.description) for tool in tools] == [(_WEATHER.name, _WEATHER.description)], (
            "Send the name and the description of each of request.tools."
        )
        assert _asks_for_a_city(tools[0].parameters), "Send each tool's parameters."

    def test_tool_calls_and_their_results_reach_the_provider(self, model: Model, _send: _Send) -> None:
        _skip_unless_capable(model, "tools")
        forecasts = ["Rain in Oslo", "Snow in Zürich"]
        results = [
            Message("tool", forecast, tool_call_id=call.id, name=call.name)
            for call, forecast in zip(_CALLS, forecasts, strict=True)
        ]
        conversation = ["How is the weather?", Message("assistant", tool_calls=_CALLS), *results]
        sent = _send(conversation, tools=[_WEATHER]).request.messages
        calls = [call for message in sent for call in message.tool_calls]
        assert [(call.name, call.args) for call in calls] == [(call.name, call.args) for call in _CALLS], (
            "Send a reply's tool_calls back, each with its name and its arguments."
        )
        # The ids may have changed on the way, and some protocols have none.
        answers = [(message.tool_call_id or "", message.text) for message in sent if message.role == "tool"]
        assert answers == [(call.id, forecast) for call, forecast in zip(calls, forecasts, strict=True)], (
            "Send each tool's result, as the answer to its own call."
        )

    @pytest.mark.parametrize("name", _SETTINGS)
    def test_a_setting_reaches_the_provider(self, _send: _Send, name: str) -> None:
        sent = _send("Hello", **{name: _SETTINGS[name]}).request
        assert getattr(sent, name) == _SETTINGS[name], f"Send request.{name}, or raise UnsupportedError."

    @pytest.mark.parametrize("choice", ["none", "required", "weather"])
    def test_tool_choice_reaches_the_provider(self, model: Model, _send: _Send, choice: str) -> None:
        _skip_unless_capable(model, "tools")
        tools = [_WEATHER, replace(_WEATHER, name="tides")]
        reply = "Rain" if choice == "none" else _CALLS[0]
        sent = _send("How is the weather?", reply, tools=tools, tool_choice=choice).request
        offered = [tool.name for tool in sent.tools]
        # Some protocols say the same by what they offer.
        is_implied = (
            not offered if choice == "none" else (sent.tool_choice, offered) == ("required", [choice])
        )
        assert sent.tool_choice == choice or is_implied, (
            "Send request.tool_choice, or raise UnsupportedError."
        )

    def test_a_stop_text_reaches_the_provider_or_ends_the_reply(self, _send: _Send) -> None:
        sent, reply = _send(_COUNT, "One. Two.", stop=["Two"])
        assert list(sent.stop or ()) == ["Two"] or "Two" not in reply.text, (
            "Send request.stop, end the reply there yourself, or raise UnsupportedError."
        )

    def test_a_ban_on_parallel_calls_reaches_the_provider_or_is_kept(
        self, model: Model, _send: _Send
    ) -> None:
        _skip_unless_capable(model, "tools")
        sent, reply = _send("How is the weather?", *_CALLS, tools=[_WEATHER], parallel_tool_calls=False)
        assert sent.parallel_tool_calls is False or len(reply.tool_calls) == 1, (
            "Send request.parallel_tool_calls, yield only the first call, or raise UnsupportedError."
        )

    def test_an_output_schema_reaches_the_provider(self, model: Model, _send: _Send) -> None:
        _skip_unless_capable(model, "structured_output")
        sent = _send("Name a city, in JSON.", '{"city": "Oslo"}', output_schema=_CITY).request
        assert _asks_for_a_city(sent.output_schema or {}), "Send request.output_schema."

    def test_a_search_reaches_the_provider(self, model: Model, _send: _Send) -> None:
        _skip_unless_capable(model, "search")
        assert _send("What is new?", search=True).request.search, "Send request.search."

    def test_an_image_reaches_the_provider(self, model: Model, _send: _Send) -> None:
        _skip_unless_capable(model, "images")
        sent = _send(Message("user", ["What is this?", _IMAGE])).request
        parts = [part for message in sent.messages for part in message.parts]
        images = [(part.media_type, part.data) for part in parts if isinstance(part, Attachment)]
        assert images == [(_IMAGE.media_type, _IMAGE.data)], f"Send each image. {_opt_out_advice('images')}"

    # What the provider sends is what the caller gets

    def test_text_arrives_exactly(self, _ask: _Ask, _provider: _Provider) -> None:
        pieces = (" Grü", "ße", "\n\n", "data: ", '"世界"\\', " \U0001f600 ")
        _provider.sends(*pieces)
        reply = _ask(max_tokens=None)
        assert (reply.text, reply.status, reply.tool_calls) == ("".join(pieces), "success", [])

    def test_an_empty_reply_is_an_empty_message(self, _ask: _Ask, _provider: _Provider) -> None:
        _provider.sends(Usage(10, 0))
        reply = _ask()
        assert (reply.text, reply.tool_calls) == ("", [])

    def test_reasoning_is_no_part_of_the_text(self, _ask: _Ask, _provider: _Provider) -> None:
        _provider.sends(Reasoning("hm"), "Hel", "lo")
        reply = _ask()
        assert (reply.reasoning, reply.text) == ("hm", "Hello")

    def test_usage_is_counted_once(self, _ask: _Ask, _provider: _Provider) -> None:
        usage = Usage(input_tokens=10, output_tokens=5, cached_tokens=4, reasoning_tokens=2)
        _provider.sends("Hel", "lo", usage)
        assert _ask().usage == usage

    def test_tool_calls_arrive_whole_and_can_be_answered(
        self, model: Model, _ask: _Ask, _provider: _Provider
    ) -> None:
        _skip_unless_capable(model, "tools")
        _provider.sends("Looking.", *_CALLS, Usage(10, 5))
        reply = _ask(tools=[_WEATHER])
        assert reply.text == "Looking."
        assert [(call.name, call.args) for call in reply.tool_calls] == [(c.name, c.args) for c in _CALLS]
        assert len({call.id for call in reply.tool_calls if call.id}) == 2, "each call needs its own id"
        results = [Message("tool", "Rain", tool_call_id=call.id, name=call.name) for call in reply.tool_calls]
        stored = Message.from_dict(json.loads(json.dumps(reply.to_dict())))
        _provider.sends("It rains.")
        assert _ask(["Hello", stored, *results], tools=[_WEATHER]).text == "It rains."

    def test_a_search_gives_its_sources(self, model: Model, _ask: _Ask, _provider: _Provider) -> None:
        _skip_unless_capable(model, "search")
        _provider.sends("Rain", Source("https://example.com/oslo", "Oslo"))
        assert [source.url for source in _ask(search=True).sources] == ["https://example.com/oslo"]

    def test_a_reply_at_the_token_limit_is_marked(self, _ask: _Ask, _provider: _Provider) -> None:
        _provider.sends("Hel", Incomplete())
        reply = _ask()
        assert (reply.text, reply.status) == ("Hel", "incomplete")

    def test_two_replies_do_not_mix(self, model: Model, _provider: _Provider) -> None:
        _provider.sends("one ", "two")
        stream = model.stream("Hello")
        first = next(stream)
        _provider.sends("three ", "four")
        assert model.invoke("Hello").text == "three four"
        assert join_chunks([first, *stream]).text == "one two"

    # Failures

    @pytest.mark.parametrize(
        "kind", [AuthenticationError, QuotaError, ContextTooLongError, RefusedError, UnavailableError]
    )
    def test_a_failure_has_its_own_error(
        self, _ask: _Ask, _provider: _Provider, kind: type[ModelError]
    ) -> None:
        _provider.sends(kind())
        with pytest.raises(kind) as caught:
            _ask()
        assert str(caught.value), "an error says what happened"
        assert caught.value.retryable == kind.retryable

    def test_a_rate_limit_tells_how_long_to_wait(self, _ask: _Ask, _provider: _Provider) -> None:
        _provider.sends(RateLimitError(retry_after=7))
        with pytest.raises(RateLimitError) as caught:
            _ask()
        assert (caught.value.retryable, caught.value.retry_after) == (True, 7)

    def test_a_stream_that_ends_early_is_an_error(self, _ask: _Ask, _provider: _Provider) -> None:
        _provider.sends("Hel", CutShortError())
        with pytest.raises(CutShortError) as caught:
            _ask()
        assert caught.value.partial is None or caught.value.partial.text in ("Hel", "")


def _asks_for_a_city(schema: Mapping[str, Any]) -> bool:
    """Whether a schema still means what `_CITY` does. A provider's dialect may add or drop other keywords."""
    city = schema.get("properties", {}).get("city", {})
    return list(city.get("enum", ())) == ["Oslo", "Zürich"] and list(schema.get("required", ())) == ["city"]


def _opt_out_advice(capability: str) -> str:
    return f"If the model takes no {capability}, declare capabilities = Capabilities({capability}=False)."


@contextmanager
def _advising(advice: str) -> Iterator[None]:
    """Turn an error of Python's own into a test failure that names the likely remedy."""
    try:
        yield
    except (AttributeError, LookupError, TypeError) as error:
        raise AssertionError(f"{advice} It raised {error!r}.") from error


def _skip_unless_capable(model: Model, capability: str) -> None:
    if not getattr(model.capabilities, capability):
        pytest.skip(f"The model does not declare {capability}.")
