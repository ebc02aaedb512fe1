import asyncio
import json
import subprocess
import sys
from datetime import date
from pathlib import Path
from typing import Literal
from uuid import UUID

import jsonschema
import pydantic
import pytest

from agentcore import (
    ChatAgent,
    Message,
    ModelError,
    QuotaError,
    RateLimitError,
    Reasoning,
    SettingError,
    Source,
    ToolCall,
    UnsupportedError,
    Usage,
    default_registry,
)
from agentcore.testing import Delay, MockModel

build = default_registry.models.build


def add(a: int, b: int) -> int:
    return a + b


def test_a_script_drives_an_agent_and_records_what_it_was_asked():
    model = MockModel([ToolCall(id="", name="add", args={"a": 2, "b": 3}), "It is 5."])
    assert ChatAgent(model, tools=[add]).chat("2 + 3?").text == "It is 5."
    first, second = model.requests
    assert [message.text for message in first.messages] == ["2 + 3?"]
    assert [message.text for message in second.messages] == ["2 + 3?", "", "5"]
    assert second.messages[1].tool_calls[0].id == second.messages[2].tool_call_id != ""
    with pytest.raises(ModelError, match="no reply for request 3"):
        model.invoke("And now?")


def test_a_text_streams_by_the_word_and_pieces_as_they_are():
    model = MockModel(["One  two\n", ["On", "e two"]])
    assert list(model.stream("Hi")) == ["One", "  two", "\n", Usage(5, 3)]
    assert list(model.stream("Hi")) == ["On", "e two", Usage(5, 2)]


def test_the_first_rule_that_fits_answers_each_time():
    model = MockModel({"(?i)refund": "No.", r"\d": lambda request: {"count": len(request.messages)}})
    assert [model.invoke(text).text for text in ("Refund 1", "2", "refund")] == ["No.", '{"count": 1}', "No."]
    with pytest.raises(ModelError, match="No rule"):
        model.invoke("Hello")
    with pytest.raises(SettingError, match="not a regular expression"):
        MockModel({"(": "Hi"})


def test_a_message_is_played_whole():
    parts = {"tool_calls": [ToolCall(id="1", name="f")], "sources": [Source("https://example.com/")]}
    message = Message(
        "assistant",
        "a b",
        reasoning="hm",
        usage=Usage(1, 2),
        status="incomplete",
        provider_data={"k": 1},
        **parts,
    )
    assert MockModel(message).invoke("Hi") == message


def test_errors_are_retried_and_reported_like_a_providers():
    model = MockModel([RateLimitError(retry_after=0), ["Hel", QuotaError]])
    with pytest.raises(QuotaError, match="failed with QuotaError") as caught:
        model.invoke("Hi")
    assert (caught.value.partial.text, len(model.requests), model.cancelled) == ("Hel", 2, 0)


def test_it_keeps_to_max_tokens_and_to_a_stop_across_pieces():
    model = MockModel("one two three")
    reply = model.invoke("Hi", max_tokens=2)
    assert (reply.text, reply.status, reply.usage.output_tokens) == ("one two", "incomplete", 2)
    assert model.invoke("Hi", max_tokens=3).status == "success"
    assert model.invoke("Hi", stop="o th").text == "one tw"
    assert model.invoke("Hi", stop="three!").text == "one two three"


def test_leaving_a_stream_cancels_the_generator():
    ends = []

    def forever(request):
        try:
            while True:
                yield "and on"
        finally:
            ends.append("closed")

    stream = (model := MockModel(forever)).stream("Hi")
    next(stream)
    stream.close()
    assert (model.cancelled, ends) == (1, ["closed"])


@pytest.mark.parametrize("model", [MockModel([[Delay(3600), "late"]]), MockModel("late", delay=3600)])
async def test_a_delay_holds_the_reply_back_and_can_be_cancelled(model):
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(model.ainvoke("Hi"), 0.05)
    assert model.cancelled == 1


def test_what_is_no_reply_is_named():
    with pytest.raises(TypeError, match="cannot reply with a NoneType"):
        MockModel(lambda request: None).invoke("Hi")


@pytest.mark.processes
def test_it_needs_no_pytest():
    program = "import sys; sys.modules['pytest'] = None; from agentcore.testing import MockModel, MockServer"
    subprocess.run([sys.executable, "-c", program], check=True)


# The spec


def test_the_spec_says_what_it_is_and_takes_the_shared_settings():
    assert build("mock:").invoke("Hi").text == "This is a mock model. You said: Hi"
    assert build("mock:", max_tokens="2").invoke("Hi").text == "This is"


def test_the_spec_makes_a_forced_call():
    assert not build("mock:").invoke("Hi", tools=[add]).tool_calls
    assert build("mock:").invoke("Hi", tools=[add], tool_choice="add").tool_calls[0].args == {"a": 0, "b": 0}


class Tree(pydantic.BaseModel):
    parent: "Tree | None"
    kind: Literal["oak", "elm"]
    planted: date
    id: UUID
    place: tuple[float, bool]
    tags: list[str] = pydantic.Field(min_length=2)
    code: str = pydantic.Field(pattern=r"^\d+$", examples=["42"])
    name: str = pydantic.Field(min_length=9)
    initial: str = pydantic.Field(max_length=1)
    share: float = pydantic.Field(gt=0, lt=1)
    age: int = pydantic.Field(gt=10, multiple_of=5)
    depth: int = pydantic.Field(le=-2)


@pytest.mark.parametrize(
    "schema",
    [
        Tree.model_json_schema(),
        {},
        {"type": ["null", "string"]},
        {"allOf": [{"properties": {"a": {"const": 1}}, "required": ["a"]}, {"required": ["b"]}]},
    ],
)
def test_the_spec_fits_an_output_schema(schema):
    value = json.loads(build("mock:").invoke("Hi", output_schema=schema).text)
    jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "string", "pattern": "^a+$"}, "pattern"),
        ({"properties": {"next": {"$ref": "#"}}, "required": ["next"]}, "never ends"),
        ({"type": "array", "minItems": 10**12}, "so large"),
        ({"type": "array", "minItems": 2, "uniqueItems": True}, "uniqueItems"),
        ({"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, "bounds"),
        ({"type": "text"}, "not valid"),
    ],
)
def test_a_schema_that_it_cannot_fit_is_refused(schema, cause):
    with pytest.raises(UnsupportedError, match=cause):
        build("mock:").invoke("Hi", output_schema=schema)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_version_1_plays(tmp_path, encoding):
    text = (Path(__file__).parent / "fixtures/mock-v1.json").read_text(encoding="utf-8")
    (tmp_path / "mock.json").write_text(text, encoding=encoding, newline="\r\n")
    model = build(f"mock:{tmp_path / 'mock.json'}")
    assert model.invoke("Hi").text == "Grüße aus Oslo"
    assert list(model.stream("Hi"))[:5] == [
        Reasoning("hm"),
        "Look",
        ToolCall(id="1", name="weather", args={"city": "Oslo"}),
        Source("https://example.com/", "Example"),
        Usage(10, 5),
    ]
    with pytest.raises(RateLimitError, match="Slow down") as caught:
        model.invoke("Hi")
    assert caught.value.retry_after == 90


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b'{"script": ["a",]}', "not JSON at line 1"),
        (b'{"script": ["\x81"]}', "not UTF-8"),
        (b'{"version": 2, "script": []}', "version 2"),
        (b'{"script": [], "rules": {}}', "either"),
        (b'{"script": ["a", 5]}', "reply 2 needs text"),
        (b'{"rules": {"a": {"delay": -1}}}', "rule 'a', 'delay'"),
        (b'{"script": [{"tool": "f", "arguments": {}}]}', "reply 1, 'arguments'"),
        (b'{"script": [{"error": "Oops"}]}', "none of .*QuotaError"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(b" " * 9 * 2**20, "larger than 8 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(tmp_path, content, cause):
    if content:
        (tmp_path / "mock.json").write_bytes(content)
    with pytest.raises(SettingError, match=cause):
        build(f"mock:{tmp_path / 'mock.json'}")
