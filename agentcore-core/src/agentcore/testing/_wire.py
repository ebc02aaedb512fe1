"""A server's side of Chat Completions, as plain dicts: requests in, and errors out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pydantic

from agentcore import (
    AuthenticationError,
    ContextTooLongError,
    Message,
    ModelError,
    ModelRequest,
    QuotaError,
    RateLimitError,
    RefusedError,
    SettingError,
    Tool,
    UnavailableError,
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
    """Read a request's bytes as its body and as a ModelRequest, or raise SettingError."""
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
    """Translate a request's body into a ModelRequest."""
    choice = body.tool_choice
    format = body.response_format or {}
    schema = {"type": "object"} if format.get("type") == "json_object" else None
    if format.get("type") == "json_schema":
        schema = dict(format["json_schema"]["schema"])
    messages = [Message.from_dict(message) for message in body.messages]
    for message in messages:
        _ = message.text, message.parts  # A bad part is the client's mistake, so it must show here.
    return ModelRequest(
        messages,
        [_tool(tool["function"]) for tool in body.tools or ()],
        tool_choice=choice["function"]["name"] if isinstance(choice, dict) else choice,
        output_schema=schema,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=[body.stop] if isinstance(body.stop, str) else body.stop,
        search=None if body.web_search_options is None else True,
        options=body.model_extra or None,
        **body.model_dump(
            include={"parallel_tool_calls", "temperature", "top_p", "seed", "reasoning_effort"}
        ),
    )


def _tool(function: Mapping[str, Any]) -> Tool:
    """Make a tool of a client's description. The model can ask for it, but the server cannot run it."""
    description = function.get("description") or ""
    parameters = dict(function.get("parameters") or {})
    return Tool(_runs_elsewhere, name=function["name"], description=description, parameters=parameters)


def _runs_elsewhere(**arguments: object) -> None:
    raise NotImplementedError("Only the client can run this tool.")


def encode_error(error: Exception) -> tuple[int, dict[str, Any]]:
    """Return the HTTP status and the body with which a provider would report this error."""
    status, code = next(_FAILURES[kind] for kind in type(error).__mro__ if kind in _FAILURES)
    message = f"The mock model raised {error!r}" if status == 500 else str(error)
    return status, {"error": {"message": message, "type": code, "code": code}}
