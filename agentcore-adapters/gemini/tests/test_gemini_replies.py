"""Replies and failures. Each test runs sync and async."""

import traceback

import httpx
import httpx2
import pytest

import agentcore
from agentcore import Message, Source, Usage

CALL = {"functionCall": {"name": "pay", "args": {"amount": 1250}}}


def test_events_split_at_every_byte_read_whole(gemini, ask):
    body = gemini.encode(gemini.event("世界\u2028\U0001f600"), gemini.event(CALL, finishReason="STOP"))
    gemini.trickles(*(body[at : at + 1] for at in range(len(body))))
    reply = ask()
    assert (reply.text, reply.tool_calls[0].args) == ("世界\u2028\U0001f600", {"amount": 1250})


def test_a_reply_without_content_is_an_empty_message(gemini, ask):
    gemini.sends({"candidates": [{"finishReason": "STOP"}]})
    assert ask() == Message("assistant", "")


def test_usage_is_the_last_running_total(gemini, ask):
    counts = {"promptTokenCount": 10, "toolUsePromptTokenCount": 3, "thoughtsTokenCount": 7}
    gemini.sends(
        gemini.event("a") | {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 1}},
        gemini.event("b") | {"usageMetadata": {**counts, "candidatesTokenCount": 2}},
        gemini.event(finishReason="STOP") | {"usageMetadata": {"trafficType": "ON_DEMAND"}},
    )
    assert ask().usage == Usage(13, 9, reasoning_tokens=7)


def test_a_stream_that_breaks_off_has_its_tokens_so_far(gemini, ask):
    counts = {"promptTokenCount": 5000, "cachedContentTokenCount": 4000, "thoughtsTokenCount": 800}
    gemini.trickles(gemini.encode(gemini.event("a") | {"usageMetadata": counts}), httpx.ReadError("Reset."))
    with pytest.raises(agentcore.CutShortError) as caught:
        ask()
    assert caught.value.partial.usage == Usage(5000, 800, cached_tokens=4000, reasoning_tokens=800)


def test_a_model_has_its_price_as_google_lists_its_name(gemini, build):
    gemini.says("a").says("a")
    names = ("gemini-2.5-flash", "models/gemini-2.5-flash")
    plain, listed = (agentcore.ChatAgent(build(name)).chat("Hi").cost for name in names)
    assert listed == plain > 0
    assert gemini.requests[0].url == gemini.requests[1].url


def test_calls_get_ids_of_their_own(gemini, ask):
    one_id = [{"functionCall": {"id": "x", "name": "now", "args": {"in": city}}} for city in ("Oslo", "Rome")]
    gemini.says(CALL, "and", CALL, *one_id)
    calls = ask().tool_calls
    assert [call.name for call in calls] == ["pay", "pay", "now", "now"]
    assert len({call.id for call in calls}) == 4


@pytest.mark.parametrize(
    "parts",
    [
        [{"functionCall": {**CALL["functionCall"], "id": id}} for id in "ab"],
        [{**CALL, "thoughtSignature": "c2lnbmVk"}, CALL],
    ],
    ids=["by id", "by signature"],
)
def test_calls_that_the_stream_repeats_are_delivered_once(gemini, ask, parts):
    gemini.says(*parts, *parts)
    assert [call.args for call in ask().tool_calls] == [{"amount": 1250}] * 2


def test_without_parallel_calls_only_the_first_is_kept(gemini, ask):
    gemini.says(CALL, {"functionCall": {"name": "now"}})
    assert [call.name for call in ask(parallel_tool_calls=False).tool_calls] == ["pay"]


def test_other_candidates_stay_out_of_the_reply(gemini, ask):
    gemini.sends(gemini.event("a", finishReason="STOP"), gemini.event("b", index=1, finishReason="SAFETY"))
    assert ask().text == "a"


def test_each_source_is_listed_once(gemini, ask):
    page = {"web": {"uri": "https://a.example", "title": "A"}}
    pages = [page, {}, {"retrievedContext": {"uri": "gs://b/c"}}, page]
    gemini.says("Snow", groundingMetadata={"groundingChunks": pages})
    assert ask(search=True).sources == [Source("https://a.example", "A"), Source("gs://b/c")]


def test_a_paused_reply_goes_on_only_within_max_tokens(gemini, ask):
    gemini.says("Hel", finish="CONTINUATION", continuationToken="AAAA").says("lo")
    assert ask(max_tokens=200_000) == Message("assistant", "Hello", usage=Usage(20, 10))
    assert gemini.body["continuationToken"] == "AAAA"

    gemini.says("Hel", finish="CONTINUATION", continuationToken="AAAA")
    assert ask().status == "incomplete"


def test_a_paused_reply_that_gets_no_further_ends(gemini, ask):
    for _ in range(2):
        gemini.says(finish="CONTINUATION", continuationToken="AAAA")
    assert ask(max_tokens=200_000).status == "incomplete"


def test_a_blocked_prompt_names_the_reason(gemini, ask):
    ratings = [
        {"category": "HARM_CATEGORY_HARASSMENT", "blocked": True},
        {"category": "HARM_CATEGORY_HATE_SPEECH"},
    ]
    gemini.sends({"promptFeedback": {"blockReason": "SAFETY", "safetyRatings": ratings}})
    with pytest.raises(agentcore.RefusedError, match=r"prompt \(SAFETY: harassment\).*safety_settings"):
        ask()


@pytest.mark.filterwarnings("ignore:NEW_REASON is not a valid")
@pytest.mark.parametrize(
    ("finish", "kind"),
    [
        ("RECITATION", agentcore.RefusedError),
        ("IMAGE_SAFETY", agentcore.RefusedError),
        ("MAX_TOKENS", agentcore.CutShortError),
        (None, agentcore.CutShortError),
        ("NEW_REASON", agentcore.ModelError),
    ],
)
def test_a_reply_that_ends_badly_gives_its_text_but_no_call(gemini, ask, finish, kind):
    gemini.says("Paying", CALL, finish=finish)
    with pytest.raises(kind) as caught:
        ask()
    partial = caught.value.partial
    assert (type(caught.value), partial.text, partial.tool_calls) == (kind, "Paying", [])
    assert partial.usage == Usage(10, 5)


def test_a_malformed_call_is_tried_again_and_both_tries_are_counted(gemini, ask, build):
    gemini.says(finish="MALFORMED_FUNCTION_CALL").says(CALL)
    reply = ask(model=build(max_retries=1))
    assert (len(reply.tool_calls), reply.usage) == (1, Usage(20, 10))


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        (httpx2.RemoteProtocolError("peer closed connection"), agentcore.CutShortError),
        (b'data: {"error": {"code": 503, "message": "Overloaded"}}\n\n', agentcore.UnavailableError),
        (b'{\n "error": {\n  "code": 500,\n  "message": "Internal"\n }\n}\n', agentcore.UnavailableError),
        (b'data: {"candidates": [{"content": {"par', agentcore.CutShortError),
        (b'data: {"candidates": [{"content": {"parts": [{"text": "\xe4\xb8', agentcore.CutShortError),
        (b"", agentcore.CutShortError),
    ],
)
def test_a_broken_stream_fails_and_repeats_no_text(gemini, ask, build, ending, kind):
    gemini.trickles(gemini.encode(gemini.event("Hel")), ending)
    with pytest.raises(kind) as caught:
        ask(model=build(max_retries=2))
    assert (caught.value.partial.text, len(gemini.requests)) == ("Hel", 1)


def quota(id):
    return [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": id}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0s"},
    ]


def test_a_minutes_limit_is_retried_and_a_days_is_not(gemini, ask, build):
    model, message = build(max_retries=2), "You exceeded your current quota, please check your billing."
    gemini.fails(429, message, *quota("GenerateRequestsPerMinutePerProjectPerModel")).says("Hello")
    assert ask(model=model).text == "Hello"
    gemini.fails(429, message, *quota("GenerateRequestsPerDayPerProjectPerModel"))
    with pytest.raises(agentcore.QuotaError):
        ask(model=model)
    assert len(gemini.requests) == 3


def test_a_wait_may_come_as_a_header(gemini, ask):
    gemini.fails(429, headers={"Retry-After": "12"})
    with pytest.raises(agentcore.RateLimitError) as caught:
        ask()
    assert caught.value.retry_after == 12


@pytest.mark.parametrize(
    ("status", "details", "kind", "advice"),
    [
        (400, [{"reason": "API_KEY_INVALID"}], agentcore.AuthenticationError, "Check GEMINI_API_KEY"),
        (401, [], agentcore.AuthenticationError, "Check GEMINI_API_KEY"),
        (403, [], agentcore.AuthenticationError, "Check GEMINI_API_KEY"),
        (400, [], agentcore.ModelError, "HTTP 400: Not for"),
        (404, [], agentcore.ModelError, "model's name"),
        (500, [], agentcore.UnavailableError, "Try again"),
    ],
)
def test_an_error_has_its_kind_and_never_the_key(gemini, ask, status, details, kind, advice):
    gemini.fails(status, f"Not for 'api_key:{gemini.key}'.", *details)
    with pytest.raises(kind, match=advice) as caught:
        ask()
    assert type(caught.value) is kind
    assert gemini.key not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, "<html>\n<p>Sign in</p>\n</html>", "did not answer as Gemini does"),
        (200, 'data: {"candidates": 7}\n\n', "did not answer as Gemini does"),
        (200, 'data: {"error": "No"}\n\n', "did not answer as Gemini does"),
        (200, ": keep-alive\n\n", "Google's SDK cannot read"),
        (200, "data: \n\n", "Google's SDK cannot read"),
        (200, 'data:{"candidates": []}\n\n', "Google's SDK cannot read"),
        (502, "<html>Bad gateway</html>", r"failed \(HTTP 502\)"),
        (502, '"Bad gateway"', r"failed \(HTTP 502"),
        (502, b"Passerelle erron\xe9e", "not UTF-8"),
    ],
)
def test_something_other_than_gemini_gets_a_clear_error(gemini, ask, status, body, cause):
    gemini.answers(httpx.Response(status, content=body))
    with pytest.raises(agentcore.ModelError, match=cause):
        ask()


def test_a_refusal_says_that_the_environments_key_was_withheld(gemini, ask, build):
    gemini.fails(401)
    with pytest.raises(agentcore.AuthenticationError, match="GEMINI_API_KEY was withheld"):
        ask(model=build(base_url="http://127.0.0.1:10"))
