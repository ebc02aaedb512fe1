"""The names and attributes of spans, in OpenTelemetry's GenAI conventions. None holds anyone's text."""

from __future__ import annotations

from typing import Any

from opentelemetry.trace import SpanKind

import agentcore
from agentcore import Invocation, Message, ModelRequest
from agentcore.chat_state import ChatState

Attributes = dict[str, Any]

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
"""The providers whose names the conventions spell in another way."""


def describe(invocation: Invocation) -> tuple[str, SpanKind, Attributes]:
    """Return a span's name, its kind, and the attributes known at its start, where a sampler sees them."""
    stage = invocation.stage
    name = invocation.name
    kind = SpanKind.INTERNAL
    operation = None
    if stage == "run" and _is_agent(invocation.subject):
        operation = "invoke_agent"
        details: Attributes = {"gen_ai.agent.name": name}
    elif stage == "run":
        operation = "invoke_workflow"
        details = {"gen_ai.workflow.name": name}
    elif stage == "tool":
        operation = "execute_tool"
        details = _tool(invocation)
    elif stage == "model":
        operation = "chat"
        provider = getattr(invocation.subject, "provider", "")
        if provider != "local":
            kind = SpanKind.CLIENT
        details = {
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider) or "unknown",
            "gen_ai.request.model": name,
            **(_request(invocation.input) if isinstance(invocation.input, ModelRequest) else {}),
        }
    else:
        details = {f"agentcore.{stage}.name": name}
    attributes = {
        "agentcore.stage": stage,
        "agentcore.invocation.id": invocation.id,
        "gen_ai.operation.name": operation,
        "gen_ai.conversation.id": invocation.thread,
        **details,
    }
    # An effect's key may be made of data, and a backend groups spans by name.
    title = stage if stage == "effect" and not name.isidentifier() else f"{operation or stage} {name}"
    return title, kind, _without_none(attributes)


def _is_agent(graph: object) -> bool:
    """Whether a graph is a ChatAgent's. That is an ordinary graph, so only its state tells."""
    return getattr(getattr(graph, "builder", None), "state_schema", None) is ChatState


def _tool(invocation: Invocation) -> Attributes:
    return {
        "gen_ai.tool.name": invocation.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": field_of(invocation.input, "id"),
        "gen_ai.tool.description": getattr(invocation.subject, "description", None) or None,
    }


def _request(request: ModelRequest) -> Attributes:
    return {
        "gen_ai.request.max_tokens": request.max_tokens,
        "gen_ai.request.temperature": None if request.temperature is None else float(request.temperature),
        "gen_ai.request.top_p": None if request.top_p is None else float(request.top_p),
        "gen_ai.request.seed": request.seed,
        "gen_ai.request.stop_sequences": tuple(request.stop) if request.stop else None,
        "gen_ai.output.type": None if request.output_schema is None else "json",
    }


def outcome_of(invocation: Invocation) -> Attributes:
    """Return the attributes known at a span's end: its status, and a model's finish reason and usage."""
    attributes: Attributes = {"agentcore.status": invocation.status}
    if reply := reply_of(invocation):
        attributes["gen_ai.response.finish_reasons"] = (finish_reason(invocation, reply),)
        if usage := reply.usage:
            attributes |= {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
            }
    return _without_none(attributes)


def reply_of(invocation: Invocation) -> Message | None:
    """Return a model's reply, or what had come of it when it failed: those tokens are paid for too."""
    reply = invocation.output or getattr(invocation.error, "partial", None)
    return reply if invocation.stage == "model" and isinstance(reply, Message) else None


def finish_reason(invocation: Invocation, reply: Message) -> str:
    if invocation.error is not None:
        return "content_filter" if isinstance(invocation.error, agentcore.RefusedError) else "error"
    if reply.status == "incomplete":
        return "length"
    return "tool_call" if reply.tool_calls else "stop"


def error_type(invocation: Invocation) -> str:
    """Name the class of the invocation's exception, as it is imported."""
    if invocation.error is None:
        return "tool_error" if invocation.stage == "tool" else "_OTHER"
    kind = type(invocation.error)
    module = "agentcore" if kind.__module__.startswith("agentcore._") else kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"


def field_of(call: object, name: str) -> Any:
    """Read a field of an object or a dict. A ToolNode's calls may be langchain-core's, which are dicts."""
    return call.get(name) if isinstance(call, dict) else getattr(call, name, None)


def _without_none(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}
