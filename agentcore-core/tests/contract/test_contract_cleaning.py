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
    UnsupportedError,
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


class Picky(MockModel):
    """A model that reads one media type."""

    def __init__(self, reads, *replies):
        super().__init__(*replies, max_retries=0)
        self.reads = reads

    def why_unreadable(self, attachment, request):
        return None if attachment.media_type == self.reads else f"Give it as {self.reads}."


ARCHIVE = Attachment.from_bytes(b"PK\3\4\0\0", "application/zip", name="a.zip")


def test_what_a_model_cannot_read_is_an_error_when_new_and_a_note_otherwise():
    model = Picky("image/jpeg", "OK")
    with pytest.raises(UnsupportedError, match=r"this file \(application/zip\)\. Give it as image/jpeg\."):
        model.invoke(Message("user", ARCHIVE))
    model.invoke([Message("user", [ARCHIVE, PHOTO]), result(ARCHIVE)])
    note = "[An attachment is left out: the model cannot read this application/zip.]"
    assert [message.parts for message in model.requests[0].messages] == [(note, PHOTO), (note,)]


@pytest.mark.parametrize("later", [[], [("assistant", "Seen."), "And?"]])
def test_an_attachment_goes_to_the_fallback_that_can_read_it(later):
    reader = Picky("application/zip", "Read.")
    models = FallbackModel([Picky("image/jpeg", "Blind."), FallbackModel([Picky("image/png"), reader])])
    assert models.invoke([Message("user", ARCHIVE), *later]).text == "Read."
    assert reader.requests[0].messages[0].parts == (ARCHIVE,)


def test_a_new_attachment_that_no_fallback_reads_gets_all_their_reasons():
    with pytest.raises(UnsupportedError, match=r"as image/jpeg\. Give it as image/png\."):
        FallbackModel([Picky("image/jpeg"), Picky("image/png")]).invoke(Message("user", ARCHIVE))


def test_a_conversation_goes_on_although_no_fallback_reads_all_its_attachments():
    models = FallbackModel([Picky("image/jpeg", "First."), Picky("application/zip", "Second.")])
    assert models.invoke([Message("user", [ARCHIVE, PHOTO]), "And?"]).text == "First."
    assert models.invoke([Message("user", PHOTO), Message("user", ARCHIVE)]).text == "Second."


def test_only_an_earlier_attachment_is_left_out_while_its_reader_is_down():
    models = FallbackModel(
        [Picky("image/jpeg", "Blind."), Picky("application/zip", UnavailableError("Down."))]
    )
    assert models.invoke([Message("user", ARCHIVE), "And?"]).text == "Blind."
    with pytest.raises(UnavailableError):
        models.invoke(Message("user", ARCHIVE))


def test_an_outage_is_not_hidden_by_a_fallback_s_refusal():
    models = [MockModel(UnavailableError("Down."), max_retries=0), MockModel(ContextTooLongError("Long."))]
    with pytest.raises(UnavailableError, match=r"Down\. Long\."):
        FallbackModel(models).invoke("Hi")


def test_an_empty_reply_does_not_go_back():
    assert [message.text for message in sent("Hi", Message("assistant"), "Hello?")] == ["Hi", "Hello?"]


def test_a_call_that_any_model_lists_twice_under_one_id_is_delivered_once():
    calls = [ToolCall(id=id, name="pay", args={"cents": cents}) for id, cents in ("a1", "a1", "a2", "b1")]
    assert MockModel([calls]).invoke("Pay").tool_calls == [calls[0], *calls[2:]]
