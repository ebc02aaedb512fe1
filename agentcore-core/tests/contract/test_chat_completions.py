import itertools
import json
import random

import pytest

import agentcore
from agentcore import Attachment, Message, ModelRequest, Source, ToolCall, Usage, join_chunks, tool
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
    "changing id": [(0, "a", *F), (0, "b", *END_F), (1, "c", *G), (1, "d", "g", "2}")],
    "arguments again": [
        (0, "a", *F),
        (0, None, *END_F),
        (0, None, None, '{"x":{}}'),
        (1, "b", "g", {"y": 2}),
    ],
    "name again": [(0, "a", *F), (0, None, *END_F), (0, "a", "f", ""), (1, "b", "g", {"y": 2})],
    "neither": [(None, None, "f", '{"x": {}}'), (None, "", "g", {"y": 2})],
}


@pytest.mark.parametrize("fragments", FRAGMENTS.values(), ids=FRAGMENTS)
def test_fragments_become_the_calls_that_were_meant(fragments):
    calls = join_chunks(stream(*(part(*fragment) for fragment in fragments))).tool_calls
    assert [(call.name, call.args) for call in calls] == [("f", {"x": {}}), ("g", {"y": 2})]
    assert len({call.id for call in calls if call.id}) == 2


@pytest.mark.parametrize("seed", range(10))
def test_any_server_s_habits_give_the_calls_that_the_model_made(seed):
    chance = random.Random(seed)
    for _ in range(200):
        indexes = chance.choice([range(4), [0] * 4, [None] * 4])
        ids = chance.choice(["abcd", "aaaa", [None] * 4])
        later_id = chance.choice([lambda id: None, lambda id: id, lambda id: id and str(chance.random())])
        # Two calls that say the same can be told from a repeat only by their ids, or by their indexes alone.
        may_be_equal = ids == "abcd" or (not ids[0] and indexes[1])
        amounts = chance.choices(range(2), k=4) if may_be_equal else range(4)
        made = [(chance.choice("fg"), {"pay": {"amount": amount}}) for amount in amounts][
            : chance.randint(1, 4)
        ]

        fragments, repeats = [], []
        for index, id, (name, args) in zip(indexes, ids, made, strict=False):
            text = json.dumps(args)
            cuts = [0, *sorted(chance.sample(range(len(text)), chance.randint(1, 5))), len(text)]
            first, *rest = (text[start:end] for start, end in itertools.pairwise(cuts))
            fragments += [(index, id, name, first), *((index, later_id(id), None, piece) for piece in rest)]
            repeat = (index, id, name, json.dumps(args, indent=chance.choice([None, 1])))
            chance.choice([fragments, repeats, []]).append(repeat)

        calls = join_chunks(stream(*(part(*each) for each in fragments + repeats))).tool_calls
        assert [(call.name, call.args) for call in calls] == made, fragments + repeats
        assert len({call.id for call in calls if call.id}) == len(made)


def test_a_whole_reply_that_lists_a_call_twice_under_one_id_has_it_once():
    listed = [{"id": id, "function": {"name": "pay", "arguments": '{"cents": 900}'}} for id in "aab"]
    assert [call.id for call in stream({"tool_calls": listed})] == ["a", "b"]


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
        "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    reply = join_chunks(stream({"reasoning_content": "h"}, {"reasoning": "m"}, usage=usage))
    assert (reply.text, reply.reasoning, reply.usage) == ("", "hm", Usage(10, 7, 4, 5, 3))


def test_a_refusal_is_an_error():
    with pytest.raises(agentcore.RefusedError, match="I cannot"):
        list(stream({"refusal": "I can"}, {"refusal": "not."}))


def test_an_error_chunk_is_raised():
    with pytest.raises(agentcore.ContextTooLongError):
        list(
            decode_stream([{"error": {"code": 400, "type": "exceed_context_size_error", "message": "Long"}}])
        )


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (413, {"message": "Too big.", "code": "rate_limit_exceeded"}, agentcore.ContextTooLongError),
        (429, {"message": "Request too large for gpt on tokens per min."}, agentcore.ContextTooLongError),
        (
            400,
            {"message": "Your input exceeds the context window of this model."},
            agentcore.ContextTooLongError,
        ),
        (
            400,
            {"message": "Provider error", "metadata": {"raw": "prompt is too long"}},
            agentcore.ContextTooLongError,
        ),
        (403, {"message": "Flagged.", "metadata": {"flagged_input": "..."}}, agentcore.RefusedError),
        (500, {"message": "image input is not supported", "type": "server_error"}, agentcore.ModelError),
        (429, {"message": "Slow down, or reduce the length of the messages."}, agentcore.RateLimitError),
    ],
)
def test_a_refusal_of_content_is_told_from_a_passing_failure(status, error, kind):
    assert type(decode_error({"error": error}, status=status)) is kind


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


def test_an_outage_has_its_wait():
    assert decode_error({}, status=503, headers={"Retry-After": "2"}).retry_after == 2


@tool
def look(at: str) -> str:
    """Look at something."""


PICTURE = Attachment.from_bytes(b"\x89PNG...")


def test_every_setting_is_sent_and_options_win():
    same = {"max_tokens": 5, "top_p": 0.5, "seed": 0, "stop": ["."], "reasoning_effort": "low"}
    request = ModelRequest(
        [],
        [look],
        tool_choice="look",
        parallel_tool_calls=False,
        output_schema={"type": "object"},
        temperature=1,
        search=True,
        options={"temperature": 0, "top_k": 3},
        **same,
    )
    body = encode_request(request)
    assert body.items() >= {**same, "temperature": 0, "top_k": 3, "parallel_tool_calls": False}.items()
    assert body["tool_choice"] == {"type": "function", "function": {"name": "look"}}
    assert body["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert body["web_search_options"] == {}


def test_the_settings_of_tools_are_left_out_without_tools():
    body = encode_request(ModelRequest([], tool_choice="none", parallel_tool_calls=True))
    assert body.keys() == {"messages", "stream", "stream_options"}


def test_attachments_take_the_formats_own_shapes():
    detailed = {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}}
    langchain = {"type": "image", "base64": "QQ==", "mime_type": "image/png"}
    pdf, sound = Attachment.from_bytes(b"%PDF-", name="a.pdf"), Attachment.from_bytes(b"A", "audio/wav")
    [sent] = encode_request(ModelRequest([Message("user", ["See", detailed, langchain, pdf, sound])]))[
        "messages"
    ]
    assert sent["content"] == [
        {"type": "text", "text": "See"},
        detailed,
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}},
        {"type": "file", "file": {"file_data": pdf.url, "filename": "a.pdf"}},
        {"type": "input_audio", "input_audio": {"data": "QQ==", "format": "wav"}},
    ]


def test_a_linked_file_is_refused():
    with pytest.raises(agentcore.UnsupportedError, match="from_bytes"):
        encode_request(ModelRequest([Message("user", Attachment.from_url("https://example.com/a.pdf"))]))


@pytest.mark.parametrize("later", [[], [Message("assistant", "A cat.")]])
def test_a_tools_image_follows_the_last_result_of_its_turn(later):
    messages = [
        Message("assistant", tool_calls=[ToolCall(id=id, name="look") for id in "ab"]),
        Message("tool", ["Here.", PICTURE], tool_call_id="a"),
        Message("tool", "Nothing.", tool_call_id="b"),
    ]
    _, first, second, carrier, *rest = encode_request(ModelRequest(messages + later))["messages"]
    assert (first["content"], second["content"], len(rest)) == ("Here.", "Nothing.", len(later))
    label = {"type": "text", "text": "Attached to the result of a:"}
    assert carrier == {"role": "user", "content": [label, PICTURE.to_dict()]}


def test_another_providers_blocks_stay_out_of_a_reply_that_goes_back():
    reply = Message("assistant", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hi"}])
    assert encode_request(ModelRequest([reply]))["messages"] == [{"role": "assistant", "content": "Hi"}]


def test_each_source_is_delivered_once():
    cited = {"type": "url_citation", "url_citation": {"url": "https://a.example", "title": "A"}}
    links = ["https://a.example", "https://b.example"]
    chunks = [
        {"choices": [{"delta": {"annotations": [cited, {"type": "file"}]}}], "citations": links},
        {"choices": [{"finish_reason": "stop"}], "citations": links},
    ]
    assert list(decode_stream(chunks)) == [Source(links[0], "A"), Source(links[1])]


@pytest.mark.parametrize("finish", ["tool_calls", "function_call"])
def test_a_call_that_is_announced_and_never_sent_is_an_error(finish):
    with pytest.raises(agentcore.ModelError, match="sent no call"):
        list(stream({"function_call": None}, finish=finish))


def test_a_call_in_the_older_form_is_a_call():
    pieces = [{"name": "add", "arguments": '{"a"'}, {"arguments": ": 1}"}]
    [call] = stream(*({"function_call": piece} for piece in pieces), finish="function_call")
    assert (call.name, call.args, bool(call.id)) == ("add", {"a": 1}, True)
    assert list(stream({"content": "Hi", "function_call": {"name": "", "arguments": ""}})) == ["Hi"]


def test_a_stream_that_is_done_without_a_reason_says_so():
    with pytest.raises(agentcore.CutShortError, match="without a finish_reason"):
        list(decode_stream([{"choices": [{"delta": {"content": "Hi"}}]}, "[DONE]"]))


def test_an_option_of_none_removes_its_field():
    body = encode_request(ModelRequest([], options={"stream_options": None}))
    assert body == {"messages": [], "stream": True}
