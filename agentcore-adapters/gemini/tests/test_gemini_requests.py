"""What each field of a request becomes."""

import pytest

from agentcore import Attachment, Message, ModelError, SettingError, Tool, UnsupportedError

SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture
def sent(gemini, build):
    def sent(prompt="Hi", name="gemini-3.8-flash", **settings):
        gemini.says("Fine")
        build(name).invoke(prompt, **settings)
        return gemini.body

    return sent


def test_a_plain_request_holds_nothing_else(gemini, ask):
    gemini.says("Hello")
    ask()
    [request] = gemini.requests
    assert request.url == f"{gemini.base_url}/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == gemini.key
    assert gemini.body == {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}], "generationConfig": {}}


def test_sampling_settings_are_sent_even_when_zero(gemini, ask, build):
    gemini.says("Hello")
    ask(model=build(max_tokens="9", temperature=1), temperature=0, top_p=0.5, seed=0, stop="END")
    config = {"maxOutputTokens": 9, "temperature": 0, "topP": 0.5, "seed": 0, "stopSequences": ["END"]}
    assert gemini.body["generationConfig"] == config


@pytest.mark.parametrize("key", ["generationConfig", "generation_config"])
def test_options_are_merged_over_the_request(gemini, ask, key):
    gemini.says("{}")
    options = {key: {"temperature": 0.5, "unknownToTheSdk": 1}, "cachedContent": "cachedContents/a"}
    ask(temperature=1, seed=3, output_schema=SCHEMA, options=options)
    assert gemini.body["cachedContent"] == "cachedContents/a"
    assert gemini.body["generationConfig"] == {
        "temperature": 0.5,
        "seed": 3,
        "unknownToTheSdk": 1,
        "responseMimeType": "application/json",
        "responseJsonSchema": SCHEMA,
    }
    assert options[key] == {"temperature": 0.5, "unknownToTheSdk": 1}


@pytest.mark.parametrize(
    ("choice", "config"),
    [
        ("auto", None),
        ("none", {"mode": "NONE"}),
        ("required", {"mode": "ANY"}),
        ("add", {"mode": "ANY", "allowedFunctionNames": ["add"]}),
    ],
)
def test_tool_choice(sent, choice, config):
    body = sent(tools=[add], tool_choice=choice, output_schema=SCHEMA)
    [function] = body["tools"][0]["functionDeclarations"]
    assert (function["name"], function["parameters_json_schema"]["required"]) == ("add", ["a", "b"])
    assert body.get("toolConfig", {}).get("functionCallingConfig") == config
    assert ("responseJsonSchema" in body["generationConfig"]) == (choice in ("auto", "none"))


def test_an_output_schema_is_put_in_the_keywords_that_gemini_heeds(sent):
    properties = {"const": {"const": "cat"}, "toy": {"$ref": "#/$defs/Toy", "description": "Its toy"}}
    toy = {"type": "array", "items": {"anyOf": [{"const": 1}, {"$ref": "#"}]}, "default": {"const": 2}}
    body = sent(output_schema={"properties": properties, "$defs": {"Toy": toy}})
    assert body["generationConfig"]["responseJsonSchema"] == {
        "properties": {
            "const": {"enum": ["cat"]},
            "toy": {"anyOf": [{"$ref": "#/$defs/Toy"}], "description": "Its toy"},
        },
        "$defs": {"Toy": {**toy, "items": {"anyOf": [{"enum": [1]}, {"$ref": "#"}]}}},
    }


def test_a_call_beside_a_schema_logs_no_warning(gemini, ask, caplog):
    gemini.says({"functionCall": {"name": "add", "args": {}}})
    assert ask(tools=[add], output_schema=SCHEMA).tool_calls
    assert not caplog.records


def test_a_search_goes_alone_or_beside_tools(sent):
    body = sent(search=True)
    assert (body["tools"], body.get("toolConfig")) == ([{"googleSearch": {}}], None)
    body = sent(search=True, tools=[add])
    assert {key for tool in body["tools"] for key in tool} == {"googleSearch", "functionDeclarations"}
    assert body["toolConfig"] == {"includeServerSideToolInvocations": True}


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": [add], "output_schema": SCHEMA},
        {"tools": [add], "search": True},
        {"output_schema": SCHEMA, "search": True},
    ],
)
def test_gemini_2_is_not_sent_what_it_cannot_combine(gemini, sent, settings):
    with pytest.raises(UnsupportedError, match=r"gemini-2\.5-flash cannot"):
        sent(name="gemini-2.5-flash", **settings)
    assert not gemini.requests


@pytest.mark.parametrize(
    ("name", "effort", "config"),
    [
        ("gemini-2.5-flash", "none", {"thinking_budget": 0}),
        ("gemini-2.5-pro", "none", {"thinking_budget": 1024}),
        ("gemini-2.5-pro", "high", {"thinking_budget": 24576, "include_thoughts": True}),
        ("gemini-3.5-flash", "none", {"thinking_level": "MINIMAL"}),
        ("gemini-3.8-flash", "none", {"thinking_level": "LOW"}),
        ("gemini-3.8-flash", "xhigh", {"thinking_level": "HIGH", "include_thoughts": True}),
        ("gemini-2.5-flash-image", "none", None),
        ("gemini-flash-latest", "Medium", {"thinking_level": "MEDIUM", "include_thoughts": True}),
    ],
)
def test_reasoning_effort_suits_the_model(sent, name, effort, config):
    assert sent(name=name, reasoning_effort=effort)["generationConfig"].get("thinkingConfig") == config


def test_safety_settings_read_in_either_spelling(gemini, build):
    gemini.says("Fine")
    build(safety_settings='{"harassment": "off", "HARM_CATEGORY_HATE_SPEECH": "BLOCK_NONE"}').invoke("Hi")
    assert gemini.body["safetySettings"] == [
        {"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"},
        {"category": "HARM_CATEGORY_HATE_SPEECH", "threshold": "BLOCK_NONE"},
    ]


def test_images_and_files_go_inline_or_as_links(sent):
    parts = [
        "Compare",
        Attachment.from_bytes(b"%PDF-1"),
        Attachment.from_url("gs://bucket/talk.mp4"),
        {"type": "image_url", "image_url": {"url": "https://example.com/photo"}},
    ]
    assert sent(Message("user", parts))["contents"][0]["parts"] == [
        {"text": "Compare"},
        {"inlineData": {"data": "JVBERi0x", "mime_type": "application/pdf"}},
        {"fileData": {"file_uri": "gs://bucket/talk.mp4", "mime_type": "video/mp4"}},
        {"fileData": {"file_uri": "https://example.com/photo", "mime_type": "image/jpeg"}},
    ]


@pytest.mark.parametrize(
    ("prompt", "settings", "kind", "cause"),
    [
        ("", {}, UnsupportedError, "empty conversation"),
        (Message("user", [{"type": "hologram"}]), {}, UnsupportedError, "'hologram'"),
        (Message("user", Attachment.from_url("data:image/png;base64,a")), {}, UnsupportedError, "base64"),
        ("Hi", {"reasoning_effort": "lots"}, UnsupportedError, "none, minimal, low"),
        ("Hi", {"options": {"generationConfig": 3}, "output_schema": SCHEMA}, SettingError, "must be a dict"),
        ("Hi", {"timeout": 0}, SettingError, "above 0"),
        ("Hi", {"temperature": "hot"}, ModelError, "cannot send.*temperature"),
        ("Hi", {"options": {"labels": {1, 2}}}, SettingError, "options must be JSON"),
    ],
)
def test_a_bad_request_names_its_cause_and_is_not_sent(gemini, ask, prompt, settings, kind, cause):
    with pytest.raises(kind, match=cause):
        ask(prompt, **settings)
    assert not gemini.requests


def test_a_reference_in_a_tools_schema_stands_alone(sent):
    properties = {"day": {"$ref": "#/$defs/Day", "title": "Day"}}
    schema = {"type": "object", "properties": properties, "$defs": {"Day": {"type": "string"}}}
    [tool] = sent(tools=[Tool(print, name="look", parameters=schema)])["tools"]
    shown = tool["functionDeclarations"][0]["parameters_json_schema"]
    assert shown["properties"]["day"] == {"title": "Day", "anyOf": [{"$ref": "#/$defs/Day"}]}
