"""Turns a request into the arguments of generateContent, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentcore import ModelRequest, SettingError, UnsupportedError

from ._contents import Content, encode_conversation
from ._traits import Traits

_THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24576, "xhigh": 24576}
_THRESHOLDS = ("off", "block_none", "block_only_high", "block_medium_and_above", "block_low_and_above")


def encode_request(
    request: ModelRequest, traits: Traits, safety: list[dict[str, str]]
) -> tuple[list[Content], dict[str, Any]]:
    """The contents and the config, but for `extra_body`. The SDK leaves out what is None."""
    system, contents = encode_conversation(request.messages, traits)
    if request.search and traits.is_before_gemini_3 and (request.tools or request.output_schema is not None):
        raise UnsupportedError(
            f"{traits.model} cannot search in a request with tools or an output schema. "
            "Use Gemini 3 or later, or turn search off."
        )
    return contents, {
        "system_instruction": {"parts": system} if system else None,
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "stop_sequences": list(request.stop) if request.stop else None,
        "seed": request.seed,
        "thinking_config": _thinking_config(request.reasoning_effort, traits),
        "safety_settings": safety or None,
        "tools": _tools(request) or None,
        "tool_config": _tool_config(request, traits) or None,
        # Left to itself, the SDK sends further billed requests, and retries them.
        "automatic_function_calling": {"disable": True},
        "automatic_continuation": False,
    }


def extra_body(request: ModelRequest) -> dict[str, Any]:
    """The fields of the body that bypass the SDK's types: the caller's options, and the output schema.

    Told of a schema, the SDK would parse each piece of the text, and log a warning about a call.
    """
    body = dict(request.options or {})
    # A forced call leaves no text for the schema to shape.
    if request.output_schema is not None and request.tool_choice in (None, "auto", "none"):
        key = "generation_config" if "generation_config" in body else "generationConfig"
        if not isinstance(body.get(key, {}), Mapping):
            raise SettingError(f"In options, {key} must be a dict.")
        schema = _output_schema(request.output_schema)
        body[key] = {
            "responseMimeType": "application/json",
            "responseJsonSchema": schema,
            **body.get(key, {}),
        }
    return body


def encode_safety(thresholds: Mapping[str, str]) -> list[dict[str, str]]:
    """Read `{"harassment": "block_only_high"}`, or the same in Google's spelling."""
    from google.genai.types import HarmCategory

    categories = [each.value.removeprefix("HARM_CATEGORY_").lower() for each in HarmCategory]
    known = [name for name in categories if name != "unspecified"]
    if not isinstance(thresholds, Mapping):
        raise SettingError("safety_settings must be a dict, such as {'harassment': 'block_only_high'}.")
    settings = []
    for category, threshold in thresholds.items():
        name = category.lower().removeprefix("harm_category_")
        if name not in known:
            raise SettingError(f"safety_settings has no category {category!r}. Use {', '.join(known)}.")
        if not isinstance(threshold, str) or threshold.lower() not in _THRESHOLDS:
            raise SettingError(f"The threshold for {name} must be one of {', '.join(_THRESHOLDS)}.")
        settings.append({"category": f"HARM_CATEGORY_{name.upper()}", "threshold": threshold.upper()})
    return settings


def _thinking_config(effort: str | None, traits: Traits) -> dict[str, Any] | None:
    """Encode a reasoning effort as a budget of tokens or, from Gemini 3 on, as a level."""
    if effort is None:
        return None
    effort = effort.lower()
    if effort not in _THINKING_BUDGETS:
        raise UnsupportedError(
            f"Gemini has no reasoning_effort {effort!r}. Use one of {', '.join(_THINKING_BUDGETS)}."
        )
    if effort == "none" and not traits.can_think:
        return None
    if effort == "xhigh" and not traits.has_level_above_high:
        effort = "high"
    summaries = {} if effort == "none" else {"include_thoughts": True}
    if effort in ("none", "minimal") and not traits.can_skip_thinking:
        effort = "low"
    if traits.is_before_gemini_3:
        return {"thinking_budget": _THINKING_BUDGETS[effort], **summaries}
    return {"thinking_level": "MINIMAL" if effort == "none" else effort.upper(), **summaries}


def _tools(request: ModelRequest) -> list[dict[str, Any]]:
    functions = [
        {"name": tool.name, "description": tool.description, "parameters_json_schema": tool.parameters}
        for tool in request.tools
    ]
    tools: list[dict[str, Any]] = [{"function_declarations": functions}] if functions else []
    if request.search:
        tools.append({"google_search": {}})
    return tools


def _tool_config(request: ModelRequest, traits: Traits) -> dict[str, Any]:
    config: dict[str, Any] = {}
    if not request.tools:
        return config
    if request.search and not traits.is_vertex:  # The Gemini API demands it, and Vertex lacks it.
        config["include_server_side_tool_invocations"] = True
    # "auto" is left to the default, as the mode AUTO is refused beside a search.
    choice = request.tool_choice
    if choice not in (None, "auto"):
        config["function_calling_config"] = {
            "mode": "NONE" if choice == "none" else "ANY",
            "allowed_function_names": None if choice in ("none", "required") else [choice],
        }
    return config


def _output_schema(schema: Any) -> Any:
    """The same schema in the keywords that Gemini heeds: it ignores `const`, and wants a `$ref` alone."""
    if isinstance(schema, list):
        return [_output_schema(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    result = dict(schema)
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs", "definitions"):
            result[keyword] = {name: _output_schema(each) for name, each in value.items()}
        elif keyword in ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties"):
            result[keyword] = _output_schema(value)
    if type(result.get("const")) in (str, int, float):
        result["enum"] = [result.pop("const")]
    if "$ref" in result and "anyOf" not in result and not all(key.startswith("$") for key in result):
        result["anyOf"] = [{"$ref": result.pop("$ref")}]
    return result
