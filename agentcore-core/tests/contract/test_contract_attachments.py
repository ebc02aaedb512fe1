import json

import pytest

from agentcore import Attachment, Message

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize(
    ("data", "name", "media_type"),
    [
        (PNG, "misnamed.txt", "image/png"),
        (b"\xff\xd8\xff\xe0", None, "image/jpeg"),
        (b"RIFF\0\0\0\0WEBP", None, "image/webp"),
        (b"%PDF-1.7", None, "application/pdf"),
        (b"# Title", "NOTES.MD", "text/markdown"),
        (b"\x1f\x8b", "notes.txt.gz", "application/octet-stream"),
        (b"", None, "application/octet-stream"),
    ],
)
def test_the_type_comes_from_the_bytes_and_else_the_name(data, name, media_type):
    attachment = Attachment.from_bytes(data, name=name)
    assert (attachment.media_type, attachment.data) == (media_type, data)


@pytest.mark.parametrize(
    ("url", "media_type"),
    [
        ("https://example.com/a.PDF?v=1.png", "application/pdf"),
        ("https://example.com/a.pdf#page=2", "application/pdf"),
        ("https://example.com/photos/17", "image/*"),
        ("https://example.zip", "image/*"),
    ],
)
def test_a_links_type_comes_from_its_path(url, media_type):
    attachment = Attachment.from_url(url)
    assert (attachment.media_type, attachment.data) == (media_type, None)


@pytest.mark.parametrize("url", ["photo.png", "/tmp/photo.png", "FILE:///tmp/photo.png"])
def test_a_path_is_no_link(url):
    with pytest.raises(ValueError, match="from_path"):
        Attachment.from_url(url)


def test_a_file_is_read_at_once_and_its_bytes_never_print(tmp_path):
    (path := tmp_path / "notes.txt").write_bytes(b"secret")
    attachment = Attachment.from_path(path)
    path.unlink()
    assert (attachment.data, repr(attachment)) == (b"secret", "<Attachment text/plain 'notes.txt'>")


def test_a_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(50 * 2**20 + 1)
    with pytest.raises(ValueError, match="50 MiB"):
        Attachment.from_path(tmp_path / "huge")


@pytest.mark.parametrize(
    "attachment",
    [
        Attachment.from_bytes(PNG),
        Attachment.from_bytes(b"%PDF-", name="a.pdf"),
        Attachment.from_url("https://example.com/a.png"),
        Attachment.from_url("https://example.com/photos/17", "image/webp"),
        Attachment.from_url("https://example.com/reports/17", "application/pdf", name="a.pdf"),
    ],
    ids=repr,
)
def test_a_stored_message_gives_its_attachment_back(attachment):
    stored = json.dumps(Message("user", ["Look", attachment]).to_dict())
    message = Message.from_dict(json.loads(stored))
    assert (message.text, message.parts) == ("Look", ("Look", attachment))


@pytest.mark.parametrize(
    ("part", "media_type"),
    [
        ({"type": "image_url", "image_url": "https://example.com/render.html"}, "image/*"),
        ({"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}, "image/png"),
        ({"type": "image", "base64": "iVBORw0KGgo="}, "image/png"),
        ({"type": "image", "url": "https://example.com/render.html"}, "image/*"),
        ({"type": "file", "url": "https://example.com/reports/17"}, "application/octet-stream"),
        ({"type": "file", "file": {"file_data": "data:text/plain,a%20b"}}, "text/plain"),
    ],
)
def test_parts_in_other_styles_keep_their_kind(part, media_type):
    assert Message("user", [part]).parts[0].media_type == media_type


def test_an_unknown_part_stays_as_it_is():
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "file", "file": {"file_id": "1"}}]
    assert list(Message("user", parts).parts) == parts
