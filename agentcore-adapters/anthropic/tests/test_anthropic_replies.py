"""How a reply ends, and each way in which it can fail."""

import json

import pytest

import agentcore
from agentcore import CutShortError, ModelError, Source, ToolCall, Usage


def stream_error(type, message="It failed."):
    return {"type": "error", "error": {"type": type, "message": message}}


def test_the_caches_tokens_are_a_part_of_the_input(claude, build):
    counts = {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
    claude.says("Hi", usage={"input_tokens": 10, "output_tokens": 5, **counts})
    assert build().invoke("Hi").usage == Usage(1000, 5, cached_tokens=900, cache_write_tokens=90)


def test_a_search_is_no_call_and_each_page_is_one_source(claude, build):
    claude.says(*claude.search(), claude.cited("Snow"), " ", claude.cited("falls."))
    chunks = list(build().stream("Hi", search=True))
    assert [chunk for chunk in chunks if isinstance(chunk, (Source, ToolCall))] == [
        Source("https://example.com/oslo", "Oslo")
    ]
    assert agentcore.join_chunks(chunks).text == "Snow falls."


def test_a_call_may_have_no_arguments_or_broken_ones(claude, build):
    claude.says(claude.call("ping") | {"input": ""}, claude.call("pay", "toolu_2") | {"input": '{"a": 1,}'})
    ping, pay = build().invoke("Hi").tool_calls
    assert (ping.args, ping.invalid_args, pay.invalid_args) == ({}, None, '{"a": 1,}')


def test_a_reply_that_is_not_streamed_is_read_too(claude, build, invoke):
    content = [claude.thinking("Hm") | {"signature": "c2ln"}, claude.cited("Snow."), claude.call("pay", a=1)]
    usage = {"input_tokens": 3, "output_tokens": 2, "cache_read_input_tokens": None}
    whole = {"type": "message", "content": content, "stop_reason": "tool_use", "usage": usage}
    claude.answers(200, json.dumps(whole))
    reply = invoke(build(), options={"stream": False})
    assert (reply.reasoning, reply.text, reply.usage) == ("Hm", "Snow.", Usage(3, 2))
    assert (reply.tool_calls[0].args, reply.sources[0].title) == ({"a": 1}, "Oslo")


def test_a_paused_turn_goes_on_as_one_reply(claude, build, invoke):
    call, result = claude.search()
    claude.says(claude.thinking("Hm"), "Looking. ", call, stop="pause_turn", container={"id": "box"})
    claude.says(result, claude.cited("Snow.")).says("Bye.")
    model = build()

    reply = invoke(model, search=True, max_tokens=100)
    assert (reply.text, reply.status, reply.usage) == ("Looking. Snow.", "success", Usage(20, 10))
    assert (claude.body["max_tokens"], claude.body["container"]) == (95, "box")
    paused = claude.body["messages"][-1]["content"]
    assert paused[1:] == [{"type": "text", "text": "Looking. "}, call]

    invoke(model, ["Hi", reply, "Thanks."], search=True)
    assert claude.body["messages"][1]["content"] == [*paused, result, claude.cited("Snow.")]


@pytest.mark.parametrize(("max_tokens", "requests"), [(None, 10), (10, 2)])
def test_a_turn_that_keeps_pausing_is_incomplete_and_the_thread_goes_on(claude, build, max_tokens, requests):
    for number in range(requests):
        earlier_result = claude.search(f"s{number - 1}")[1:] if number else ()
        claude.says(*earlier_result, "More.", claude.search(f"s{number}")[0], stop="pause_turn")
    model = build(search=True)
    reply = model.invoke("Hi", max_tokens=max_tokens)
    assert (reply.status, len(claude.requests)) == ("incomplete", requests)
    claude.says("Done.")
    assert model.invoke(["Hi", reply, "Stop."]).text == "Done."


def test_a_full_context_ends_the_text_or_is_an_error(claude, build):
    claude.says("Half", stop="model_context_window_exceeded")
    assert build().invoke("Hi").status == "incomplete"
    claude.says(stop="model_context_window_exceeded")
    with pytest.raises(agentcore.ContextTooLongError):
        build().invoke("Hi")


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ({"stop": "refusal"}, agentcore.RefusedError),
        ({"stop": "max_tokens"}, CutShortError),
        ({"stop": "model_context_window_exceeded"}, agentcore.ContextTooLongError),
        ({"stop": "schema_enforcement_failed"}, ModelError),
        ({"then": []}, CutShortError),
        ({"then": ["tear"]}, CutShortError),
        ({"then": [stream_error("overloaded_error")]}, agentcore.UnavailableError),
        ({"then": [stream_error("api_error")]}, agentcore.UnavailableError),
        ({"then": [stream_error("rate_limit_error")]}, agentcore.RateLimitError),
        ({"then": [stream_error("x", "Output blocked by content filtering policy")]}, agentcore.RefusedError),
    ],
)
def test_a_reply_that_fails_delivers_no_call(claude, build, invoke, ending, kind):
    claude.says("Paying.", claude.call("pay", amount=5), **ending)
    with pytest.raises(ModelError) as caught:
        invoke(build(max_retries=2))
    assert type(caught.value) is kind
    assert (caught.value.partial.text, caught.value.partial.tool_calls) == ("Paying.", [])
    assert len(claude.requests) == 1


def test_a_refusal_gives_its_cause_and_its_cost(claude, build):
    claude.says(stop="refusal", stop_details={"category": "cyber", "explanation": "No\n\x1b[2Jexploits."})
    with pytest.raises(agentcore.RefusedError, match=r"\(cyber: No \[2Jexploits\.\)") as caught:
        build().invoke("Hi")
    assert caught.value.partial.usage == Usage(10, 5)


def test_a_reply_that_breaks_off_leaves_its_output_to_be_estimated(claude, build, invoke):
    claude.says("A long answer.", then=[])
    with pytest.raises(CutShortError) as caught:
        invoke(build())
    assert caught.value.partial.usage == Usage(10, 0)


def test_an_overload_before_any_text_is_retried_by_the_core_alone(claude, build, invoke):
    claude.says(then=[stream_error("overloaded_error")]).says("Hi")
    assert invoke(build(max_retries=1)).text == "Hi"
    claude.fails(529, "Overloaded", "overloaded_error")
    with pytest.raises(agentcore.UnavailableError):
        invoke(build())
    assert len(claude.requests) == 3


def test_a_whole_reply_outlives_its_connection(claude, build, invoke):
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    claude.says("Hi", then=[{"type": "a_later_kind"}, end, {"type": "message_stop"}, "tear"])
    assert invoke(build()).text == "Hi"


@pytest.mark.parametrize(
    ("status", "message", "details", "kind"),
    [
        (400, "You have reached your specified workspace API usage limits.", {}, agentcore.QuotaError),
        (429, "Over the cap.", {"error_code": "enforced_spend_limit_reached"}, agentcore.QuotaError),
        (402, "Check your payment.", {}, agentcore.QuotaError),
        (403, "Not for this key.", {}, agentcore.AuthenticationError),
        (400, "input length and `max_tokens` exceed context limit: 9 + 9", {}, agentcore.ContextTooLongError),
        (413, "Request exceeds the maximum size", {}, agentcore.ContextTooLongError),
        (500, "Internal server error", {}, agentcore.UnavailableError),
        (404, "model: claude-sonet", {}, ModelError),
        (400, "Could not process image", {}, ModelError),
    ],
)
def test_each_error_is_in_its_family(claude, build, status, message, details, kind):
    claude.fails(status, message, details=details)
    with pytest.raises(ModelError) as caught:
        build().invoke("Hi")
    assert type(caught.value) is kind
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "media_type"),
    [
        ("<html>Sign in</html>", "text/html"),
        ('{"choices": []}', "application/json"),
        ("event: message_start\ndata: {oops\n\n", "text/event-stream"),
        ("event: message_start\ndata: [1]\n\n", "text/event-stream"),
    ],
)
def test_another_servers_answer_points_at_the_address(claude, build, text, media_type):
    claude.answers(200, text, media_type)
    with pytest.raises(ModelError, match="did not answer in Anthropic's format"):
        build().invoke("Hi")
