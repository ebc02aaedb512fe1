import copy
import dataclasses
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core import messages as lc

from agentcore import Message, ToolCall, Usage, as_message

CALL = ToolCall(id="1", name="pay", args={"to": ["ann"], "sum": {"eur": 5}})


@pytest.mark.parametrize(
    "source",
    [
        "Hi",
        ("user", "Hi"),
        ["Human", "Hi"],
        {"role": "user", "content": "Hi", "name": None},
        {"type": "human", "content": "Hi"},
        lc.HumanMessage("Hi"),
        lc.HumanMessageChunk("Hi"),
        lc.ChatMessage("Hi", role="user"),
    ],
)
def test_every_spelling_gives_the_same_message(source):
    assert as_message(source) == Message("user", "Hi", id=getattr(source, "id", None))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (7, TypeError, "this int"),
        (("usr", "Hi"), ValueError, "Unknown role 'usr'"),
        ({"content": "Hi"}, ValueError, "needs a 'role'"),
        (("user", 7), TypeError, "not int"),
        ({"role": "user", "file": object()}, TypeError, "plain data"),
        ({"role": "ai", "tool_calls": [{"id": "1"}]}, ValueError, "needs a 'name'"),
    ],
)
def test_what_is_no_message_is_refused(source, error, message):
    with pytest.raises(error, match=message):
        as_message(source)


def test_tool_calls_read_in_both_styles():
    function = {"name": "pay", "arguments": json.dumps(CALL.args)}
    openai_style = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": function}]}
    langchain_style = lc.AIMessage("", tool_calls=[CALL.to_dict()])
    assert as_message(openai_style).tool_calls == as_message(langchain_style).tool_calls == [CALL]


def test_a_langchain_message_keeps_its_broken_calls_usage_and_metadata():
    message = as_message(
        lc.AIMessage(
            [{"type": "text", "text": "a"}, {"type": "image", "url": "u"}, "b"],
            invalid_tool_calls=[{"id": "1", "name": "pay", "args": "{oops", "error": None}],
            usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
            response_metadata={"model": "m"},
        )
    )
    assert (message.text, message.usage, message.tool_calls[0].invalid_args) == ("ab", Usage(1, 2), "{oops")
    assert message["response_metadata"] == {"model": "m"}


def test_a_langchain_message_keeps_its_cache_reads_and_writes():
    details = {"cache_read": 4, "cache_creation": 3}
    counts = {"input_tokens": 9, "output_tokens": 2, "total_tokens": 11, "input_token_details": details}
    usage = as_message(lc.AIMessage("Hi", usage_metadata=counts)).usage
    assert usage + usage == Usage(18, 4, cached_tokens=8, cache_write_tokens=6)


@pytest.mark.parametrize("text", ['{"amount": 12', "[1]", "null", '{"a": NaN}', "[" * 100_000], ids=range(5))
def test_arguments_that_are_no_json_object_are_kept_as_text(text):
    call = ToolCall.from_json(text, id="1", name="pay")
    assert (call.args, call.invalid_args) == ({}, text)


def test_a_message_reads_by_key():
    message = as_message({"role": "ai", "tool_calls": [CALL], "mood": ["calm"], "usage": {"credits": 1}})
    assert (message["type"], message["mood"], message.get("nothing", 7)) == ("ai", ["calm"], 7)
    assert message.extra["usage"] == {"credits": 1}
    assert "tool_calls" in message
    assert "mood" in message
    assert "name" not in message
    assert as_message({**message}) == message
    assert {**message["tool_calls"][0]} == {"id": "1", "name": "pay", "args": CALL.args}
    with pytest.raises(KeyError):
        message["with_id"]


def test_nothing_inside_a_message_can_change():
    args = {"to": ["ann"]}
    message = Message("assistant", [{"type": "text", "text": "a"}], tool_calls=[{"name": "f", "args": args}])
    args["to"].append("bob")
    message.to_dict()["tool_calls"][0]["args"]["to"].append("eve")
    for change in (
        lambda: setattr(message, "id", "x"),
        lambda: message.content[0].update(text="b"),
        lambda: message.tool_calls.clear(),
        lambda: message.tool_calls[0].args["to"].append("eve"),
        lambda: message.extra.setdefault("a", 1),
    ):
        with pytest.raises((TypeError, dataclasses.FrozenInstanceError)):
            change()
    assert message.tool_calls[0].args == {"to": ["ann"]}


def test_defaults_are_left_out_of_the_dict():
    assert Message("user", "Hi").to_dict() == {"role": "user", "content": "Hi"}


texts = st.text(max_size=3)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
dicts = st.dictionaries(texts | st.sampled_from(["role", "id", "extra"]), values, max_size=2)
calls = st.builds(
    ToolCall, id=texts, name=texts, args=dicts, invalid_args=st.none() | texts, provider_data=dicts
)
messages = st.builds(
    Message,
    st.sampled_from(["system", "user", "assistant", "tool"]),
    texts | st.lists(dicts, max_size=2),
    id=st.none() | texts,
    name=st.none() | texts,
    tool_calls=st.lists(calls, max_size=2),
    tool_call_id=st.none() | texts,
    status=st.sampled_from(["success", "error", "incomplete"]),
    reasoning=texts,
    usage=st.none() | st.builds(Usage, st.integers(0, 2), st.integers(0, 2)),
    provider_data=dicts,
    extra=dicts,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(messages)
def test_every_copy_of_a_message_is_equal(message):
    for twin in (
        Message.from_dict(json.loads(json.dumps(message.to_dict()))),
        pickle.loads(pickle.dumps(message)),
        copy.deepcopy(message),
        dataclasses.replace(message),
        message.with_id("other").with_id(message.id),
    ):
        assert twin == message
        assert hash(twin) == hash(message)


def test_usage_adds_up():
    total = Usage(1, 2, 1, 0) + Usage(10, 20, 0, 5)
    assert (total, total["total_tokens"]) == (Usage(11, 22, 1, 5), 33)


def test_pretty_print_shows_calls_and_no_control_characters(capsys):
    Message("assistant", "é\x1b[2J", tool_calls=[CALL]).pretty_print()
    assert capsys.readouterr().out.splitlines()[2:] == [
        "é\\x1b[2J",
        "Tool call 1: pay(to=['ann'], sum={'eur': 5})",
    ]
