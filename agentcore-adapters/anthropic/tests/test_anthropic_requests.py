"""Settings, attachments and schemas, as each model takes them."""

from typing import Any

import pydantic
import pytest

import agentcore
from agentcore import Attachment, ChatAgent, FallbackModel, Message, Source, Tool, ToolCall, UnsupportedError

PDF = Attachment.from_bytes(b"%PDF-1.7 terms", name="terms of sale.pdf")
PNG = Attachment.from_bytes(b"\x89PNG\r\n\x1a\n")


def pay(amount: int) -> str:
    """Pay an amount."""
    return "Paid."


def budget(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("name", "settings", "thinking", "effort"),
    [
        ("claude-haiku-4-5-20251001", {"reasoning_effort": "medium"}, budget(8192), None),
        ("claude-sonnet-4-20250514", {"reasoning_effort": "high", "max_tokens": 4000}, budget(3000), None),
        ("claude-3-7-sonnet-latest", {"reasoning_effort": "max"}, budget(24000), None),
        ("claude-haiku-4-5", {"reasoning_effort": "high", "max_tokens": 500}, None, None),
        ("claude-haiku-4-5", {"reasoning_effort": "high", "tool_choice": "pay"}, None, None),
        ("claude-haiku-4-5", {"reasoning_effort": "none"}, None, None),
        ("claude-opus-4-6", {"reasoning_effort": "xhigh", "tool_choice": "pay"}, ADAPTIVE, "max"),
        ("claude-opus-4-8", {"reasoning_effort": "xhigh"}, ADAPTIVE, "xhigh"),
        ("claude-opus-5", {"reasoning_effort": "none"}, {"type": "disabled"}, None),
        ("claude-haiku-5-5", {"reasoning_effort": "none"}, {"type": "disabled"}, None),
        ("claude-sonnet-5-5", {"reasoning_effort": "none"}, {"type": "between_tools"}, None),
        ("claude-opus-5-5", {"reasoning_effort": "none"}, ADAPTIVE, "low"),
        ("claude-fable-5", {"reasoning_effort": "none"}, ADAPTIVE, "low"),
        ("claude-opus-5-6", {}, None, None),
        ("claude-3-5-haiku-latest", {}, None, None),
    ],
)
def test_each_generation_is_asked_to_think_in_its_own_way(claude, build, name, settings, thinking, effort):
    claude.says("Hi")
    build(name).invoke("Hi", tools=[pay], **settings)
    assert claude.body.get("thinking") == thinking
    assert claude.body.get("output_config", {}).get("effort") == effort


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"tool_choice": "required"}, {"type": "any"}),
        ({"tool_choice": "pay"}, {"type": "tool", "name": "pay"}),
        ({"tool_choice": "none", "parallel_tool_calls": False}, {"type": "none"}),
        ({"parallel_tool_calls": False}, {"type": "auto", "disable_parallel_tool_use": True}),
    ],
)
def test_the_choice_of_tools_is_sent(claude, build, settings, sent):
    claude.says("Hi")
    build("claude-haiku-5-5").invoke("Hi", tools=[pay], **settings)
    assert claude.body["tool_choice"] == sent


def test_sampling_goes_with_the_version_of_the_api_that_has_it(claude, build):
    claude.says("Hi").says("Hi")
    model = build("claude-haiku-4-5", parallel_tool_calls=False)
    model.invoke("Hi", temperature=0, top_p=1, stop="END", options={"top_k": 5})
    assert [claude.body[name] for name in ("temperature", "top_k", "stop_sequences")] == [0, 5, ["END"]]
    model.invoke("Hi")
    assert [request.headers["anthropic-version"] == "2023-06-01" for request in claude.requests] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("claude-opus-4-7", {"temperature": 0}, "takes no temperature"),
        ("claude-haiku-4-5", {"temperature": 0, "top_p": 0.5}, "not both"),
        ("claude-haiku-4-5", {"temperature": 1.5}, "between 0 and 1"),
        ("claude-haiku-4-5", {"temperature": 0, "reasoning_effort": "low"}, "While it thinks"),
        ("claude-haiku-4-5", {"seed": 0}, "no seed"),
        ("claude-haiku-4-5", {"stop": ["\n"]}, "white space"),
        ("claude-haiku-4-5", {"reasoning_effort": "lots"}, "one of none, minimal"),
        ("claude-3-5-haiku-latest", {"reasoning_effort": "low"}, "cannot think"),
        ("claude-sonnet-5-5", {"tools": [pay], "tool_choice": "required"}, "cannot be forced"),
        ("claude-sonnet-5-5", {"tools": [Tool(pay, name="web_search")], "search": True}, "another name"),
    ],
)
def test_what_a_model_would_refuse_is_not_sent(claude, build, name, settings, words):
    with pytest.raises(UnsupportedError, match=words):
        build(name).invoke("Hi", **settings)
    assert not claude.requests


def test_options_add_to_the_tools_and_the_output_config(claude, build):
    fetch = {"type": "web_fetch_20250910", "name": "web_fetch"}
    options = {"tools": [fetch], "output_config": {"task_budget": 9}, "cache_control": None}
    claude.says("Hi")
    build(options=options).invoke("Hi", tools=[pay], search=True, reasoning_effort="low")
    assert [tool["name"] for tool in claude.body["tools"]] == ["pay", "web_search", "web_fetch"]
    assert claude.body["output_config"] == {"effort": "low", "task_budget": 9}
    assert "cache_control" not in claude.body
    assert "cache_control" not in fetch


def test_an_odd_tool_is_shown_in_a_form_that_claude_takes(claude, build):
    branches = [
        {"properties": {"filter[id]": {"type": "string"}}},
        {"properties": {"id": {"type": "string"}}},
    ]
    claude.says("Hi")
    build().invoke("Hi", tools=[Tool(lambda **_: "", name="find", parameters={"oneOf": branches})])
    assert "filter[id]" in claude.body["tools"][0]["description"]


def test_images_pdfs_and_text_files_are_sent_inline_or_by_link(claude, build):
    links = [Attachment.from_url(f"https://example.com/{name}") for name in ("a.png", "b.pdf?key=1")]
    notes = Attachment.from_bytes(b"a,b", name="notes.csv")
    native = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    claude.says("Hi")
    build().invoke(Message("user", [" ", PNG, PDF, *links, native, notes]))
    image, pdf, linked_image, linked_pdf, uploaded, text = claude.body["messages"][0]["content"]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}
    assert (pdf["type"], pdf["title"], "citations" in pdf) == ("document", "terms of sale.pdf", False)
    assert linked_image == {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    assert (linked_pdf["source"]["url"], linked_pdf["title"]) == (links[1].url, "b.pdf")
    assert uploaded == native
    assert "a,b" in text["text"]


@pytest.mark.parametrize("media_type", ["image/heic", "application/zip"])
def test_a_file_that_claude_cannot_read_is_named(build, media_type):
    with pytest.raises(UnsupportedError, match=media_type):
        build().invoke(Message("user", [Attachment.from_bytes(b"PK\3\4\0\0", media_type)]))


@pytest.mark.parametrize(
    "file",
    [
        Attachment.from_bytes(b"\0\1\2\xff", "image/heic"),
        Attachment.from_bytes(b"PK\3\4\0\0", "application/zip"),
        Attachment.from_url(PDF.url.rstrip("=")),
    ],
    ids=repr,
)
def test_an_earlier_file_that_claude_cannot_read_becomes_a_note(claude, build, file):
    claude.says("Fine")
    build().invoke([Message("user", file), ("assistant", "Seen."), "Next"])
    assert f"cannot read this {file.media_type}" in claude.body["messages"][0]["content"][0]["text"]


def test_a_cited_page_is_a_source_and_goes_back_only_with_its_document(claude, build):
    page = {"type": "page_location", "document_index": 0, "document_title": PDF.name, "start_page_number": 3}
    claude.says("You have ", {"type": "text", "text": "30 days.", "citations": [page]}).says("Yes.").says(
        "Yes."
    )
    model = build(citations=True)
    question = Message("user", ["How long?", PDF])

    reply = model.invoke(question)
    assert claude.body["messages"][0]["content"][1]["citations"] == {"enabled": True}
    assert reply.sources == [Source("attachment:terms%20of%20sale.pdf#page=3", "terms of sale.pdf")]

    model.invoke([question, reply, "Sure?"])
    assert claude.body["messages"][1]["content"][1]["citations"] == [page]
    model.invoke(["How long?", reply, "Sure?"])
    assert claude.body["messages"][1]["content"][1] == {"type": "text", "text": "30 days."}


class Order(pydantic.BaseModel):
    count: int = pydantic.Field(ge=1)
    note: str | None = None


class Tree(pydantic.BaseModel):
    children: list["Tree"]


def test_a_schema_is_enforced_and_its_limits_are_told(claude, build):
    claude.says('{"count": 2}')
    question = Message("user", ["How many?", PDF])
    reply = build(citations=True).invoke(question, output_schema=Order.model_json_schema(), tools=[pay])
    assert reply.text == '{"count": 2}'
    assert (
        "minimum: 1" in claude.body["output_config"]["format"]["schema"]["properties"]["count"]["description"]
    )


@pytest.mark.parametrize(
    ("name", "field", "answer"),
    [
        ("claude-sonnet-5-5", dict[str, int], '{"a": 1}'),
        ("claude-sonnet-5-5", Tree, '{"children": []}'),
        ("claude-sonnet-5-5", Any, "1"),
        ("claude-sonnet-5-5", tuple[int, str], '[1, "a"]'),
        ("claude-sonnet-5-5", pydantic.create_model("Wide", **{f"p{n}": (int, 0) for n in range(25)}), "{}"),
        ("claude-sonnet-4-0", int, "1"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_asked_for_whole(claude, build, name, field, answer):
    schema = pydantic.create_model("Answer", value=(field, ...)).model_json_schema()
    claude.says(f'Here it is:\n```json\n{{"value": {answer}}}\n```')
    assert build(name).invoke("Hi", output_schema=schema).text == f'{{"value": {answer}}}'
    assert "output_config" not in claude.body
    assert '"required":["value"]' in claude.body["system"][-1]["text"]


@pytest.mark.parametrize(("answer", "words"), [('{"count": 0}', "count: .*minimum"), ("Two.", "not JSON")])
def test_an_answer_is_checked_against_the_original_schema(claude, build, invoke, answer, words):
    claude.says(answer)
    with pytest.raises(agentcore.OutputMismatchError, match=words) as caught:
        invoke(build(), output_schema=Order.model_json_schema())
    assert caught.value.partial.text == answer


def test_a_call_is_not_held_to_the_schema(claude, build):
    claude.says("I will pay.", claude.call("pay", amount=1))
    reply = build().invoke("Hi", tools=[pay], output_schema=Order.model_json_schema())
    assert reply.tool_calls == [ToolCall(id="toolu_1", name="pay", args={"amount": 1})]


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: FallbackModel([model])])
def test_an_agent_has_an_unfit_answer_repaired(claude, build, wrap):
    claude.says(claude.thinking("None?"), '{"count": 0}').says('{"count": 2}')
    reply = ChatAgent(wrap(build()), output=Order).chat("How many?")
    assert (reply.value, reply.usage.output_tokens) == (Order(count=2), 10)
    assert "greater than or equal to 1" in claude.body["messages"][-1]["content"][0]["text"]
