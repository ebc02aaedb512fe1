"""The suite that every model must pass, and the README's example."""

from base64 import urlsafe_b64decode
from pathlib import Path

import httpx
import pytest
from pydantic.alias_generators import to_camel

import agentcore
from agentcore import Attachment, Incomplete, Message, ModelRequest, Reasoning, Source, Tool, ToolCall, Usage
from agentcore.testing import ModelSuite

FAILURES = {
    agentcore.AuthenticationError: (400, "API key not valid. Please pass a valid API key."),
    agentcore.QuotaError: (429, "Spent.", {"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}),
    agentcore.ContextTooLongError: (400, "The input token count (9) exceeds the maximum number of tokens."),
    agentcore.UnavailableError: (503, "The model is overloaded."),
}
TOOL_CHOICES = {None: None, "AUTO": "auto", "NONE": "none", "ANY": "required"}


def decode_request(body):
    """The body of generateContent as a ModelRequest."""
    contents = body["contents"]
    if system := body.get("systemInstruction"):
        contents = [{**system, "role": "system"}, *contents]
    tools = body.get("tools", ())
    config = body.get("generationConfig", {})
    calling = body.get("toolConfig", {}).get("functionCallingConfig", {})
    [choice] = calling.get("allowedFunctionNames") or [TOOL_CHOICES[calling.get("mode")]]
    return ModelRequest(
        [message for content in contents for message in decode_content(content)],
        [decode_tool(each) for tool in tools for each in tool.get("functionDeclarations", ())],
        tool_choice=choice,
        output_schema=config.get("responseJsonSchema"),
        max_tokens=config.get("maxOutputTokens"),
        temperature=config.get("temperature"),
        top_p=config.get("topP"),
        stop=config.get("stopSequences"),
        seed=config.get("seed"),
        reasoning_effort=field(config.get("thinkingConfig", {}), "thinking_level", "").lower() or None,
        search=any("googleSearch" in tool for tool in tools),
    )


def decode_content(content):
    said, calls = [], []
    for part in content["parts"]:
        if result := part.get("functionResponse"):
            yield Message("tool", result["response"]["output"], tool_call_id=result.get("id"))
        elif call := part.get("functionCall"):
            calls.append(ToolCall(id=call.get("id", ""), name=call["name"], args=call["args"]))
        elif file := part.get("inlineData"):
            said.append(Attachment.from_bytes(urlsafe_b64decode(file["data"]), field(file, "mime_type")))
        else:
            said.append(part["text"])
    if said or calls:
        yield Message(content["role"].replace("model", "assistant"), said, tool_calls=calls)


def decode_tool(declared):
    parameters = field(declared, "parameters_json_schema")
    return Tool(print, name=declared["name"], description=declared["description"], parameters=parameters)


def field(fields, name, default=None):
    """Google reads a field under either spelling, and its SDK sends both."""
    return fields.get(name, fields.get(to_camel(name), default))


class TestGemini(ModelSuite):
    @pytest.fixture
    def model(self, gemini, build):
        return build()

    @pytest.fixture
    def arrange(self, gemini):
        def event(chunk):
            match chunk:
                case str():
                    return gemini.event(chunk)
                case Reasoning(text):
                    return gemini.event({"text": text, "thought": True})
                case ToolCall():
                    return gemini.event({"functionCall": {"name": chunk.name, "args": chunk.args}})
                case Source(url, title):
                    pages = [{"web": {"uri": url, "title": title}}]
                    return gemini.event(groundingMetadata={"groundingChunks": pages})
                case Usage(prompt, output, cached, thoughts):
                    counts = {
                        "promptTokenCount": prompt,
                        "candidatesTokenCount": output - thoughts,
                        "cachedContentTokenCount": cached,
                        "thoughtsTokenCount": thoughts,
                    }
                    return {"usageMetadata": counts}

        def arrange(*chunks):
            events, last = list(filter(None, map(event, chunks))), chunks[-1]
            if type(last) in FAILURES:
                gemini.fails(*FAILURES[type(last)])
            elif isinstance(last, agentcore.RateLimitError):
                gemini.fails(429, "Slow down.", {"retryDelay": f"{last.retry_after}s"})
            elif isinstance(last, agentcore.CutShortError):
                gemini.sends(*events)
            else:
                finish = {Incomplete: "MAX_TOKENS", agentcore.RefusedError: "SAFETY"}.get(type(last), "STOP")
                gemini.sends(*events, gemini.event(finishReason=finish))

        return arrange

    @pytest.fixture
    def decode_last_request(self, gemini):
        return lambda: decode_request(gemini.body)


def test_the_readme_runs(gemini, run_page):
    call = {"functionCall": {"name": "stock", "args": {"item": "lamp"}}, "thoughtSignature": "c2ln"}
    pages = {"groundingChunks": [{"web": {"uri": "https://example.com/oslo", "title": "Oslo"}}]}
    gemini.says("Let me look.", call).says("Twelve.").says("Snow.", groundingMetadata=pages)
    gemini.answers(httpx.Response(200, json={"embeddings": [{"values": [3, 4]}]}))

    page = run_page(Path(__file__).parents[1] / "README.md")

    assert page.reply.text.endswith("Twelve.")
    assert b'"thoughtSignature": "c2ln"' in gemini.requests[1].content
    assert b'"response": {"output": "12"}' in gemini.requests[1].content
    assert page.news.sources == [Source("https://example.com/oslo", "Oslo")]
    assert page.vector == [0.6, 0.8]
