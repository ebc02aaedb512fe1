"""The suite that every model must pass, and the README's example."""

from pathlib import Path

import httpx
import pytest

import agentcore
from agentcore import Incomplete, Reasoning, Source, ToolCall, Usage
from agentcore.testing import ModelSuite

FAILURES = {
    agentcore.AuthenticationError: (400, "API key not valid. Please pass a valid API key."),
    agentcore.QuotaError: (429, "Spent.", {"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}),
    agentcore.ContextTooLongError: (400, "The input token count (9) exceeds the maximum number of tokens."),
    agentcore.UnavailableError: (503, "The model is overloaded."),
}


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
