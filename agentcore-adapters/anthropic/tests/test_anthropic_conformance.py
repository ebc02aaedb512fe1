"""The suite that every model must pass, and the README's examples."""

from pathlib import Path

import pytest

import agentcore
from agentcore import Source, join_chunks
from agentcore.testing import ModelSuite

FAILURES = {
    agentcore.AuthenticationError: (401, "invalid x-api-key", "authentication_error"),
    agentcore.ContextTooLongError: (400, "prompt is too long: 200001 tokens > 200000 maximum"),
    agentcore.QuotaError: (400, "Your credit balance is too low to access the Anthropic API."),
    agentcore.UnavailableError: (529, "Overloaded", "overloaded_error"),
}


class TestAnthropic(ModelSuite):
    @pytest.fixture
    def model(self, build):
        return build("claude-sonnet-4-6")

    @pytest.fixture
    def arrange(self, claude):
        def arrange(*chunks):
            last = chunks[-1]
            if type(last) in FAILURES:
                claude.fails(*FAILURES[type(last)])
            elif isinstance(last, agentcore.RateLimitError):
                claude.fails(429, "Slow down.", "rate_limit_error", {"retry-after": last.retry_after})
            elif isinstance(last, agentcore.RefusedError):
                claude.says(stop="refusal")
            elif isinstance(last, agentcore.CutShortError):
                claude.says(*chunks[:-1], then=[])
            else:
                say(join_chunks(chunks))

        def say(reply):
            blocks = [claude.thinking(reply.reasoning)] if reply.reasoning else []
            if reply.sources:
                blocks += [*claude.search(), claude.cited(reply.text, **reply.sources[0])]
            elif reply.text:
                blocks.append(reply.text)
            blocks += [claude.call(call.name, call.id, **call.args) for call in reply.tool_calls]
            usage = reply.usage and {
                "input_tokens": reply.usage.input_tokens - reply.usage.cached_tokens,
                "cache_read_input_tokens": reply.usage.cached_tokens,
                "output_tokens": reply.usage.output_tokens,
                "output_tokens_details": {"thinking_tokens": reply.usage.reasoning_tokens},
            }
            claude.says(*blocks, usage=usage, stop="max_tokens" if reply.status == "incomplete" else None)

        return arrange


def test_the_readme_runs(claude, run_page):
    claude.says(claude.thinking("Look it up."), claude.call("stock", item="lamp")).says("Twelve.")
    claude.says(*claude.search(), claude.cited("Snow.")).says("Rain.")

    page = run_page(Path(__file__).parents[1] / "README.md")

    assert page.reply.text == "Twelve."
    assert claude.requests[1].body["messages"][-1]["content"][0]["content"][0]["text"] == "12"
    assert page.news.sources == [Source("https://example.com/oslo", "Oslo")]
    assert [tool["max_uses"] for tool in claude.body["tools"]] == [2]
