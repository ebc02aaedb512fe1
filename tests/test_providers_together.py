"""One conversation, and one list of models, across the adapters of OpenAI, Gemini, xAI and Anthropic."""

import asyncio
import json
import os
import re
from dataclasses import replace

import httpx
import pytest

import agentcore
from agentcore import ChatAgent, FallbackModel, Message, Reasoning, ToolCall, default_registry

pytest.importorskip("google.genai", reason="Google's SDK needs Python 3.11.")

SIGNATURE = "c2lnbmVkIGJ5IEdlbWluaQ=="


@pytest.fixture
def models(provider, http_mock, monkeypatch):
    """All three reach the scripted provider, at one address, each with its own key."""
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", provider.base_url.removesuffix("/v1"))
    monkeypatch.setenv("GEMINI_API_KEY", "key-of-gemini")
    monkeypatch.setenv("XAI_BASE_URL", provider.base_url)
    monkeypatch.setenv("XAI_API_KEY", "key-of-xai")
    http_mock.post(host="127.0.0.1", port=9, path__regex=":streamGenerateContent").mock(side_effect=provider)
    build = default_registry.models.build
    return (
        build("openai:gpt", api="responses", max_retries=0),
        build("gemini:gemini-3-flash", max_retries=0),
        build("xai:grok", api="responses", max_retries=0),
    )


def from_gemini(*parts):
    event = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
    return httpx.Response(
        200, text=f"data: {json.dumps(event)}\n\n", headers={"content-type": "text/event-stream"}
    )


def from_claude(*blocks):
    stop_reason = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
    return httpx.Response(200, json={"type": "message", "content": blocks, "stop_reason": stop_reason})


def weather(city: str) -> str:
    """Get the weather in a city."""
    return f"Rain in {city}"


def asks_about(city):
    return ToolCall(id=f"call_{city}", name="weather", args={"city": city})


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_thread_moves_from_openai_to_gemini_to_xai_and_back(provider, models, tmp_path, is_async):
    openai, gemini, xai = models
    provider.replies(Reasoning("OpenAI thinks"), asks_about("Oslo")).replies("Wet.")
    call = {"functionCall": {"name": "weather", "args": {"city": "Rome"}}, "thoughtSignature": SIGNATURE}
    provider.answers(from_gemini({"text": "Gemini thinks", "thought": True}, call))
    provider.answers(from_gemini({"text": "Wet too."}))
    provider.replies(Reasoning("Grok thinks"), asks_about("Lima")).replies("Wet again.")
    provider.replies("All wet.").answers(from_gemini({"text": "Yes."}))

    answers = []
    for model in (openai, gemini, xai, openai, gemini):
        with ChatAgent(model, tools=[weather], checkpointer=f"sqlite:{tmp_path / 'chats.db'}") as agent:
            reply = (
                asyncio.run(agent.achat("And?", thread="t")) if is_async else agent.chat("And?", thread="t")
            )
        answers.append(reply.text)
    assert answers == ["Wet.", "Wet too.", "Wet again.", "All wet.", "Yes."]

    # Each gets back its own reasoning and its own key, and never another's.
    secrets = {
        "openai": {"sealed-1", "OpenAI thinks", provider.key},
        "gemini": {SIGNATURE, "key-of-gemini"},
        "xai": {"sealed-3", "Grok thinks", "key-of-xai"},
    }
    anyones = {"Gemini thinks"}.union(*secrets.values())
    wires = [
        f"{body} {dict(headers)}" for body, headers in zip(provider.requests, provider.headers, strict=True)
    ]
    seen = [{secret for secret in anyones if secret in wire} for wire in wires]
    assert seen[::2] == [{provider.key}, {"key-of-gemini"}, {"key-of-xai"}, secrets["openai"]]
    assert seen[1::2] == [secrets[name] for name in ("openai", "gemini", "xai", "gemini")]

    # Every call is there in each one's own form, with its result.
    items = provider.requests[6]["input"]
    calls = {item["call_id"]: json.loads(item["arguments"])["city"] for item in items if "arguments" in item}
    results = {item["call_id"]: item["output"] for item in items if "output" in item}
    assert list(calls.values()) == ["Oslo", "Rome", "Lima"]
    assert results == {id: f"Rain in {city}" for id, city in calls.items()}
    assert [item["type"] for item in items[1:4]] == ["reasoning", "function_call", "function_call_output"]

    parts = [part for content in provider.requests[7]["contents"] for part in content["parts"]]
    foreign = "skip_thought_signature_validator"
    assert [part["thoughtSignature"] for part in parts if "functionCall" in part] == [
        foreign,
        SIGNATURE,
        foreign,
    ]
    outputs = [part["functionResponse"]["response"]["output"] for part in parts if "functionResponse" in part]
    assert outputs == list(results.values())


@pytest.mark.parametrize("other", ["chat", "responses", "gemini"])
def test_a_thread_moves_to_claude_and_away_in_the_middle_of_a_turn(provider, models, http_mock, other):
    http_mock.post(f"{provider.base_url}/messages").mock(side_effect=provider)
    build = default_registry.models.build
    claude = build("anthropic:claude-opus-5-5", base_url=provider.base_url, api_key="key-of-claude")
    thinking = {"type": "thinking", "thinking": "Claude thinks", "signature": "signed-by-claude"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Rome"}}
    wet = {"type": "text", "text": "Wet."}
    for city in ("Oslo", "Lima"):  # The other model starts its ids anew, in a form that Claude refuses.
        if other == "gemini":
            part = {"functionCall": {"id": "weather:0", "name": "weather", "args": {"city": city}}}
            provider.answers(from_gemini({**part, "thoughtSignature": SIGNATURE}))
        else:
            provider.replies(Reasoning("Other thinks"), replace(asks_about(city), id="weather:0"))
        provider.answers(from_claude(thinking, call) if city == "Oslo" else from_claude(wet))
    model = models[1] if other == "gemini" else build("openai:gpt", api=other)

    history = [Message("user", "And?")]
    for each in (model, claude, model, claude):
        reply = each.invoke(history, tools=[weather])
        history.append(reply)
        history += [Message("tool", weather(**c.args), tool_call_id=c.id) for c in reply.tool_calls]
    assert reply.text == "Wet."

    to_other, to_claude = map(json.dumps, provider.requests[2:])
    assert "Rain in Rome" in to_other
    assert not any(secret in to_other for secret in ("Claude thinks", "signed-by-claude"))
    assert not any(secret in to_claude for secret in ("Other thinks", "sealed-", SIGNATURE))
    turns = provider.requests[3]["messages"]
    assert turns[3]["content"] == [thinking, call]
    calls = [turn["content"][-1] for turn in turns[1::2]]
    results = [turn["content"][0] for turn in turns[2::2]]
    assert [each["content"][0]["text"] for each in results] == [
        f"Rain in {c['input']['city']}" for c in calls
    ]
    ids = [each["id"] for each in calls]
    assert ids == [each["tool_use_id"] for each in results]
    assert len(set(ids)) == 3
    assert all(re.fullmatch(r"[\w-]+", id) for id in ids)


def test_a_notice_and_a_call_that_was_set_aside_reach_gemini_and_claude_in_their_form(
    provider, models, http_mock
):
    http_mock.post(f"{provider.base_url}/messages").mock(side_effect=provider)
    openai, gemini, _ = models
    claude = default_registry.models.build(
        "anthropic:claude-opus-5-5", base_url=provider.base_url, api_key="key"
    )
    agent = ChatAgent(openai, tools=[agentcore.tool(weather, approve=True)])
    provider.replies(asks_about("Oslo"), asks_about("Rome")).replies("Both wait.")
    provider.answers(from_gemini({"text": "Wet."})).answers(from_claude({"type": "text", "text": "Wet too."}))

    oslo, rome = agent.chat(agentcore.Notice("Give the forecast."), thread="t", may_approve=False).pending
    assert agent.variant(model=gemini).approve(oslo).text == "Wet."
    assert agent.variant(model=claude).approve(rome).text == "Wet too."

    contents = provider.requests[2]["contents"]
    assert [content["role"] for content in contents] == ["user", "model"] * 3 + ["user"]
    assert contents[-2]["parts"][0]["thoughtSignature"] == "skip_thought_signature_validator"
    turns = provider.requests[3]["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 5 + ["user"]
    [call], [result] = (turn["content"] for turn in turns[-2:])
    assert (result["tool_use_id"], result["content"][0]["text"]) == (call["id"], "Rain in Rome")


def test_a_list_falls_back_across_adapters(provider, models, invoke):
    provider.replies(agentcore.QuotaError()).answers(httpx.Response(503, json={"error": {"code": 503}}))
    provider.replies("Grok ", "here.")
    assert invoke(FallbackModel(models)).text == "Grok here."
    assert [path.endswith("responses") for path in provider.paths] == [True, False, True]


def test_a_list_skips_a_model_that_lacks_a_setting(provider, models, invoke):
    provider.answers(from_gemini({"text": "Seeded."}))
    assert invoke(FallbackModel(models), seed=7).text == "Seeded."
    assert [request["generationConfig"]["seed"] for request in provider.requests] == [7]


def test_a_list_does_not_fall_back_after_text(provider, models, invoke):
    provider.replies("The start", agentcore.CutShortError())
    with pytest.raises(agentcore.CutShortError) as caught:
        invoke(FallbackModel(models))
    assert (caught.value.partial.text, len(provider.requests)) == ("The start", 1)
