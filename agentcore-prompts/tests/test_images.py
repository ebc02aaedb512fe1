import base64
from types import SimpleNamespace

import pytest

from agentcore_prompts import ChatPromptTemplate, MissingVariablesError, PromptError

URL = "https://example.com/cat.png?size=2&q={x}"


def image(url, **options):
    return {"type": "image_url", "image_url": {"url": url, **options}}


def content(*parts, **values):
    return ChatPromptTemplate.from_messages([("user", parts)]).as_messages(values)[0]["content"]


@pytest.mark.parametrize("part", [image("{photo}"), {"image_url": "{photo}"}])
@pytest.mark.parametrize("photo", [URL, image(URL), SimpleNamespace(to_dict=lambda: image(URL))])
def test_an_image_stands_beside_text(part, photo):
    assert content("Is it {a}?", part, a="a cat", photo=photo) == [
        {"type": "text", "text": "Is it a cat?"},
        image(URL),
    ]


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("png", b"\x89PNG\r\n\x1a\n"),
        ("jpeg", b"\xff\xd8\xff\xe0"),
        ("gif", b"GIF89a"),
        ("webp", b"RIFF\n\0\0\0WEBP"),
    ],
)
def test_bytes_become_a_data_url_of_their_kind(kind, data):
    url = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    assert content(image("{photo}"), photo=data) == [image(url)]


@pytest.mark.parametrize(
    "part",
    [{"type": "file", "file": {"file_data": "data:application/pdf;base64,"}}, {"type": "file", "url": URL}],
)
def test_an_attachment_may_be_a_document(part):
    assert content(image("{scan}"), scan=SimpleNamespace(to_dict=lambda: part)) == [part]


def test_a_variable_holds_no_image_or_several():
    assert content(image("{photos}"), "{text}", photos=None, text="") == ""
    assert content(image("{photos}", detail="low"), photos=[URL, URL]) == [image(URL, detail="low")] * 2


def test_a_part_keeps_its_other_keys():
    cached = {"cache_control": {"type": "ephemeral"}}
    assert content({"type": "text", "text": "{a}", **cached}, {**image("{b}"), **cached}, a="x", b=URL) == [
        {"type": "text", "text": "x", **cached},
        {**image(URL), **cached},
    ]


def test_a_value_in_a_url_stays_one_piece_of_it():
    assert content(image("https://example.com/{id}.png"), id="../a?b#") == [
        image("https://example.com/..%2Fa%3Fb%23.png")
    ]
    assert content(image("data:image/png;base64,{data}"), data="a+/=") == [
        image("data:image/png;base64,a+/=")
    ]


def test_no_value_leads_to_a_local_file(tmp_path):
    path = tmp_path / "private.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n")
    for photo in (path, str(path), path.as_uri(), image(path.as_uri()), {"path": str(path)}):
        with pytest.raises(PromptError, match=r"'photo' must be a URL.*reads no files"):
            content(image("{photo}"), photo=photo)
    with pytest.raises(PromptError, match="reads no files"):
        content(image("{folder}/private.png"), folder=tmp_path.as_uri())
    with pytest.raises(PromptError, match="reads no files"):
        ChatPromptTemplate.from_messages([("user", [image(str(path))])])


def test_unknown_bytes_and_parts_are_refused():
    with pytest.raises(PromptError, match="not PNG, JPEG, GIF or WebP"):
        content(image("{photo}"), photo=b"text")
    with pytest.raises(TypeError, match="A part of a message is"):
        content({"type": "video"})


def test_parts_have_variables_defaults_and_a_text_form():
    prompt = ChatPromptTemplate.from_messages([("user", ["{a}", image("{photo}")])])
    with pytest.raises(MissingVariablesError, match="'a' and 'photo'"):
        prompt.render()
    assert prompt.partial(photo=URL).format(a="Look:") == "USER:\nLook:\n[image]"
