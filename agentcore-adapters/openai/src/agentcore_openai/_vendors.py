"""The presets that come with the adapter."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from agentcore import Capabilities, ModelRequest

from ._aliases import with_short_call_ids
from ._mistral import rewrite_for_mistral
from ._preset import OPENAI_IMAGE_TYPES, Preset, Quirks


def _with_options(request: ModelRequest, **options: Any) -> ModelRequest:
    return replace(request, options={**options, **(request.options or {})})


def _prepare_for_deepseek(request: ModelRequest) -> ModelRequest:
    """Fit a request to DeepSeek, whose thinking has a switch of its own, and rules out a forced call."""
    if request.reasoning_effort == "none" or request.tool_choice not in (None, "auto", "none"):
        return _with_options(replace(request, reasoning_effort=None), thinking={"type": "disabled"})
    return request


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
    image_types=OPENAI_IMAGE_TYPES,
    embeddings=True,
    _quirks=Quirks(max_tokens_field="max_completion_tokens", takes_only_documents=True),
    prepare=with_short_call_ids,
)

# What "openai:" takes a server at another address for. Many hold a reply to its schema by a grammar,
# which leaves no room for a tool call, and some ignore the newer name of the token limit.
COMPATIBLE = replace(
    OPENAI, capabilities=Capabilities(structured_output=True), image_types=(), _quirks=Quirks(), prepare=None
)

PRESETS = (
    OPENAI,
    Preset(
        "azure",
        None,
        title="Azure OpenAI",
        key_variable="AZURE_OPENAI_API_KEY",
        url_variable="AZURE_OPENAI_ENDPOINT",
        api="responses",  # Only there do its current models take tools.
        capabilities=Capabilities(structured_output=True, structured_output_with_tools=True),
        image_types=OPENAI_IMAGE_TYPES,
        embeddings=True,
        _quirks=replace(OPENAI._quirks, path="/openai/v1"),
        prepare=with_short_call_ids,
    ),
    Preset(
        "deepseek",
        "https://api.deepseek.com",
        title="DeepSeek",
        capabilities=Capabilities(images=False, files=False),
        _quirks=Quirks(needs_reasoning=True, ignores=("seed", "parallel_tool_calls")),
        prepare=_prepare_for_deepseek,
    ),
    Preset(
        "groq",
        "https://api.groq.com/openai/v1",
        title="Groq",
        _quirks=Quirks(path="/openai/v1", schema_models=r"gpt-oss|kimi-k2|llama-4|muse-spark|qwen3\.[6-9]"),
        prepare=_prepare_for_groq,
    ),
    Preset(
        "llamacpp",
        "http://localhost:8080/v1",
        title="llama.cpp",
        _quirks=Quirks(path="/v1", takes_one_system_message=True),
        needs_key=False,
        embeddings=True,
        prepare=_prepare_for_llamacpp,
    ),
    Preset(
        "mistral",
        "https://api.mistral.ai/v1",
        title="Mistral",
        capabilities=Capabilities(structured_output=True),
        image_types=OPENAI_IMAGE_TYPES,
        embeddings=True,
        _quirks=Quirks(
            path="/v1",
            takes_one_system_message=True,
            reasoning_is_per_model=True,
            dimensions_field="output_dimension",
            rewrite_chat=rewrite_for_mistral,
        ),
    ),
    Preset(
        "ollama",
        "http://localhost:11434/v1",
        title="Ollama",
        needs_key=False,
        embeddings=True,
        _quirks=Quirks(
            path="/v1",
            ignores=("tool_choice", "parallel_tool_calls"),
            takes_one_system_message=True,
            cuts_long_prompts=True,
        ),
        prepare=_choose_by_offering,
    ),
    Preset(
        "openrouter",
        "https://openrouter.ai/api/v1",
        title="OpenRouter",
        capabilities=Capabilities(structured_output=True, search=True),
        embeddings=True,
        # Each of these is a 403.
        error_codes={"requires moderation": "content_filter", "key limit exceeded": "insufficient_quota"},
        prepare=_search_by_plugin,
    ),
    Preset(
        "together",
        "https://api.together.xyz/v1",
        title="Together",
        embeddings=True,
        error_codes={r"tokens \+ `?max_new_tokens|must be less than the context": "context_length_exceeded"},
        _quirks=Quirks(path="/v1"),
    ),
    Preset(
        "vllm",
        "http://localhost:8000/v1",
        title="vLLM",
        _quirks=Quirks(path="/v1", takes_one_system_message=True),
        needs_key=False,
        embeddings=True,
    ),
)
