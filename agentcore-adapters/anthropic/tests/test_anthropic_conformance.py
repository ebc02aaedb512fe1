"""The suite that every model must pass, and the README's examples."""

from base64 import b64decode
from pathlib import Path

import pytest

import agentcore
from agentcore import Attachment, Message, ModelRequest, Source, Tool, ToolCall, join_chunks
from agentcore.testing import ModelSuite

FAILURES = {
    agentcore.AuthenticationError: (401, "invalid x-api-key", "authentication_error"),
    agentcore.ContextTooLongError: (400, "prompt is too long: 200001 tokens > 200000 maximum"),
    agentcore.QuotaError: (400, "Your credit balance is too low to access the Anthropic API."),
    agentcore.UnavailableError: (529, "Overloaded", "overloaded_error"),
}


def decode_request(body):
    """The body of a request to the Messages API as a ModelRequest."""
    turns = [{"role": "system", "content": body.get("system", ())}, *body["messages"]]
    tools = body.get("tools", ())
    choice = body.get("tool_choice", {})
    output = body.get("output_config", {})
    return ModelRequest(
        [message for turn in turns for message in decode_turn(turn)],
        [decode_tool(tool) for tool in tools if "input_schema" in tool],
        tool_choice="required" if choice.get("type") == "any" else choice.get("name", choice.get("type")),
        parallel_tool_calls=not choice.get("disable_parallel_tool_use"),
        output_schema=output.get("format", {}).get("schema"),
        max_tokens=body["max_tokens"],
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        stop=body.get("stop_sequences"),
        reasoning_effort=output.get("effort"),
        search=any(tool.get("type", "").startswith("web_search") for tool in tools),
    )


def decode_turn(turn):
    said, calls = [], []
    for block in turn["content"]:
        if block["type"] == "tool_result":
            text = "".join(part["text"] for part in block["content"])
            yield Message("tool", text, tool_call_id=block["tool_use_id"])
        elif block["type"] == "tool_use":
            calls.append(ToolCall(id=block["id"], name=block["name"], args=block["input"]))
        elif block["type"] == "image":
            source = block["source"]
            said.append(Attachment.from_bytes(b64decode(source["data"]), source["media_type"]))
        else:
            said.append(block["text"])
    if said or calls:
        yield Message(turn["role"], said, tool_calls=calls)


def decode_tool(tool):
    return Tool(print, name=tool["name"], description=tool["description"], parameters=tool["input_schema"])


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

    @pytest.fixture
    def decode_last_request(self, claude):
        return lambda: decode_request(claude.body)


def test_the_readme_runs(claude, run_page):
    claude.says(claude.thinking("Look it up."), claude.call("stock", item="lamp")).says("Twelve.")
    claude.says(*claude.search(), claude.cited("Snow.")).says("Rain.")

    page = run_page(Path(__file__).parents[1] / "README.md")

    assert page.reply.text == "Twelve."
    assert claude.requests[1].body["messages"][-1]["content"][0]["content"][0]["text"] == "12"
    assert page.news.sources == [Source("https://example.com/oslo", "Oslo")]
    assert [tool["max_uses"] for tool in claude.body["tools"]] == [2]
