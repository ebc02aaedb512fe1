"""What goes back to Gemini: its own replies, with their signatures, and other providers'."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from agentcore import Attachment, ChatAgent, Message, ModelError, ToolCall, UnsupportedError

SKIP = "skip_thought_signature_validator"
SIGNED_REPLY = [
    {"text": "Plan", "thought": True, "thoughtSignature": "AAAA"},
    {"toolCall": {"id": "s1", "toolType": "GOOGLE_SEARCH_WEB"}, "thoughtSignature": "BBBB"},
    {"text": "Grüße \U0001f600", "thoughtSignature": "CCCC"},
    {"text": "One moment."},
    {
        "functionCall": {"id": "a", "name": "add", "args": {"x": None, "y_z": [{}]}},
        "thoughtSignature": "DDDD",
    },
    {"functionCall": {"id": "b", "name": "now", "args": {}}},
    {"text": "", "thoughtSignature": "EEEE"},
]


def camel(value):
    """The SDK writes some names in snake case, and the API takes both."""
    return json.loads(json.dumps(value).replace("tool_type", "toolType"))


def result(id, text="5", **fields):
    return Message("tool", text, tool_call_id=id, **fields)


def calling(*ids, **fields):
    return Message("assistant", tool_calls=[ToolCall(id=id, name=f"do_{id}", **fields) for id in ids])


@pytest.fixture
def turns(gemini, build):
    """The parts of each turn that a history is sent as."""

    def turns(*messages, name="gemini-3.8-flash", **settings):
        gemini.says("Fine")
        build(name, **settings).invoke(list(messages))
        return [content["parts"] for content in camel(gemini.body["contents"])]

    return turns


def test_a_stored_reply_goes_back_as_it_came(gemini, ask, turns):
    gemini.says(*SIGNED_REPLY)
    reply = ask()
    assert (reply.reasoning, reply.text) == ("Plan", "Grüße \U0001f600One moment.")
    stored = Message.from_dict(json.loads(json.dumps(reply.to_dict())))
    assert turns("Hi", stored, result("a"), result("b"))[1] == SIGNED_REPLY


def test_a_reply_stored_in_version_1_still_goes_back_whole(turns):
    stored = json.loads((Path(__file__).parent / "fixtures/reply-v1.json").read_text(encoding="utf-8"))
    assert turns("Hi", stored, result("a"), result("b"))[1] == SIGNED_REPLY


def test_a_signature_that_ends_a_stream_signs_the_text_before_it(gemini, ask, turns):
    gemini.says("Hel", "lo", {"text": "", "thoughtSignature": "+/+/"})
    assert turns("Hi", ask(), "More")[1] == [{"text": "Hello", "thoughtSignature": "-_-_"}]


def test_an_edited_reply_keeps_only_the_signatures_of_its_calls(gemini, ask, turns):
    gemini.says(*SIGNED_REPLY)
    reply = ask()
    edited = replace(reply, content="*" * len(reply.text))
    assert turns("Hi", edited, result("a"), result("b"))[1] == [{"text": edited.text}, *SIGNED_REPLY[4:6]]

    without_first = turns("Hi", replace(reply, tool_calls=reply.tool_calls[1:]), result("b"))[1]
    assert without_first == [
        *SIGNED_REPLY[:4],
        {**SIGNED_REPLY[5], "thoughtSignature": SKIP},
        SIGNED_REPLY[6],
    ]


def test_of_another_providers_calls_each_turns_first_gets_the_stand_in(turns):
    foreign = calling("a", "b", provider_data={"openai": {"version": 1, "signature": "AAAA"}})
    sent = turns("Hi", foreign, result("a"), result("b"), calling("c"), result("c"))
    assert [part.get("thoughtSignature") for part in sent[1] + sent[3]] == [SKIP, None, SKIP]
    assert [part["functionCall"]["id"] for part in sent[1]] == ["a", "b"]


def test_gemini_2_gets_neither_a_stand_in_nor_foreign_ids(turns):
    assert turns("Hi", calling("a"), result("a"), name="gemini-2.5-pro")[1:] == [
        [{"functionCall": {"name": "do_a", "args": {}}}],
        [{"functionResponse": {"name": "do_a", "response": {"output": "5"}}}],
    ]


def test_to_vertex_the_gemini_apis_calls_are_foreign(gemini, ask, turns):
    gemini.says(SIGNED_REPLY[4])
    [call] = turns("Hi", ask(), result("a"), vertex=True, api_key="express", base_url=gemini.base_url)[1]
    assert (call["thoughtSignature"], call["functionCall"].get("id")) == (SKIP, None)


def test_every_call_gets_one_result_in_its_order_before_the_user_speaks(turns):
    history = [calling("a", "b", "c"), result("c", ""), "Stop", result("a", "Broke", status="error")]
    results, rest = turns("Hi", *history)[2:]
    assert [part["functionResponse"] for part in results] == [
        {"id": "a", "name": "do_a", "response": {"error": "Broke"}},
        {"id": "b", "name": "do_b", "response": {"error": "No result came."}},
        {"id": "c", "name": "do_c", "response": {"output": ""}},
    ]
    assert rest == [{"text": "Stop"}]


def test_a_result_whose_call_was_trimmed_goes_as_text(turns):
    assert turns(result("gone", name="add"), "So?") == [
        [{"text": "The result of an earlier call of add:"}, {"text": "5"}, {"text": "So?"}]
    ]


def test_an_image_goes_inside_a_result_where_the_model_takes_that(turns):
    history = ["Hi", calling("a"), result("a", ["A map", Attachment.from_bytes(b"\x89PNG")])]
    [[inside]] = turns(*history)[2:]
    assert inside["functionResponse"]["response"] == {"output": "A map"}
    assert inside["functionResponse"]["parts"] == [
        {"inline_data": {"mime_type": "image/png", "data": "iVBORw=="}}
    ]
    [plain], [_, beside] = turns(*history, name="gemini-2.5-flash")[2:]
    assert "parts" not in plain["functionResponse"]
    assert beside == {"inlineData": {"mime_type": "image/png", "data": "iVBORw=="}}


def test_an_archive_is_an_error_when_new_and_a_note_later(turns, build):
    message = Message("user", Attachment.from_bytes(b"PK\3\4\0\0", "application/zip"))
    with pytest.raises(UnsupportedError, match="application/zip"):
        build().invoke(message)
    [note], *_ = turns(message, ("assistant", "Seen."), "Next")
    assert "cannot read this application/zip" in note["text"]


@pytest.mark.parametrize(
    "refusal",
    [
        "Unsupported MIME type: image/tiff",
        "Unable to submit request because it has a mimeType parameter with value image/tiff, which is not",
    ],
)
def test_a_format_that_gemini_has_refused_ends_no_thread(gemini, build, ask, refusal):
    scan = Message("user", Attachment.from_bytes(b"II*\0", "image/tiff"))
    model = build(max_retries=1)
    gemini.fails(400, refusal).says("Fine")
    assert ask([scan, ("assistant", "Seen."), "Next"], model).text == "Fine"
    assert "cannot read this image/tiff" in gemini.body["contents"][0]["parts"][0]["text"]
    with pytest.raises(UnsupportedError, match="image/tiff"):
        ask(scan, model)


def test_one_refusal_does_not_end_the_reading_of_a_common_format(gemini, build):
    picture = Message("user", Attachment.from_bytes(b"\x89PNG"))
    model = build()
    gemini.fails(400, "Unsupported MIME type: image/png").says("Fine")
    with pytest.raises(ModelError, match="HTTP 400"):
        model.invoke(picture)
    assert model.invoke(picture).text == "Fine"


def test_turns_alternate_from_the_user_to_the_user(gemini, turns):
    thinking = Message("assistant", [{"type": "thinking", "thinking": "hm"}, "B"])
    history = [("system", "S"), ("assistant", "A"), ("user", ""), thinking, ("system", "T")]
    assert turns(*history) == [[{"text": "Begin."}], [{"text": "A"}, {"text": "B"}], [{"text": "Continue."}]]
    assert [content["role"] for content in gemini.body["contents"]] == ["user", "model", "user"]
    assert gemini.body["systemInstruction"]["parts"] == [{"text": "S"}, {"text": "T"}]


def test_a_system_message_alone_is_the_users_turn(turns):
    assert turns(("system", "Write a poem.")) == [[{"text": "Write a poem."}]]


PICTURE = Attachment.from_bytes(b"\x89PNG")
DRAWN = {"inlineData": {"mime_type": "image/png", "data": "iVBORw=="}, "thoughtSignature": "AAAA"}
DRAFT = {"inlineData": {"mime_type": "image/png", "data": "AAAA"}, "thought": True}


def test_a_reply_of_only_an_image_reaches_the_caller_and_the_next_turn(gemini, build):
    gemini.says(DRAFT, DRAWN).says("Done.")
    agent = ChatAgent(build("gemini-3-pro-image"), checkpointer="memory:")
    assert agent.chat("Draw a cat.", thread="t").message.parts == (PICTURE,)
    agent.chat("Make it blue.", thread="t")
    assert gemini.body["contents"][1] == {"role": "model", "parts": [DRAWN]}


def test_a_stored_image_goes_back_in_its_place_among_the_text(gemini, ask, turns):
    stored = json.loads((Path(__file__).parent / "fixtures/image-reply-v1.json").read_text(encoding="utf-8"))
    parts = [{"text": "Here", "thoughtSignature": "BBBB"}, DRAWN, {"text": "it is."}]
    gemini.says(*parts)
    reply = ask()
    assert (reply.parts, reply.to_dict()) == (("Here", PICTURE, "it is."), stored)
    assert turns("Hi", stored, "More")[1] == parts


def test_an_image_model_gets_the_stand_in_on_anothers_reply(turns):
    sent = turns("Hi", Message("assistant", ["Here", PICTURE]), "More", name="gemini-3-pro-image")[1]
    assert sent == [{"text": "Here", "thoughtSignature": SKIP}, {**DRAWN, "thoughtSignature": SKIP}]


def test_a_reply_whose_image_was_removed_goes_back_without_it(gemini, ask, turns):
    gemini.says("Here", DRAWN)
    assert turns("Hi", replace(ask(), content="Here"), "More")[1] == [{"text": "Here"}]


def test_a_call_without_a_name_gets_one(turns):
    _, [call], [answer] = turns(
        "Hi", Message("assistant", tool_calls=[ToolCall(id="a", name="")]), result("a")
    )
    assert call["functionCall"]["name"] == answer["functionResponse"]["name"] == "unnamed"
