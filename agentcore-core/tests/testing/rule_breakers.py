"""Models and toolsets that each break one rule, by the suite's test that must notice.

test_suites_fail.py runs this file with a pytest of its own.
"""

import asyncio
import threading
from collections import deque
from dataclasses import replace

import pytest

from agentcore import (
    CutShortError,
    Incomplete,
    Injected,
    Model,
    ModelError,
    ModelRequest,
    ProviderData,
    QuotaError,
    RateLimitError,
    Reasoning,
    Source,
    Tool,
    ToolCall,
    Toolset,
    UnavailableError,
    Usage,
)
from agentcore.testing import MockModel, ModelSuite, ToolsetSuite


class Sound(Model):
    name, provider, capabilities = "sound", "test", MockModel.capabilities

    def __init__(self):
        self.replies = deque()
        self.service = MockModel(lambda request: self.replies.popleft())

    def generate(self, request):
        yield from self.service.generate(request)


def sound(**attributes):
    return type("Broken", (Sound,), attributes)


def changing(kind, change):
    """It yields the chunks that `change` makes of each chunk of that kind."""

    def generate(self, request):
        for chunk in Sound.generate(self, request):
            yield from change(chunk) if isinstance(chunk, kind) else [chunk]

    return sound(generate=generate)


def raising(kind, instead):
    def generate(self, request):
        try:
            yield from Sound.generate(self, request)
        except kind:
            if instead:
                raise instead from None

    return sound(generate=generate)


def choking(on):
    def generate(self, request):
        if on(request):
            raise ModelError("HTTP 400")
        return Sound.generate(self, request)

    return sound(generate=generate)


def sending(change):
    """Its provider gets the request as `change` leaves it."""
    return sound(generate=lambda self, request: Sound.generate(self, change(request)))


def dropping(**fields):
    return sending(lambda request: replace(request, **fields))


def rewriting(role, /, **fields):
    """Its provider gets each message of that role with these fields."""

    def change(request):
        messages = [replace(each, **fields) if each.role == role else each for each in request.messages]
        return replace(request, messages=messages)

    return sending(change)


def saying(*chunks):
    return sound(generate=lambda self, request: chunks)


class KeepsItsLock(Sound):
    is_busy = False

    def generate(self, request):
        if self.is_busy:
            raise ModelError("Busy")
        self.is_busy = True
        yield from super().generate(request)
        self.is_busy = False


class SharesABuffer(Sound):
    def generate(self, request):
        self.buffer = deque(super().generate(request))
        while self.buffer:
            yield self.buffer.popleft()


class KeepsItsLoop(Sound):
    async def agenerate(self, request):
        if vars(self).setdefault("loop", asyncio.get_running_loop()).is_closed():
            raise RuntimeError("Event loop is closed")
        for chunk in self.generate(request):
            yield chunk


def is_off_the_main_thread(request=None):
    return threading.current_thread() is not threading.main_thread()


MODELS = {
    "it_describes_itself": sound(provider=""),
    "a_longer_message_counts_more_tokens": sound(count_tokens=lambda self, message: 1),
    "its_stored_reply_can_be_sent_back[sync]": saying("Hi", ProviderData({"test": b"raw"})),
    "its_stored_reply_can_be_sent_back[async]": KeepsItsLoop,
    "it_keeps_to_max_tokens_and_its_usage_adds_up[sync]": saying("Hi", Usage(10, 50)),
    "it_keeps_to_max_tokens_and_its_usage_adds_up[async]": saying("Hi", Usage(2, 1, cached_tokens=8)),
    "it_ends_before_a_stop_text": saying("One, two"),
    "it_takes_each_setting_or_says_that_it_cannot": choking(lambda request: request.seed is not None),
    "it_leaves_the_request_as_it_was[sync]": choking(lambda request: request.options.update(stream=True)),
    "it_continues_another_providers_conversation": choking(
        lambda request: any(message.provider_data for message in request.messages)
    ),
    "it_takes_images_if_it_says_so": choking(lambda request: request.messages[-1].content.strip()),
    "it_keeps_to_tool_choice": saying("Rain"),
    "it_keeps_to_an_output_schema_if_it_says_so": saying('{"town": "Oslo"}'),
    "it_goes_on_after_a_stream_was_left": KeepsItsLock,
    "it_serves_several_threads": choking(is_off_the_main_thread),
    "the_conversation_reaches_the_provider[sync]": sending(lambda request: ModelRequest([])),
    "the_conversation_reaches_the_provider[async]": rewriting("assistant", role="user"),
    "the_system_message_reaches_the_provider[sync]": rewriting("system", content=""),
    "tools_reach_the_provider[sync]": dropping(tools=()),
    "tools_reach_the_provider[async]": sending(
        lambda request: replace(request, tools=[replace(tool, parameters={}) for tool in request.tools])
    ),
    "tool_calls_and_their_results_reach_the_provider[sync]": rewriting("assistant", tool_calls=()),
    "tool_calls_and_their_results_reach_the_provider[async]": rewriting("tool", tool_call_id="call_0"),
    **{
        f"a_setting_reaches_the_provider[sync-{name}]": dropping(**{name: None})
        for name in ("max_tokens", "temperature", "top_p", "seed", "reasoning_effort")
    },
    **{
        f"tool_choice_reaches_the_provider[sync-{choice}]": dropping(tool_choice=None)
        for choice in ("none", "required", "weather")
    },
    "tool_choice_reaches_the_provider[async-weather]": dropping(tool_choice="required"),
    "a_stop_text_reaches_the_provider_or_ends_the_reply[sync]": dropping(stop=None),
    "a_ban_on_parallel_calls_reaches_the_provider_or_is_kept[sync]": dropping(parallel_tool_calls=None),
    "an_output_schema_reaches_the_provider[sync]": dropping(output_schema={"type": "object"}),
    "a_search_reaches_the_provider[sync]": dropping(search=None),
    "an_image_reaches_the_provider[sync]": rewriting("user", content="What is this?"),
    "text_arrives_exactly[sync]": changing(str, lambda text: [text.strip()]),
    "an_empty_reply_is_an_empty_message[sync]": changing(Usage, lambda usage: ["None", usage]),
    "reasoning_is_no_part_of_the_text[sync]": changing(Reasoning, lambda thought: [thought.text]),
    "usage_is_counted_once[sync]": changing(Usage, lambda usage: [usage, usage]),
    "tool_calls_arrive_whole_and_can_be_answered[sync]": changing(ToolCall, lambda c: [replace(c, id="0")]),
    "tool_calls_arrive_whole_and_can_be_answered[async]": changing(ToolCall, lambda c: [replace(c, args={})]),
    "a_search_gives_its_sources[sync]": changing(Source, lambda source: []),
    "a_reply_at_the_token_limit_is_marked[sync]": changing(Incomplete, lambda mark: []),
    "two_replies_do_not_mix": SharesABuffer,
    "a_failure_has_its_own_error[sync-QuotaError]": raising(QuotaError, RateLimitError("429")),
    "a_failure_has_its_own_error[async-UnavailableError]": raising(UnavailableError, ConnectionError()),
    "a_rate_limit_tells_how_long_to_wait[sync]": raising(RateLimitError, RateLimitError("429")),
    "a_stream_that_ends_early_is_an_error[sync]": raising(CutShortError, None),
}

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
DOUBLE = Tool(lambda a: 2 * a, name="double", description="Double it.", parameters=SCHEMA)


def double(**changes):
    return lambda: Toolset([replace(DOUBLE, **changes)])


def needs_the_main_thread(a):
    if is_off_the_main_thread():
        raise RuntimeError("This connection belongs to another thread.")


def opens_once():
    connections = ["the only one"]
    return Toolset([DOUBLE], on_open=connections.pop)


TOOLSETS = {
    "it_lists_its_tools_before_it_is_opened": Toolset,
    "each_tool_is_described": double(description=""),
    "each_schema_is_a_whole_json_object": double(
        parameters={**SCHEMA, "properties": {"a": {"$ref": "#/components/schemas/A"}}}
    ),
    "hidden_parameters_stay_hidden": double(injected={"a": Injected}),
    "a_missing_argument_is_refused": double(validate=dict),
    "an_argument_of_another_type_is_refused": double(validate=dict),
    "each_result_can_be_shown_to_a_model": double(function=lambda a: object()),
    "calls_work_on_any_event_loop": double(function=needs_the_main_thread),
    "it_opens_again_after_closing": opens_once,
    "what_is_safe_to_repeat_runs_on_several_threads": double(
        function=needs_the_main_thread, safe_to_repeat=True
    ),
}
BREAKERS = {**MODELS, **TOOLSETS}


@pytest.fixture
def make(request):
    return getattr(request.cls, "breakers", {}).get(request.node.name.removeprefix("test_"))


@pytest.fixture
def model(make):
    return (make or Sound)()


@pytest.fixture
def arrange(model):
    return lambda *chunks: model.replies.append(chunks)


@pytest.fixture
def decode_last_request(model):
    return lambda: model.service.requests[-1]


@pytest.fixture
def toolset(make):
    return (make or double())()


@pytest.fixture
def calls():
    return [("double", {"a": 2})]


class TestSound(ModelSuite, ToolsetSuite):
    pass


class TestBroken(ModelSuite, ToolsetSuite):
    breakers = BREAKERS
