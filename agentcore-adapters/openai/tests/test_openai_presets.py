"""Each vendor's address, key and quirks. Whatever is sent goes to the scripted provider."""

import json
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

import httpx
import pytest

import agentcore
from agentcore import Attachment, Message, Reasoning, Tool, ToolCall, Usage, default_registry
from agentcore_openai import OpenAIModel, Preset, add_preset

HOSTED = {
    "deepseek": "api.deepseek.com",
    "groq": "api.groq.com",
    "mistral": "api.mistral.ai",
    "openai": "api.openai.com",
    "openrouter": "openrouter.ai",
    "together": "api.together.xyz",
}
LOCAL = {"llamacpp": "localhost:8080", "ollama": "localhost:11434", "vllm": "localhost:8000"}
VARIABLES = {name: (f"{name.upper()}_BASE_URL", f"{name.upper()}_API_KEY") for name in HOSTED | LOCAL}
VARIABLES["azure"] = ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY")
EMBEDDING = {"azure", "llamacpp", "mistral", "ollama", "openai", "openrouter", "together", "vllm"}
TOOLS = [Tool(print, name="add"), Tool(print, name="pay")]

build = default_registry.models.build


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    """Every vendor is the scripted provider, with a key of its own."""
    for prefix, (url, key) in VARIABLES.items():
        monkeypatch.setenv(url, provider.base_url)
        monkeypatch.setenv(key, f"key-of-{prefix}")


def test_each_prefix_has_an_entry_point():
    points = {point.name for point in entry_points(group="agentcore") if point.value == "agentcore_openai"}
    registry = agentcore.Registry(plugins=False)
    registry.add_plugin(__import__("agentcore_openai"))
    assert points == set(registry.models) == set(VARIABLES)
    assert set(registry.embedders) == EMBEDDING


@pytest.mark.parametrize(("prefix", "address"), (HOSTED | LOCAL).items())
def test_a_vendor_has_its_default_address_and_api(monkeypatch, prefix, address):
    url, key = VARIABLES[prefix]
    monkeypatch.delenv(url)
    model = build(f"{prefix}:m")  # Built, never called.
    assert repr(model) == f"<OpenAIModel '{prefix}:m' at {address}>"
    assert model.api == ("responses" if prefix == "openai" else "chat")
    monkeypatch.delenv(key)
    if prefix in HOSTED:
        with pytest.raises(agentcore.MissingSettingError, match=key):
            build(f"{prefix}:m")
    else:
        assert build(f"{prefix}:m").provider == prefix


@pytest.mark.parametrize(
    ("url", "is_own"),
    [
        ("https://eu.api.openai.com/v1", True),
        ("HTTPS://API.OPENAI.COM:443/v1/", True),
        ("https://api.openai.com.example.com/v1", False),
        ("https://api.openai.com@example.com/v1", False),
        ("http://api.openai.com/v1", False),
    ],
)
def test_only_openais_own_addresses_default_to_responses(url, is_own):
    model = OpenAIModel("m", base_url=url, api_key="k")  # Built, never called.
    can = model.capabilities
    assert (model.api == "responses", can.search, can.structured_output_with_tools) == (is_own,) * 3


@pytest.mark.parametrize("prefix", sorted(VARIABLES.keys() - {"openai"}))
def test_a_vendor_gets_its_own_key_and_nothing_of_openais(provider, monkeypatch, prefix):
    for name in ("ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret\r\nauthorization: Bearer secret")
    provider.replies("ok").replies("ok")
    build(f"{prefix}:m").invoke("Hi")
    monkeypatch.setenv(VARIABLES[prefix][0], "http://127.0.0.1:10/v1")
    build(f"{prefix}:m", base_url=provider.base_url, headers='{"x-mine": "1"}').invoke("Hi")
    assert [each["authorization"] for each in provider.headers] == [f"Bearer key-of-{prefix}", "Bearer none"]
    assert not any("secret" in value for each in provider.headers for value in each.values())


def test_azure_needs_an_endpoint_and_adds_the_path(provider, http_mock, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1:9/")
    http_mock.post("http://127.0.0.1:9/openai/v1/chat/completions").mock(side_effect=provider.says("ok"))
    build("azure:deployment", api="chat").invoke("Hi", max_tokens=5)
    assert provider.requests[0].keys() & {"max_tokens", "max_completion_tokens"} == {"max_completion_tokens"}
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT")
    with pytest.raises(agentcore.MissingSettingError, match="AZURE_OPENAI_ENDPOINT"):
        build("azure:deployment")


def test_openai_itself_gets_the_newer_token_limit_and_short_call_ids(provider):
    class AtHome(OpenAIModel):
        preset = replace(OpenAIModel.preset, base_url=provider.base_url)

    id = f"chatcmpl-tool-{'0' * 32}"
    turn = [Message("assistant", tool_calls=[ToolCall(id=id, name="add")]), Message("tool", tool_call_id=id)]
    provider.says("ok")
    AtHome("m", api="chat").invoke(turn, max_tokens=9)
    [sent] = provider.requests
    call, result = sent["messages"]
    assert (sent["max_completion_tokens"], "max_tokens" in sent) == (9, False)
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
    assert len(result["tool_call_id"]) == 40


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_name_that_a_model_made_up_does_not_spoil_the_conversation(provider, api):
    provider.replies("ok")
    earlier = Message("assistant", tool_calls=[ToolCall(id="a", name="shop.refund")])
    build("openai:m", api=api).invoke([earlier])
    assert '"name": "shop_refund"' in json.dumps(provider.requests)


def test_reasoning_goes_back_to_its_own_provider_only(provider):
    path = Path(__file__).parent / "fixtures" / "chat-reply-v1.json"
    stored, signature = json.loads(path.read_text()), {"google": {"thought_signature": "signed"}}
    piece = {"type": "reasoning.text", "index": 0}
    provider.streams(
        {"reasoning_content": "Th", "reasoning_details": [{**piece, "text": "Th", "signature": None}]},
        {"reasoning_content": "ink", "reasoning_details": [{**piece, "text": "ink"}]},
        {"reasoning_details": [{**piece, "signature": "signed"}]},
        {"tool_calls": [{"id": "a", "function": {"name": "add"}, "extra_content": signature}]},
    )
    assert build("openrouter:maker/m").invoke("Hi").to_dict() == stored

    for spec in ("openrouter:maker/bigger", "openrouter:rival/m", "groq:maker/m"):
        provider.says("ok")
        build(spec).invoke([stored, Message("tool", "2", tool_call_id="a")])
    own, *others = (request["messages"][0] for request in provider.requests[1:])
    assert own["reasoning_content"] == "Think"
    assert own["reasoning_details"] == [{**piece, "text": "Think", "signature": "signed"}]
    assert own["tool_calls"][0]["extra_content"] == signature
    assert "signed" not in str(others) and "Think" not in str(others)


@pytest.mark.parametrize("prefix", ["openai", "groq"])
def test_an_imported_signature_goes_only_to_a_server_that_may_be_geminis(provider, prefix):
    call = {"id": "a", "function": {"name": "add", "arguments": "{}"}, "extra_content": {"google": "signed"}}
    provider.says("ok")
    build(f"{prefix}:m").invoke({"role": "assistant", "tool_calls": [call]})
    assert ("signed" in str(provider.requests)) == (prefix == "openai")


def test_a_server_that_does_not_stream_still_gives_its_calls(provider, invoke):
    calls = [{"id": tool.name, "function": {"name": tool.name, "arguments": "{}"}} for tool in TOOLS]
    choice = {"message": {"content": None, "tool_calls": calls}, "finish_reason": "tool_calls"}
    provider.answers(httpx.Response(200, json={"choices": [choice]}))
    assert invoke(build("vllm:m")).tool_calls == [ToolCall(id=tool.name, name=tool.name) for tool in TOOLS]


def test_deepseek_gets_reasoning_with_every_reply_but_never_anothers(provider):
    provider.replies(Reasoning("Mine"), "Hi").says("ok")
    model, foreign = build("deepseek:m"), Message("assistant", "Hi", reasoning="Another's")
    model.invoke([model.invoke("Hi"), "And?", foreign, "And?"])
    assert [each.get("reasoning_content") for each in provider.requests[1]["messages"]] == [
        "Mine",
        None,
        "",
        None,
    ]


def test_groq_gives_structured_output_whole(provider, invoke):
    choice = {"message": {"content": "{}", "reasoning": "hm"}, "finish_reason": "stop"}
    provider.answers(httpx.Response(200, json={"choices": [choice], "usage": {"total_tokens": 3}}))
    reply = invoke(
        build("groq:openai/gpt-oss-20b"), Message("user", "Hi", name="ann"), output_schema={"type": "object"}
    )
    assert (reply.text, reply.reasoning, reply.usage) == ("{}", "hm", Usage(0, 3))
    [sent] = provider.requests
    assert (sent["stream"], "stream_options" in sent) == (False, False)
    assert sent["messages"] == [{"role": "user", "content": "Hi"}]


def test_openrouter_searches_by_its_plugin(provider):
    provider.says("ok")
    build("openrouter:m", search="true").invoke("Hi")
    assert provider.requests[0]["plugins"] == [{"id": "web"}]
    assert "web_search_options" not in provider.requests[0]


def test_a_choice_of_tool_is_kept_by_what_is_offered(provider):
    provider.says("ok").says("ok")
    build("llamacpp:m").invoke("Hi", tools=TOOLS, tool_choice="pay")
    build("ollama:m").invoke("Hi", tools=TOOLS, tool_choice="none")
    named, none = provider.requests
    assert ([tool["function"]["name"] for tool in named["tools"]], named["tool_choice"]) == (
        ["pay"],
        "required",
    )
    assert "tools" not in none


@pytest.mark.parametrize(
    ("prefix", "settings", "lack"),
    [
        ("deepseek", {"tools": TOOLS, "parallel_tool_calls": False}, "parallel_tool_calls"),
        ("groq", {"output_schema": {}}, "an output schema"),
        ("mistral", {"tools": TOOLS, "output_schema": {}}, "schema together with tools"),
        ("ollama", {"tools": TOOLS, "tool_choice": "pay"}, "tool_choice"),
        ("openai", {"search": True}, "search"),
    ],
)
def test_what_a_vendor_would_ignore_is_not_sent(prefix, settings, lack):
    with pytest.raises(agentcore.UnsupportedError, match=lack):
        build(f"{prefix}:m").invoke("Hi", **settings)


def test_a_list_falls_back_to_a_vendor_that_takes_images(provider):
    provider.says("A cat.")
    model = agentcore.FallbackModel(["deepseek:blind", "groq:seeing"])
    assert model.invoke(Message("user", Attachment.from_bytes(b"\x89PNG"))).text == "A cat."
    assert [request["model"] for request in provider.requests] == ["seeing"]


def test_a_stranger_adds_a_vendor(provider, monkeypatch):
    registry = agentcore.Registry(plugins=False)
    add_preset(registry, Preset("acme-ai", provider.base_url, error_codes={"broke": "insufficient_quota"}))
    with pytest.raises(agentcore.MissingSettingError, match="ACME_AI_API_KEY"):
        registry.models.build("acme-ai:m")
    monkeypatch.setenv("ACME_AI_API_KEY", "key-of-acme")
    provider.fails(400, "You are broke.")
    with pytest.raises(agentcore.QuotaError, match=r"^acme-ai says"):
        registry.models.build("acme-ai:m", temperature="0.5").invoke("Hi")
    assert provider.requests[0]["temperature"] == 0.5


def vectors(*values):
    data = [{"index": index, "embedding": [value]} for index, value in enumerate(values)]
    return httpx.Response(200, json={"data": data[::-1]})


@pytest.mark.parametrize("prefix", sorted(EMBEDDING))
def test_texts_are_embedded_in_batches_and_in_order(provider, prefix):
    provider.answers(vectors(1, 2)).fails(429, headers={"retry-after": "0"}).answers(vectors(3))
    embedder = default_registry.embedders.build(f"{prefix}:e", batch_size="2", dimensions="1")
    assert (embedder.embed_documents(["a", "b", "c"]), embedder.name) == ([[1.0], [2.0], [3.0]], "e@1")
    assert provider.requests[0] == {
        "model": "e",
        "input": ["a", "b"],
        "output_dimension" if prefix == "mistral" else "dimensions": 1,
        "encoding_format": "float",
    }
    assert provider.headers[0]["authorization"] == f"Bearer key-of-{prefix}"


@pytest.mark.parametrize("reply", [{"text": "OK"}, {"json": {"data": [{}]}}, {"json": {"data": []}}])
def test_a_reply_without_vectors_is_an_error(provider, reply):
    provider.answers(httpx.Response(200, **reply))
    with pytest.raises(agentcore.ModelError, match=r"format|0 vectors"):
        default_registry.embedders.build("openai:e").embed_query("a")


def test_an_image_from_openrouter_is_an_attachment(provider):
    image = Attachment.from_bytes(b"\x89PNG...")
    provider.streams({"content": "Here"}, {"images": [image.to_dict()]}, {"content": "it is."})
    assert build("openrouter:m").invoke("Draw.").parts == ("Here", image, "it is.")


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_deployment_is_recorded_and_priced_as_the_model_behind_it(provider, api):
    named = {"model": "gpt-4o-2024-08-06"}
    if api == "chat":
        choice = {"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}
        provider.sends(
            {**named, "choices": [choice], "usage": {"prompt_tokens": 10**6, "completion_tokens": 0}}
        )
    else:
        response = {**named, "output": [], "usage": {"input_tokens": 10**6, "output_tokens": 0}}
        text = {"type": "response.output_text.delta", "delta": "Hi", "output_index": 0}
        provider.sends(text, {"type": "response.completed", "response": response})
    model = build("openai:gpt-4o-mini", api=api)
    agent = agentcore.ChatAgent(model, checkpointer="memory:")
    assert agent.chat("Hi", thread="t").cost == pytest.approx(2.50)
    assert [call.model for call in agent.graph.checkpointer.read_model_calls("t")] == ["gpt-4o-2024-08-06"]
