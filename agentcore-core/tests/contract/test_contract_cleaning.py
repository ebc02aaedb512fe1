"""What every model's request is cleaned of, and what its reply is."""

import pytest

from agentcore import (
    Attachment,
    Capabilities,
    ContextTooLongError,
    FallbackModel,
    Message,
    ToolCall,
    UnavailableError,
)
from agentcore.testing import MockModel

JPEG = b"\xff\xd8\xff\xe0" + bytes(20)
PHOTO = Attachment.from_bytes(JPEG)
BLIND = Capabilities(images=False)


def sent(*messages, **settings):
    model = MockModel("OK", **settings)
    model.invoke(list(messages))
    return model.requests[0].messages


def result(*parts):
    return Message("tool", parts, tool_call_id="1")


def test_half_a_surrogate_pair_is_replaced_and_two_halves_are_joined():
    call = ToolCall(id="1", name="note", args={"lines": [{"k\udc00": "\ud83d!"}]})
    question, reply, answer = sent(
        "\ud83d\ude00 é",
        Message("assistant", tool_calls=[call], reasoning="\ud83d"),
        result("a\ud83d", PHOTO),
    )
    assert question.text == "😀 é"
    assert (reply.tool_calls[0].args, reply.reasoning) == ({"lines": [{"k\ufffd": "\ufffd!"}]}, "\ufffd")
    assert answer.parts == ("a\ufffd", PHOTO)


def test_an_image_gets_the_type_that_its_bytes_show():
    url = Attachment.from_bytes(JPEG, "image/png").url
    [question] = sent(Message("user", [{"type": "image_url", "image_url": {"url": url, "detail": "low"}}]))
    assert question.content == [{"type": "image_url", "image_url": {"url": PHOTO.url, "detail": "low"}}]


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (Attachment.from_bytes(b"<svg/>", "image/svg+xml"), "the model cannot read image/svg+xml"),
        (Attachment.from_url("https://example.com/a.svg"), "the model cannot read image/svg+xml"),
        (
            Attachment.from_bytes(b"<html>404</html>", "image/png"),
            "it is not the image/png that it claims to be",
        ),
        (Attachment.from_bytes(b"", "image/png"), "it is not the image/png that it claims to be"),
        ({"type": "image_url", "image_url": {"url": "chart.png"}}, "it is malformed"),
    ],
)
def test_an_image_that_no_provider_reads_gives_way_to_a_note(part, reason):
    assert sent(result("Here.", part))[0].parts == ("Here.", f"[An attachment is left out: {reason}.]")


def test_an_image_that_some_providers_read_stays():
    heic = Attachment.from_bytes(b"\0\0\0\x18ftypheic", "image/heic")
    assert sent(result(heic))[0].parts == (heic,)


def test_a_model_that_cannot_see_is_told_of_earlier_images():
    earlier, *_ = sent(Message("user", PHOTO), ("assistant", "A cat."), "Thanks", capabilities=BLIND)
    assert earlier.text == "[An attachment is left out: the model cannot read image/jpeg.]"


def test_an_earlier_image_still_goes_to_the_fallback_that_can_see():
    models = [MockModel("Blind.", capabilities=BLIND), MockModel("Black.")]
    conversation = [Message("user", PHOTO), ("assistant", "A cat."), "Its colour?"]
    assert FallbackModel(models).invoke(conversation).text == "Black."
    assert models[1].requests[0].messages[0].parts == (PHOTO,)


def test_an_outage_is_not_hidden_by_a_fallback_s_refusal():
    models = [MockModel(UnavailableError("Down."), max_retries=0), MockModel(ContextTooLongError("Long."))]
    with pytest.raises(UnavailableError, match=r"Down\. Long\."):
        FallbackModel(models).invoke("Hi")


def test_an_empty_reply_does_not_go_back():
    assert [message.text for message in sent("Hi", Message("assistant"), "Hello?")] == ["Hi", "Hello?"]


def test_a_call_that_any_model_lists_twice_under_one_id_is_delivered_once():
    calls = [ToolCall(id=id, name="pay", args={"cents": cents}) for id, cents in ("a1", "a1", "a2", "b1")]
    assert MockModel([calls]).invoke("Pay").tool_calls == [calls[0], *calls[2:]]
