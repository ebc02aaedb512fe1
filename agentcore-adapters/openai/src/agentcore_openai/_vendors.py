"""The presets that come with the adapter."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from agentcore import Capabilities, ModelRequest

from ._aliases import with_short_call_ids
from ._preset import Preset, Quirks


def _with_options(request: ModelRequest, **options: Any) -> ModelRequest:
    return replace(request, options={**options, **(request.options or {})})


def _prepare_for_groq(request: ModelRequest) -> ModelRequest:
    """Fit a request to Groq, which refuses speakers' names and cannot stream a reply with a schema."""
    request = replace(request, messages=[replace(m, name=None) if m.name else m for m in request.messages])
    return request if request.output_schema is None else _with_options(request, stream=False)


def _search_by_plugin(request: ModelRequest) -> ModelRequest:
    """Ask for a search as OpenRouter takes it, through its web plugin."""
    if not request.search:
        return request
    return _with_options(replace(request, search=None), plugins=[{"id": "web"}])


def _choose_by_offering(request: ModelRequest) -> ModelRequest:
    """For a server that ignores a choice by name: offer only the tools that the model may call."""
    if request.tool_choice in (None, "auto", "required"):
        return request
    if request.tool_choice == "none":
        return replace(request, tools=(), tool_choice=None)
    chosen = [tool for tool in request.tools if tool.name == request.tool_choice]
    return replace(request, tools=chosen, tool_choice="required")


def _prepare_for_llamacpp(request: ModelRequest) -> ModelRequest:
    """Fit a request to llama.cpp, whose Responses API heeds a schema only in Chat Completions' form."""
    if request.output_schema is not None:
        format = {"type": "json_schema", "json_schema": {"name": "output", "schema": request.output_schema}}
        request = _with_options(request, response_format=format)
    return _choose_by_offering(request)


OPENAI = Preset(
    "openai",
    "https://api.openai.com/v1",
    title="OpenAI",
    api="responses",
    capabilities=Capabilities(structured_output=True, structured_output_with_tools=True, search=True),
    embeddings=True,
    _quirks=Quirks(max_tokens_field="max_completion_tokens"),
    prepare=with_short_call_ids,
)

# What "openai:" takes a server at another address for. Many hold a reply to its schema by a grammar,
# which leaves no room for a tool call, and some ignore the newer name of the token limit.
COMPATIBLE = replace(
    OPENAI, capabilities=Capabilities(structured_output=True), _quirks=Quirks(), prepare=None
)

PRESETS = (
    OPENAI,
    Preset(
        "anthropic",
        "https://api.anthropic.com/v1",
        title="Anthropic",
        capabilities=Capabilities(files=False),
        # Its own SDK reads the same variable, and adds the path itself.
        _quirks=Quirks(path="/v1", ignores=("seed", "reasoning_effort")),
        error_codes={"credit balance is too low": "insufficient_quota"},
    ),
    Preset(
        "azure",
        None,
        title="Azure OpenAI",
        key_variable="AZURE_OPENAI_API_KEY",
        url_variable="AZURE_OPENAI_ENDPOINT",
        capabilities=Capabilities(structured_output=True, structured_output_with_tools=True),
        embeddings=True,
        _quirks=Quirks(path="/openai/v1", max_tokens_field="max_completion_tokens"),
        prepare=with_short_call_ids,
    ),
    Preset(
        "deepseek",
        "https://api.deepseek.com",
        title="DeepSeek",
        capabilities=Capabilities(images=False, files=False),
        _quirks=Quirks(needs_reasoning=True, ignores=("seed", "parallel_tool_calls")),
    ),
    Preset(
        "groq",
        "https://api.groq.com/openai/v1",
        title="Groq",
        _quirks=Quirks(path="/openai/v1"),
        prepare=_prepare_for_groq,
    ),
    Preset(
        "llamacpp",
        "http://localhost:8080/v1",
        title="llama.cpp",
        _quirks=Quirks(path="/v1"),
        needs_key=False,
        embeddings=True,
        prepare=_prepare_for_llamacpp,
    ),
    Preset(
        "ollama",
        "http://localhost:11434/v1",
        title="Ollama",
        needs_key=False,
        embeddings=True,
        _quirks=Quirks(path="/v1", ignores=("tool_choice", "parallel_tool_calls")),
        prepare=_choose_by_offering,
    ),
    Preset(
        "openrouter",
        "https://openrouter.ai/api/v1",
        title="OpenRouter",
        capabilities=Capabilities(structured_output=True, search=True),
        embeddings=True,
        prepare=_search_by_plugin,
    ),
    Preset(
        "vllm",
        "http://localhost:8000/v1",
        title="vLLM",
        _quirks=Quirks(path="/v1"),
        needs_key=False,
        embeddings=True,
    ),
)
