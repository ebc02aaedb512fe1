"""What is particular to the Responses API, through the real SDK."""

import json
from dataclasses import replace
from pathlib import Path

import httpx
import pydantic
import pytest
from openai.types.responses import ResponseInputItem

import agentcore
from agentcore import Attachment, Message, Reasoning, Source, Tool, ToolCall, Usage
from agentcore_openai import OpenAIModel

INPUT = pydantic.TypeAdapter(list[ResponseInputItem])
ADD = Tool(print, name="add", description="Add.")
CALL = ToolCall(id="a", name="add", args={"x": 1})
RESULT = Message("tool", "2", tool_call_id="a")
PICTURE = Attachment.from_bytes(b"\x89PNG...")
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALLED = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "add", "arguments": '{"x": 1}'}


@pytest.fixture
def model(provider):
    yield OpenAIModel("small", api="responses", max_retries=0)
    for request in provider.requests:  # The SDK's types are the nearest thing to the API's own schema.
        INPUT.validate_python(request["input"])


def said(text, id="msg_1", **rest):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": id,
        "role": "assistant",
        "status": "completed",
        "content": content,
        **rest,
    }


def ending(*items, status="completed", **rest):
    return {"type": f"response.{status}", "response": {"output": items, **rest}}


def delta(text, kind="output_text"):
    return {"type": f"response.{kind}.delta", "delta": text}


def test_every_setting_is_sent(provider, model, invoke):
    provider.replies("{}")
    schema = {"type": "object", "properties": {}}
    invoke(
        model,
        [("system", "Be brief."), "Hi"],
        tools=[ADD],
        tool_choice="add",
        parallel_tool_calls=False,
        output_schema=schema,
        max_tokens=20,
        temperature=0,
        top_p=0.5,
        reasoning_effort="low",
        search=True,
        timeout=7,
        options={"reasoning": {"summary": "auto"}, "service_tier": "flex"},
    )
    closed = {**schema, "required": [], "additionalProperties": False}
    assert provider.requests[0] == {
        "model": "small",
        "input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "tools": [
            {"type": "function", "name": "add", "description": "Add.", "parameters": schema, "strict": False},
            {"type": "web_search"},
        ],
        "tool_choice": {"type": "function", "name": "add"},
        "parallel_tool_calls": False,
        "text": {"format": {"type": "json_schema", "name": "output", "schema": closed, "strict": True}},
        "max_output_tokens": 20,
        "temperature": 0,
        "top_p": 0.5,
        "reasoning": {"effort": "low", "summary": "auto"},
        "service_tier": "flex",
    }
    assert float(provider.headers[0]["x-stainless-read-timeout"]) == 7


@pytest.mark.parametrize("setting", [{"seed": 0}, {"stop": "."}])
def test_a_setting_that_it_lacks_is_refused(model, setting):
    with pytest.raises(agentcore.UnsupportedError, match='api="chat"'):
        model.invoke("Hi", **setting)


def test_attachments_go_in_messages_and_results(provider, model):
    pdf, link = (
        Attachment.from_bytes(b"%PDF-", name="a.pdf"),
        Attachment.from_url("https://example.com/b.pdf"),
    )
    provider.replies("ok")
    result = Message("tool", ["See", PICTURE], tool_call_id="a")
    model.invoke([Message("user", [pdf, link]), Message("assistant", tool_calls=[CALL]), result])
    question, _, answer = provider.requests[0]["input"]
    assert question["content"] == [
        {"type": "input_file", "file_data": pdf.url, "filename": "a.pdf"},
        {"type": "input_file", "file_url": link.url},
    ]
    assert answer["output"] == [
        {"type": "input_text", "text": "See"},
        {"type": "input_image", "image_url": PICTURE.url, "detail": "auto"},
    ]


SEARCHED = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "open_page"}}
ITEMS = [THOUGHT, said("One. ", phase="commentary"), SEARCHED, said("Two.", "msg_2"), CALLED]


def test_a_reply_is_stored_in_version_1_and_goes_back_as_it_came(provider, model, invoke):
    stored = json.loads((Path(__file__).parent / "fixtures" / "responses-reply-v1.json").read_text())
    provider.sends(delta("One. "), delta("Two."), ending(*ITEMS)).replies("ok")
    assert invoke(model).to_dict() == stored
    invoke(model, ["Hi", stored, RESULT])
    assert provider.requests[1]["input"][1:-1] == ITEMS


def test_edited_arguments_and_text_go_back_edited(provider, model):
    provider.sends(ending(THOUGHT, said("Secret"), CALLED)).replies("ok")
    edited = replace(model.invoke("Hi"), content="[removed]", tool_calls=[replace(CALL, args={"x": 5})])
    model.invoke([edited, RESULT])
    assert provider.requests[1]["input"][:3] == [
        THOUGHT,
        said("[removed]"),
        {**CALLED, "arguments": '{"x": 5}'},
    ]


@pytest.mark.parametrize("case", ["call removed", "not encrypted", "nothing follows", "another address"])
def test_reasoning_that_would_be_refused_does_not_go_back(provider, model, http_mock, case):
    items = {
        "not encrypted": [{**THOUGHT, "encrypted_content": None}, said("Hi")],
        "nothing follows": [said("Hi"), THOUGHT],
        "call removed": [THOUGHT, said("Hi"), CALLED],
        "another address": [THOUGHT, said("Hi")],
    }[case]
    provider.sends(ending(*items)).replies("ok")
    reply = replace(model.invoke("Hi"), tool_calls=())
    if case == "another address":
        http_mock.post("http://127.0.0.1:10/v1/responses").mock(side_effect=provider)
        model = OpenAIModel("small", api="responses", base_url="http://127.0.0.1:10/v1")
    model.invoke([reply])
    assert provider.requests[1]["input"] == [{"type": "message", "role": "assistant", "content": "Hi"}]


def test_a_model_that_does_not_reason_is_asked_for_no_reasoning(provider, invoke):
    provider.fails(400, "Encrypted content is not supported with this model.")
    provider.replies("ok").replies("ok").replies("ok")
    deployment = OpenAIModel("mine", api="responses")
    for model in (deployment, deployment, OpenAIModel("gpt-4.1", api="responses")):
        assert invoke(model).text == "ok"
    assert ["include" in request for request in provider.requests] == [True, False, False, False]


def test_commentary_stays_out_of_json(provider, model):
    aside, answer = said("Let me see.", phase="commentary"), said("{}", "msg_2", phase="final_answer")
    begin = [{"type": "response.output_item.added", "item": item} for item in (aside, answer)]
    provider.sends(begin[0], delta("Let me see."), begin[1], delta("{}"), ending(aside, answer))
    reply = model.invoke("Hi", output_schema={"type": "object"})
    assert (reply.reasoning, reply.text) == ("Let me see.", "{}")


def test_text_streams_in_its_pieces_and_a_source_comes_once(provider, model):
    page = Source("https://example.com", "Example")
    provider.replies(Reasoning("hm"), "Hel", "lo", page, Source(page.url, page.title), Usage(3, 2))
    assert list(model.stream("Hi"))[:-1] == [Reasoning("hm"), "Hel", "lo", Usage(3, 2), page]


def test_a_reply_that_is_not_streamed_is_read_whole(provider, model, invoke):
    thought = {**THOUGHT, "summary": [{"type": "summary_text", "text": "hm"}]}
    provider.answers(
        httpx.Response(200, json={"status": "completed", "output": [thought, said("Hi"), CALLED]})
    )
    reply = invoke(model, options={"stream": False})
    assert (reply.reasoning, reply.text, reply.tool_calls) == ("hm", "Hi", [CALL])


def test_calls_that_share_an_id_get_their_own_and_broken_arguments_are_kept(provider, model):
    provider.sends(ending(CALLED, {**CALLED, "arguments": "{x"}))
    whole, broken = model.invoke("Hi").tool_calls
    assert (whole, broken.invalid_args) == (CALL, "{x")
    assert broken.id not in ("", whole.id)


def stopped(reason, *items):
    return ending(*items, status="incomplete", incomplete_details={"reason": reason})


BEGUN = {"type": "response.output_item.added", "item": CALLED}
ENDINGS = {
    "dropped after a whole call": ([{**BEGUN, "type": "response.output_item.done"}], agentcore.CutShortError),
    "limit inside a call": ([stopped("max_output_tokens", CALLED)], agentcore.CutShortError),
    "call never finished": ([BEGUN, ending()], agentcore.CutShortError),
    "another reason": ([stopped("max_messages")], agentcore.CutShortError),
    "filtered": ([stopped("content_filter")], agentcore.RefusedError),
    "refusal": ([delta("I cannot.", "refusal"), ending()], agentcore.RefusedError),
    "failed": ([ending(status="failed", error={"code": "server_error"})], agentcore.UnavailableError),
    "error event": ([{"type": "error", "code": "rate_limit_exceeded"}], agentcore.RateLimitError),
    "nested error": ([{"type": "error", "error": {"code": "insufficient_quota"}}], agentcore.QuotaError),
    "malformed": ([ending({"type": "function_call"})], agentcore.ModelError),
    "the other API": ([{"choices": []}], agentcore.ModelError),
}


@pytest.mark.parametrize(("events", "kind"), ENDINGS.values(), ids=ENDINGS)
def test_a_bad_ending_raises_keeps_the_text_and_is_not_retried(provider, invoke, events, kind):
    provider.sends(delta("So"), *events)
    with pytest.raises(agentcore.ModelError) as caught:
        invoke(OpenAIModel("small", api="responses"))
    assert (type(caught.value), caught.value.partial.text, caught.value.partial.tool_calls) == (
        kind,
        "So",
        [],
    )


def test_a_call_that_used_the_last_token_is_not_trusted(provider, model):
    provider.sends(ending({**CALLED, "arguments": ""}, usage={"output_tokens": 9}))
    with pytest.raises(agentcore.CutShortError):
        model.invoke("Hi", max_tokens=9)


def test_a_failure_inside_the_stream_hides_the_key(provider, model):
    provider.sends(ending(status="failed", error={"code": "server_error", "message": f"Lost {provider.key}"}))
    with pytest.raises(agentcore.UnavailableError, match=r"Lost \*\*\*"):
        model.invoke("Hi")


def item_events(*items):
    return [
        {"type": f"response.output_item.{stage}", "item": item}
        for item in items
        for stage in ("added", "done")
    ]


@pytest.mark.parametrize(
    "events",
    [
        [*item_events(THOUGHT, CALLED, CALLED), ending(THOUGHT, CALLED)],
        [
            *item_events(THOUGHT, CALLED),
            ending(THOUGHT, CALLED, {**CALLED, "id": "fc_2", "arguments": '{"x":1}'}),
        ],
    ],
    ids=["in the stream", "in the whole reply"],
)
def test_a_repeated_call_is_delivered_once_and_goes_back_once(provider, model, events):
    provider.sends(*events).replies("ok")
    reply = model.invoke("Hi")
    assert reply.tool_calls == [CALL]
    model.invoke(["Hi", reply, RESULT])
    kinds = [item.get("type") for item in provider.requests[1]["input"]]
    assert kinds == [None, "reasoning", "function_call", "function_call_output"]


@pytest.mark.parametrize("difference", [{"call_id": "b"}, {"arguments": '{"x": 2}'}])
def test_two_calls_that_differ_in_id_or_arguments_stay_two(provider, model, difference):
    items = CALLED, {**CALLED, **difference}
    provider.sends(*item_events(*items), ending(*items))
    assert len({call.id for call in model.invoke("Hi").tool_calls}) == 2


DRAWN = {
    "type": "image_generation_call",
    "id": "ig_1",
    "status": "completed",
    "size": "1024x1024",
    "output_format": "png",
    "result": PICTURE.url.partition(",")[2],
}
SHOWN = {"type": "input_image", "image_url": PICTURE.url, "detail": "auto"}


def looks_images_up(body):
    """OpenAI takes a generated image only as its id, and finds that only if it has stored it."""
    for item in body["input"]:
        if item.get("type") == "image_generation_call":
            if extra := item.keys() - {"type", "id", "result", "status"}:
                return 400, f"Unknown parameter: '{min(extra)}'."
            if not body["store"]:
                return 404, f"Item with id '{item['id']}' not found. Items are not persisted."
    return None


def test_a_generated_image_reaches_the_caller_and_the_next_turn(provider, model):
    provider.refuses(looks_images_up).sends(ending(THOUGHT, DRAWN, said(""), store=False)).replies("Done.")
    agent = agentcore.ChatAgent(model, checkpointer="memory:")
    assert agent.chat("Draw a cat.", thread="t").message.parts == (PICTURE,)
    assert agent.chat("Make it blue.", thread="t").text == "Done."
    _, shown, _ = provider.requests[1]["input"]
    assert (shown["role"], shown["content"][1]) == ("user", SHOWN)


def test_a_generated_image_follows_the_results_of_its_replys_calls(provider, model):
    provider.sends(ending(DRAWN, CALLED)).replies("ok")
    model.invoke([model.invoke("Hi"), RESULT])
    call, result, shown = provider.requests[1]["input"]
    assert (call["call_id"], result["call_id"], shown["content"][1]) == ("a", "a", SHOWN)


def test_an_image_that_the_provider_stores_goes_back_as_its_id(provider):
    model = OpenAIModel("small", api="responses", options={"store": True})
    provider.refuses(looks_images_up).sends(ending(THOUGHT, DRAWN, said("Here."), store=True))
    provider.replies("ok").replies("ok")
    reply = model.invoke("Draw a cat.")
    model.invoke([reply])
    assert provider.requests[1]["input"] == [THOUGHT, {"type": DRAWN["type"], "id": "ig_1"}, said("Here.")]
    model.invoke([reply], options={"store": False})
    assert provider.requests[2]["input"][1]["content"][1] == SHOWN


def test_an_image_that_was_stored_only_in_the_outline_still_reaches_the_model(provider, model):
    output = [THOUGHT, DRAWN, {"type": "message", "id": "msg_1", "size": 5}]
    data = {"openai": {"version": 1, "origin": "127.0.0.1:9", "output": output}}
    provider.refuses(looks_images_up).replies("ok")
    model.invoke([Message("assistant", "Here.", provider_data=data), "Make it blue."])
    assert provider.requests[0]["input"][1]["content"][1] == SHOWN
