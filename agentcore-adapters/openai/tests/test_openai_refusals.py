"""Requests that vendors accept. Each test's server refuses what its vendor refuses."""

import json
import re
from itertools import pairwise

import httpx
import pydantic
import pytest

import agentcore
from agentcore import Attachment, ChatAgent, Message, Reasoning, Tool, ToolCall, Usage, default_registry

PDF = Attachment.from_bytes(b"%PDF-", name="a.pdf")
PICTURE = Attachment.from_bytes(b"\x89PNG...")
TIFF = Attachment.from_bytes(b"II*\0\xff", "image/tiff")
ARCHIVE = Attachment.from_bytes(b"PK\3\4\0\xff", name="a.zip")
WORD = Attachment.from_bytes(b"\xd0\xcf\x11\xe0\0", "application/msword", name="a.doc")
CALLING = Message("assistant", tool_calls=[ToolCall(id="call_1", name="pay")])


class City(pydantic.BaseModel):
    name: str


@pytest.fixture
def build(provider):
    def build(spec, **settings):
        return default_registry.models.build(spec, base_url=provider.base_url, api_key="test-key", **settings)

    return build


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int) -> str:
        """Pay an amount."""
        paid.append(amount)
        return "Paid."

    return pay


def error_response(status, **error):
    return httpx.Response(status, json={"error": error})


# OpenAI and Azure


def takes_tools_only_in_responses(body):
    if "messages" in body and "tools" in body:
        return 400, (
            "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    return None


def test_azure_gets_tools_through_responses(provider, build, pay, paid):
    provider.refuses(takes_tools_only_in_responses)
    provider.replies(ToolCall(id="a", name="pay", args={"amount": 5})).replies("Done.")
    assert (ChatAgent(build("azure:mine"), tools=[pay]).chat("Pay 5.").text, paid) == ("Done.", [5])


def test_behind_a_gateway_the_error_names_the_setting(provider, build, pay):
    provider.refuses(takes_tools_only_in_responses)
    with pytest.raises(agentcore.ModelError, match='api="responses"'):
        ChatAgent(build("openai:gpt-5.6"), tools=[pay]).chat("Pay 5.")


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "This model is not supported by Responses API."),
        (404, "Azure OpenAI Responses API is not enabled in this region."),
        (404, "Resource not found"),
    ],
)
def test_a_deployment_without_responses_gets_chat_completions(provider, build, invoke, refusal):
    provider.refuses(lambda body: "input" in body and refusal).replies("One").replies("Two")
    model = build("azure:mine")
    assert [invoke(model).text, invoke(model).text, len(provider.requests)] == ["One", "Two", 3]
    with pytest.raises(agentcore.ModelError, match=refusal[1]):
        invoke(build("azure:mine", api="responses"))


def test_azure_gets_a_seed_through_chat_completions(provider, build):
    provider.replies("ok").replies("ok")
    model = build("azure:mine")
    model.invoke("Hi", seed=0)
    model.invoke("Hi")
    assert provider.paths == ["/v1/chat/completions", "/v1/responses"]


def judges_attachments(body):
    for media_type in re.findall(r"data:([\w/.-]+);base64", json.dumps(body)):
        if media_type == "image/tiff":
            return 400, "You uploaded an unsupported image."
        if media_type == "application/zip" or (media_type == "application/msword" and "messages" in body):
            return 400, f"Expected a base64-encoded data URL, but got unsupported MIME type '{media_type}'."
    return None


@pytest.mark.parametrize(
    ("spec", "api"), [("azure:m", "chat"), ("azure:m", "responses"), ("openai:m", "chat")]
)
@pytest.mark.parametrize("refused", [TIFF, ARCHIVE], ids=repr)
def test_an_attachment_that_would_be_refused_ends_no_thread(provider, build, spec, api, refused):
    provider.refuses(judges_attachments).replies("ok")
    model = build(spec, api=api)
    result = Message("tool", [refused, PICTURE, PDF], tool_call_id="call_1")
    assert model.invoke([Message("user", refused), CALLING, result]).text == "ok"
    sent = json.dumps(provider.requests[-1])
    assert sent.count(f"cannot read this {refused.media_type}") == 2
    assert PICTURE.url in sent and PDF.url in sent

    with pytest.raises(agentcore.UnsupportedError, match=refused.media_type):
        model.invoke(Message("user", refused))


def test_only_responses_gets_a_word_document(provider, build):
    provider.refuses(judges_attachments).replies("ok")
    build("azure:m").invoke(Message("user", WORD))
    assert WORD.url in json.dumps(provider.requests)
    with pytest.raises(agentcore.UnsupportedError, match='api="responses"'):
        build("azure:m", api="chat").invoke(Message("user", WORD))


def test_an_unknown_server_gets_every_attachment_until_it_objects(provider, build):
    provider.replies("ok")
    build("openai:m").invoke(Message("user", [TIFF, WORD]))
    assert TIFF.url in json.dumps(provider.requests) and WORD.url in json.dumps(provider.requests)


def test_an_earlier_link_to_a_file_is_left_out_of_chat_completions(provider, build):
    provider.replies("ok")
    link = Attachment.from_url("https://example.com/a.pdf")
    build("openai:m").invoke([Message("user", link), ("assistant", "Read."), "And?"])
    assert "left out" in provider.requests[0]["messages"][0]["content"][0]["text"]


@pytest.mark.parametrize(
    ("name", "refused"),
    [("google/gemini-3.8-flash", '"#/$defs/Day", "title"'), ("anthropic/claude", '"a[b]": {')],
)
def test_a_router_gets_tools_in_the_dialect_of_the_models_maker(provider, build, name, refused):
    properties = {"day": {"$ref": "#/$defs/Day", "title": "Day"}, "a[b]": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "$defs": {"Day": {"type": "string"}}}
    tools = [Tool(print, name="look", parameters=schema)]
    provider.refuses(lambda body: refused in json.dumps(body) and (400, "Provider returned error")).says("ok")
    assert build(f"openrouter:{name}").invoke("Hi", tools=tools).text == "ok"
    with pytest.raises(agentcore.ModelError, match="Provider returned error"):
        build("openrouter:openai/gpt").invoke("Hi", tools=tools)


# Groq


def rejected(generation, message="Failed to call a function."):
    return {"code": "tool_use_failed", "message": message, "failed_generation": generation}


@pytest.mark.parametrize("is_in_stream", [False, True], ids=["400", "in the stream"])
@pytest.mark.parametrize(
    ("error", "told"),
    [
        (rejected('{"name": "pay", "arguments": {"sum": 5}}'), "amount"),
        (rejected('{"name": "wire", "arguments": {"amount": 5}}'), "wire"),
        (rejected('<function=pay{"amount": 5}</function>'), "not a JSON object"),
        (rejected('{"name": "pay", "arguments": {"amount": 5'), "not a JSON object"),
        (
            rejected(None, "parameters for tool pay did not match schema: expected integer"),
            "expected integer",
        ),
    ],
)
def test_a_call_that_groq_rejects_is_repaired(provider, build, pay, paid, is_in_stream, error, told):
    if is_in_stream:
        provider.sends({"choices": [{"delta": {"reasoning": "hm"}}]}, {"error": error})
    else:
        provider.answers(error_response(400, **error))
    provider.calls("pay", {"amount": 5}).says("Done.")
    assert (ChatAgent(build("groq:m"), tools=[pay]).chat("Pay 5.").text, paid) == ("Done.", [5])
    result = provider.requests[1]["messages"][-1]
    assert result["role"] == "tool" and told in result["content"]


def test_a_rejected_call_that_had_begun_to_stream_comes_once(provider, build, invoke, pay):
    function = {"name": "pay", "arguments": '{"amount": "5"}'}
    begun = {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "a", "function": function}]}}]}
    provider.sends(begun, {"error": rejected(json.dumps(function))})
    assert [call.args for call in invoke(build("groq:m"), tools=[pay]).tool_calls] == [{"amount": "5"}]


@pytest.mark.parametrize(
    ("error", "choice"),
    [
        (rejected('{"name": "pay", "arguments": {"amount": 5}}'), "none"),
        (rejected('{"name": "pay", "arguments": {"amount": 5}}'), "look"),
        (
            rejected("I would rather not.", "Tool choice is required, but model did not call a tool"),
            "required",
        ),
        ({"code": "json_validate_failed", "message": "Failed to generate JSON."}, None),
    ],
)
def test_any_other_output_that_groq_rejects_is_only_tried_again(provider, build, pay, error, choice):
    provider.answers(error_response(400, **error))
    tools = [pay, Tool(print, name="look")]
    with pytest.raises(agentcore.ModelError, match=error["message"]) as caught:
        build("groq:m", max_retries=0).invoke("Hi", tools=tools, tool_choice=choice)
    assert (type(caught.value), caught.value.retryable) == (agentcore.ModelError, True)


@pytest.mark.parametrize(("name", "takes_schema"), [("llama-3.3-70b", False), ("openai/gpt-oss-20b", True)])
def test_groq_gets_a_schema_only_for_the_models_that_take_one(provider, build, name, takes_schema):
    refusal = (400, "This model does not support response format `json_schema`.")
    provider.refuses(lambda body: "response_format" in body and not takes_schema and refusal)
    provider.says('{"name": "Oslo"}')
    assert ChatAgent(build(f"groq:{name}"), output=City).chat("A city?").value == City(name="Oslo")
    assert ["response_format" in request for request in provider.requests] == [takes_schema]


# Errors


def from_provider(status, raw):
    metadata = {"provider_name": "Acme", "raw": raw}
    return {"code": status, "message": "Provider returned error", "metadata": metadata}


@pytest.mark.parametrize(
    ("prefix", "status", "error", "kind", "words"),
    [
        (
            "groq",
            413,
            {"code": "rate_limit_exceeded", "message": "Limit 6000"},
            "ContextTooLongError",
            "6000",
        ),
        ("openrouter", 429, from_provider(429, "It is busy."), "RateLimitError", "Acme says: It is busy."),
        ("openrouter", 400, from_provider(400, '{"error": {"message": "No."}}'), "ModelError", "says: No."),
        ("openrouter", 400, from_provider(400, "Bad test-key"), "ModelError", "says: Bad ***"),
        ("openrouter", 403, from_provider(403, "Not in your region."), "ModelError", "your region"),
        ("openrouter", 403, {"message": "m requires moderation on Acme."}, "RefusedError", "moderation"),
        ("openrouter", 403, {"message": "Key limit exceeded"}, "QuotaError", "Key limit"),
        (
            "together",
            403,
            {"message": "`inputs` tokens + `max_new_tokens`"},
            "ContextTooLongError",
            "Shorten",
        ),
    ],
)
def test_an_error_has_its_kind_and_its_cause(provider, build, prefix, status, error, kind, words):
    provider.answers(error_response(status, **error))
    with pytest.raises(agentcore.ModelError, match=re.escape(words)) as caught:
        build(f"{prefix}:m", max_retries=0).invoke("Hi")
    assert type(caught.value).__name__ == kind


# Ollama, vLLM and Qwen's templates


@pytest.mark.parametrize("prefix", ["ollama", "vllm"])
def test_reasoning_goes_back_with_its_calls(provider, build, prefix):
    def wants_reasoning(body):
        calling = (message for message in body["messages"] if "tool_calls" in message)
        return any(message.get("reasoning") != "Think" for message in calling) and (400, "Missing reasoning.")

    call = {"index": 0, "id": "a", "function": {"name": "pay"}}
    provider.streams({"reasoning": "Th"}, {"reasoning": "ink"}, {"tool_calls": [call]}).says("ok").says("ok")
    reply = build(f"{prefix}:m").invoke("Hi")
    history = ["Hi", reply, Message("tool", "Paid.", tool_call_id="a")]
    build("together:m").invoke(history)
    assert "Think" not in str(provider.requests[1])
    provider.refuses(wants_reasoning)
    assert build(f"{prefix}:m").invoke(history).text == "ok"


def takes_one_system_message(body):
    has_later_one = any(message["role"] == "system" for message in body["messages"][1:])
    return has_later_one and (400, "System message must be at the beginning.")


@pytest.mark.parametrize(
    ("spec", "tries"), [("vllm:m", 1), ("llamacpp:m", 1), ("together:Qwen/Qwen3.6", 1), ("openai:m", 2)]
)
def test_system_messages_become_one_for_a_template_that_takes_no_more(provider, build, spec, tries):
    provider.refuses(takes_one_system_message).says("ok")
    build(spec).invoke([("system", "Sell."), ("system", "Be brief."), "Hi", ("system", "Use JSON.")])
    assert len(provider.requests) == tries
    assert provider.requests[-1]["messages"] == [
        {"role": "system", "content": "Sell.\n\nBe brief.\n\nUse JSON."},
        {"role": "user", "content": "Hi"},
    ]


def answers_like_ollama(provider, context_size, *, times=1):
    """Queue replies from a server that takes a word for a token, and drops what its context cannot hold."""

    def answer(path):
        sent = sum(len(message["content"].split()) + 4 for message in provider.requests[-1]["messages"])
        choice = {"message": {"content": "Read all." if sent <= context_size else "Read a part."}}
        return httpx.Response(
            200, json={"choices": [choice], "usage": {"prompt_tokens": min(sent, context_size)}}
        )

    for _ in range(times):
        provider.answers(answer)


def test_a_prompt_that_ollama_cuts_is_an_error_and_gives_no_answer(provider, build, invoke):
    answers_like_ollama(provider, 4096)
    with pytest.raises(agentcore.ContextTooLongError, match=r"4,096 tokens.*OLLAMA_CONTEXT_LENGTH") as caught:
        invoke(build("ollama:m"), "word " * 5000)
    assert caught.value.partial.text == ""


def test_an_agent_shortens_what_ollama_would_cut(provider, build):
    answers_like_ollama(provider, 4096, times=5)
    history = [Message(role, "word " * 500) for role in ("user", "assistant") * 6]
    assert ChatAgent(build("ollama:m")).chat("And?", history=history).text == "Read all."


def test_a_reply_streams_again_once_ollama_has_read_such_a_prompt(provider, build):
    answers_like_ollama(provider, 32768, times=2)
    model = build("ollama:m")
    held, live = (list(model.stream("word " * 5000)) for _ in range(2))
    assert (held, live) == ([Usage(5004), "Read all."], ["Read all.", Usage(5004)])


# DeepSeek


def thinks_by_default(body):
    if body.get("reasoning_effort") == "none":
        return 400, "reasoning_effort: unknown variant `none`"
    is_forced = body.get("tool_choice") not in (None, "auto", "none")
    return is_forced and "thinking" not in body and (400, "Thinking mode does not support this tool_choice")


@pytest.mark.parametrize(
    ("settings", "thinks"),
    [
        ({"reasoning_effort": "none"}, False),
        ({"tool_choice": "required"}, False),
        ({"tool_choice": "pay", "reasoning_effort": "high"}, False),
        ({"tool_choice": "auto", "reasoning_effort": "high"}, True),
    ],
)
def test_deepseek_thinks_unless_told_not_to_or_forced_to_call(provider, build, pay, settings, thinks):
    provider.refuses(thinks_by_default).says("ok")
    build("deepseek:m").invoke("Hi", tools=[pay], **settings)
    [sent] = provider.requests
    expected = (None, "high") if thinks else ({"type": "disabled"}, None)
    assert (sent.get("thinking"), sent.get("reasoning_effort")) == expected


# Mistral

MISTRALS_FIELDS = {"model", "messages", "stream", "max_tokens", "random_seed", "tools", "tool_choice"}
MISTRALS_PARTS = {
    "text": {"text"},
    "image_url": {"image_url"},
    "document_url": {"document_url", "document_name"},
    "thinking": {"thinking", "signature"},
}


def is_as_strict_as_mistral(body):
    messages = body["messages"]
    parts = [part for each in messages if isinstance(each["content"], list) for part in each["content"]]
    unknown = body.keys() - MISTRALS_FIELDS
    unknown |= {key for each in messages for key in each} - {"role", "content", "tool_calls", "tool_call_id"}
    unknown |= {key for part in parts for key in part.keys() - MISTRALS_PARTS.get(part["type"], set())} - {
        "type"
    }
    if unknown:
        return 422, f"Extra inputs are not permitted: {unknown}"
    ids = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    if not all(re.fullmatch("[a-zA-Z0-9]{9}", id) for id in ids):
        return 400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9."
    if ids != [message["tool_call_id"] for message in messages if message["role"] == "tool"]:
        return 400, "Not the same number of function calls and responses"
    roles = [message["role"] for message in messages]
    if ("tool", "user") in pairwise(roles) or "system" in roles[1:] or roles[-1] == "assistant":
        return 400, "Unexpected role"
    if "magistral" not in body["model"] and any(part["type"] == "thinking" for part in parts):
        return 400, "Reasoning input is not enabled for this model"
    return None


def test_mistral_takes_a_conversation_from_another_provider(provider, build, pay):
    provider.refuses(is_as_strict_as_mistral).says("ok")
    cached = {"type": "text", "text": "Read this.", "cache_control": {"type": "ephemeral"}}
    history = [
        ("system", "Sell."),
        Message("user", [cached, PDF], name="ann"),
        Message("assistant", tool_calls=[*CALLING.tool_calls, ToolCall(id="D681PevKs", name="pay")]),
        Message("tool", PICTURE, tool_call_id="call_1"),
        Message("tool", "Paid.", tool_call_id="D681PevKs"),
        ("system", "Be brief."),
        Message("assistant", "Paid.", name="billing"),
    ]
    assert build("mistral:m").invoke(history, tools=[pay], seed=7, max_tokens=9).text == "ok"
    [sent] = provider.requests
    assert (sent["random_seed"], sent["messages"][4]["tool_call_id"]) == (7, "D681PevKs")
    assert sent["messages"][1]["content"][1]["document_url"] == PDF.url
    assert PICTURE.url in json.dumps(sent)


def test_mistrals_thinking_is_reasoning_and_goes_back_to_its_own_model(provider, build):
    def thinking(text, **rest):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}], **rest}

    said = {"type": "text", "text": "Hi"}
    contents = [[thinking("Th")], [thinking("ink", signature="signed"), said]]
    usage = {"prompt_tokens": 10, "total_tokens": 15, "num_cached_tokens": 8}
    events = [{"choices": [{"delta": {"content": content}}]} for content in contents]
    provider.refuses(is_as_strict_as_mistral)
    provider.sends(*events, {"choices": [{"finish_reason": "stop"}], "usage": usage}).says("ok").says("ok")
    chunks = list(build("mistral:magistral").stream("Hi"))
    assert chunks[:4] == [Reasoning("Th"), Reasoning("ink"), "Hi", Usage(10, 5, cached_tokens=8)]

    for name in ("magistral", "codestral"):
        build(f"mistral:{name}").invoke(["Hi", agentcore.join_chunks(chunks), "And?"])
    own, other = (request["messages"][1]["content"] for request in provider.requests[1:])
    assert (own, other) == ([thinking("Think", signature="signed"), said], "Hi")
