"""Capabilities, and the settings that all models share."""

import pytest
from typing_extensions import Unpack

from agentcore import (
    Attachment,
    Capabilities,
    ContextTooLongError,
    Message,
    ModelRequest,
    ModelSettings,
    Registry,
    SettingError,
    UnavailableError,
    UnsupportedError,
)
from agentcore.testing import MockModel

IMAGE = Attachment.from_url("https://example.com/a.png")
FILE = Attachment.from_bytes(b"%PDF-1.7")


def add(a: int, b: int) -> int:
    return a + b


@pytest.mark.parametrize(
    ("can", "prompt", "settings", "lack"),
    [
        ({"tools": False}, "Hi", {"tools": [add]}, "tools"),
        ({}, "Hi", {"search": True}, "a web search"),
        ({}, "Hi", {"output_schema": {}}, "an output schema"),
        ({"structured_output": True}, "Hi", {"output_schema": {}, "tools": [add]}, "an .* with tools"),
        ({"images": False}, Message("user", [FILE, IMAGE]), {}, "images"),
        ({"files": False}, Message("user", [IMAGE, FILE]), {}, "files"),
    ],
)
def test_a_request_for_more_than_a_model_declares_is_not_sent(can, prompt, settings, lack):
    model = MockModel("Hi", name="small", capabilities=Capabilities(**can))
    with pytest.raises(UnsupportedError, match=f"small cannot take {lack}\\."):
        model.invoke(prompt, **settings)
    assert model.requests == []
    assert MockModel("Hi").invoke(prompt, **settings).text == "Hi"


def test_only_a_conversation_far_past_the_context_is_refused_unsent():
    model = MockModel("Hi", capabilities=Capabilities(context_size=100))
    assert model.invoke("x" * 400).text == "Hi"
    with pytest.raises(ContextTooLongError, match="100 tokens"):
        model.invoke("x" * 700)
    assert len(model.requests) == 1


@pytest.mark.parametrize(("choice", "tools"), [("required", []), ("subtract", [add])])
def test_a_forced_call_needs_its_tool(choice, tools):
    with pytest.raises(SettingError, match=choice):
        MockModel("Hi").invoke("Hi", tools=tools, tool_choice=choice)


def test_settings_fill_only_what_a_request_leaves_open():
    model = MockModel("Hi", temperature=0.7, seed=1, search=True, stop="END", options={"a": 1, "b": 1})
    model.invoke("Hi", temperature=0.0, search=False, options={"b": 2})
    model.invoke(ModelRequest([Message("user", "Hi")]))
    first, second = model.requests
    assert (first.temperature, first.seed, first.search, first.options) == (0.0, 1, False, {"a": 1, "b": 2})
    assert (second.temperature, second.stop, second.options) == (0.7, ["END"], {"a": 1, "b": 1})


def test_max_retries_is_a_setting():
    model = MockModel(UnavailableError(retry_after=0), max_retries=4)
    with pytest.raises(UnavailableError):
        model.invoke("Hi")
    assert len(model.requests) == 5


def test_a_constructor_names_an_unknown_setting():
    with pytest.raises(SettingError, match="no setting 'temprature'"):
        MockModel(temprature=1)


@pytest.fixture
def build():
    def factory(name: str, *, region: str = "eu", **settings: Unpack[ModelSettings]):
        return settings

    registry = Registry(plugins=False)
    registry.models.add("acme", factory)
    return lambda **settings: registry.models.build("acme:m", **settings)


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        ("max_tokens", "20", 20),
        ("search", "false", False),
        ("reasoning_effort", "none", "none"),
        ("stop", '["a", "b"]', ["a", "b"]),
        ("stop", "END", ["END"]),
        ("stop", "[INST]", ["[INST]"]),
        ("options", '{"top_k": 5}', {"top_k": 5}),
        ("capabilities", '{"images": false}', Capabilities(images=False)),
        ("capabilities", {"images": False}, Capabilities(images=False)),
    ],
)
def test_the_registry_reads_shared_settings_as_a_command_line_or_a_file_gives_them(build, key, given, value):
    assert build(**{key: given}) == {key: value}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_tokens": "many"}, "Bad setting max_tokens"),
        ({"max_retries": None}, "Bad setting max_retries"),
        ({"temperature": [1]}, "Bad setting temperature"),
        ({"capabilities": '{"image": false}'}, "Bad setting capabilities.*image"),
        ({"temprature": 1}, "no setting 'temprature'.*temperature.*region"),
    ],
)
def test_the_registry_refuses_a_bad_shared_setting(build, settings, message):
    with pytest.raises(SettingError, match=message):
        build(**settings)
