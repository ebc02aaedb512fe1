import pytest

import agentcore
from agentcore import Message, ModelRequest, ToolCall, Usage, join_chunks
from agentcore.chat_completions import decode_error, decode_stream, encode_request


def stream(*deltas, finish="stop", usage=None):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return decode_stream([*chunks, {"choices": [{"finish_reason": finish}]}, {"choices": [], "usage": usage}])


def part(index, id, name, arguments, **rest):
    return {
        "tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}, **rest}]
    }


F, G, END_F, END_G = ("f", '{"x":'), ("g", '{"y":'), (None, "{}}"), (None, "2}")
FRAGMENTS = {
    "interleaved": [(0, "a", *F), (1, "b", *G), (0, None, *END_F), (1, None, *END_G)],
    "no index": [(None, "a", *F), (None, None, *END_F), (None, "b", *G), (None, None, *END_G)],
    "reused index": [(0, "a", *F), (0, None, *END_F), (0, "b", *G), (0, None, *END_G)],
    "reused index, interleaved": [(0, "a", *F), (0, "b", *G), (0, "a", *END_F), (0, "b", *END_G)],
    "repeated id and name": [(0, "a", *F), (0, "a", "f", "{}}"), (1, "b", *G), (1, "b", "g", "2}")],
    "no id": [(0, None, *F), (1, None, *G), (0, None, *END_F), (1, None, *END_G)],
    "one id for both": [(0, "a", *F), (1, "a", *G), (0, "a", *END_F), (1, "a", *END_G)],
    "neither": [(None, None, "f", '{"x": {}}'), (None, "", "g", {"y": 2})],
}


@pytest.mark.parametrize("fragments", FRAGMENTS.values(), ids=FRAGMENTS)
def test_fragments_become_the_calls_that_were_meant(fragments):
    calls = join_chunks(stream(*(part(*fragment) for fragment in fragments))).tool_calls
    assert [(call.name, call.args) for call in calls] == [("f", {"x": {}}), ("g", {"y": 2})]
    assert len({call.id for call in calls if call.id}) == 2


def test_two_calls_without_arguments_or_ids_stay_apart():
    calls = join_chunks(stream(part(0, None, "f", "{}"), part(0, None, "f", "{}"))).tool_calls
    assert [(call.name, call.invalid_args) for call in calls] == [("f", None)] * 2


@pytest.mark.parametrize("finish", ["length", None])
@pytest.mark.parametrize("arguments", ["", '{"amount": 12'])
def test_a_cut_off_call_is_never_delivered(finish, arguments):
    delivered = []
    with pytest.raises(agentcore.CutShortError):
        delivered.extend(stream({"content": "Paying."}, part(0, "a", "pay", arguments), finish=finish))
    assert delivered == ["Paying."]


def test_text_at_the_token_limit_is_kept_and_marked():
    reply = join_chunks(stream({"content": "Once upon"}, finish="length"))
    assert (reply.text, reply.status) == ("Once upon", "incomplete")


def test_broken_arguments_are_delivered_as_such_and_go_back_as_valid_json():
    reply = join_chunks(stream(part(0, "a", "pay", "{amount: 12}")))
    assert reply.tool_calls == [ToolCall(id="a", name="pay", invalid_args="{amount: 12}")]
    [sent] = encode_request(ModelRequest([reply]))["messages"]
    assert sent["tool_calls"][0]["function"]["arguments"] == "{}"


def test_a_signature_goes_back_with_its_call():
    signature = {"google": {"thought_signature": "s"}}
    reply = join_chunks(stream(part(0, "a", "f", "", extra_content=signature)))
    [sent] = encode_request(ModelRequest([Message.from_dict(reply.to_dict())]))["messages"]
    assert sent["tool_calls"][0]["extra_content"] == signature


def test_our_own_fields_reach_no_provider():
    message = Message("user", "Hi", id="1", extra={"customer": 7})
    assert encode_request(ModelRequest([message]))["messages"] == [{"role": "user", "content": "Hi"}]


def test_reasoning_counts_as_output():
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 2,
        "total_tokens": 17,
        "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    reply = join_chunks(stream({"reasoning_content": "h"}, {"reasoning": "m"}, usage=usage))
    assert (reply.text, reply.reasoning, reply.usage) == ("", "hm", Usage(10, 7, 4, 5))


def test_a_refusal_is_an_error():
    with pytest.raises(agentcore.RefusedError, match="I cannot"):
        list(stream({"refusal": "I can"}, {"refusal": "not."}))


def test_an_error_chunk_is_raised():
    with pytest.raises(agentcore.ContextTooLongError):
        list(
            decode_stream([{"error": {"code": 400, "type": "exceed_context_size_error", "message": "Long"}}])
        )


def test_a_web_page_is_left_out_of_an_error():
    error = decode_error("<html>Bad Gateway</html>", "Acme", status=502)
    assert (type(error), str(error)) == (
        agentcore.UnavailableError,
        "Acme failed (HTTP 502). Try again later.",
    )


@pytest.mark.parametrize(
    ("value", "seconds"), [("1.5", 1.5), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("nan", None)]
)
def test_a_rate_limit_has_its_wait(value, seconds):
    assert decode_error({}, status=429, headers={"Retry-After": value}).retry_after == seconds
