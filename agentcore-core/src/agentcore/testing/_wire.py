"""A server's side of Chat Completions, as plain dicts: requests in, replies and errors out."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from typing import Any

import pydantic

from agentcore import (
    AuthenticationError,
    Chunk,
    ContextTooLongError,
    Message,
    ModelError,
    ModelRequest,
    QuotaError,
    RateLimitError,
    Reasoning,
    RefusedError,
    SettingError,
    Source,
    Tool,
    ToolCall,
    UnavailableError,
    Usage,
)

_FAILURES: dict[type[Exception], tuple[int, str]] = {
    AuthenticationError: (401, "invalid_api_key"),
    RateLimitError: (429, "rate_limit_exceeded"),
    QuotaError: (429, "insufficient_quota"),
    ContextTooLongError: (400, "context_length_exceeded"),
    RefusedError: (400, "content_filter"),
    UnavailableError: (503, "server_error"),
    ModelError: (400, "invalid_request_error"),
    SettingError: (400, "invalid_request_error"),
    Exception: (500, "server_error"),
}


class Body(pydantic.BaseModel, extra="allow"):
    """A request as it is sent. What has no field here becomes the ModelRequest's `options`."""

    messages: list[dict[str, Any]] = pydantic.Field(min_length=1)
    model: str = "mock"
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    response_format: dict[str, Any] | None = None
    max_tokens: pydantic.PositiveInt | None = None
    max_completion_tokens: pydantic.PositiveInt | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop: str | list[str] | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    web_search_options: dict[str, Any] | None = None
    n: int | None = pydantic.Field(None, ge=1, le=1)


def decode_request(data: bytes) -> tuple[Body, ModelRequest]:
    """Raises SettingError for what is not a request."""
    try:
        body = Body.model_validate_json(data)
        return body, _request(body)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        cause = f"{problem['loc'][0]}: {problem['msg']}" if problem["loc"] else problem["msg"]
    except KeyError as error:
        cause = f"the key {error} is missing"
    except (AttributeError, TypeError, ValueError) as error:
        cause = str(error)
    raise SettingError(f"This is not a Chat Completions request: {cause}")


def _request(body: Body) -> ModelRequest:
    choice, format = body.tool_choice, body.response_format or {}
    schema = {"type": "object"} if format.get("type") == "json_object" else None
    if format.get("type") == "json_schema":
        schema = dict(format["json_schema"]["schema"])
    messages = [*map(Message.from_dict, body.messages)]
    for message in messages:
        _ = message.text, message.parts  # A bad part is the client's mistake, so it must show here.
    return ModelRequest(
        messages,
        [_tool(tool["function"]) for tool in body.tools or ()],
        tool_choice=choice["function"]["name"] if isinstance(choice, dict) else choice,
        output_schema=schema,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=[body.stop] if isinstance(body.stop, str) else body.stop,
        search=body.web_search_options is not None or None,
        options=body.model_extra or None,
        **body.model_dump(
            include={"parallel_tool_calls", "temperature", "top_p", "seed", "reasoning_effort"}
        ),
    )


def _tool(function: Mapping[str, Any]) -> Tool:
    description, parameters = function.get("description") or "", dict(function.get("parameters") or {})
    return Tool(_runs_elsewhere, name=function["name"], description=description, parameters=parameters)


def _runs_elsewhere(**arguments: object) -> None:
    raise NotImplementedError("Only the client can run this tool.")


class ReplyEncoder:
    """Encodes one reply, as events or whole."""

    def __init__(self, model: str) -> None:
        self._head = {"id": f"chatcmpl-{os.urandom(12).hex()}", "created": int(time.time()), "model": model}
        self._role = {"role": "assistant"}
        self._call_count = 0

    def event(self, chunk: Chunk) -> dict[str, Any] | None:
        """None for a chunk that shows only at the end, or for which the format has no place."""
        match chunk:
            case str() if chunk:
                return self._delta({"content": chunk})
            case Reasoning():
                return self._delta({"reasoning_content": chunk.text})
            case Source():
                return self._delta({"annotations": [_annotation(chunk)]})
            case ToolCall():
                self._call_count += 1
                return self._delta({"tool_calls": [{"index": self._call_count - 1, **_call(chunk)}]})
        return None

    def last_events(self, reply: Message, *, with_usage: bool) -> list[dict[str, Any]]:
        finish = self._delta({}, _finish_reason(reply))
        return [finish, {**finish, "choices": [], "usage": _usage(reply)}] if with_usage else [finish]

    def whole(self, reply: Message) -> dict[str, Any]:
        extras = {
            "reasoning_content": reply.reasoning,
            "tool_calls": [*map(_call, reply.tool_calls)],
            "annotations": [*map(_annotation, reply.sources)],
        }
        content = reply.text or (None if reply.tool_calls else "")
        message = {"role": "assistant", "content": content, **{k: v for k, v in extras.items() if v}}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(reply)}

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": {**self._role, **delta}, "finish_reason": finish_reason}
        self._role = {}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}


def encode_error(error: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the body."""
    status, code = next(_FAILURES[kind] for kind in type(error).__mro__ if kind in _FAILURES)
    message = f"The mock model raised {error!r}" if status == 500 else str(error)
    return status, {"error": {"message": message, "type": code, "code": code}}


def _finish_reason(reply: Message) -> str:
    return "length" if reply.status == "incomplete" else "tool_calls" if reply.tool_calls else "stop"


def _call(call: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(call.args) if call.invalid_args is None else call.invalid_args
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _annotation(source: Source) -> dict[str, Any]:
    return {"type": "url_citation", "url_citation": {**source.to_dict(), "start_index": 0, "end_index": 0}}


def _usage(reply: Message) -> dict[str, Any]:
    usage = reply.usage or Usage()
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
