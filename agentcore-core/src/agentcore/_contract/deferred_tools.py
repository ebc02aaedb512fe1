"""Deferred tools, whose definitions a model is not sent. It calls them all through one tool.

Providers cache a request from its tools onwards, so a tool that joined them later would cost the whole cache.
Only the model sees `call_tool`: its caller gets, stores and runs each call under the tool's own name.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

from agentcore._contract.errors import SettingError, ToolArgumentsError
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.requests import ModelRequest
from agentcore._contract.tools import Tool


def _never_called(**arguments: object) -> NoReturn:
    raise ToolArgumentsError("call_tool only stands for other tools.")


CALL_TOOL = Tool(
    _never_called,
    name="call_tool",
    description="Call a tool that is not listed here, once you have been given its name and its parameters.",
    parameters={
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["name", "arguments"],
    },
)


def sent_tools(request: ModelRequest) -> Sequence[Tool]:
    """Return the tools whose definitions the model gets. It is `request.tools` itself if none is deferred."""
    listed = [tool for tool in request.tools if not tool.deferred or tool.name == request.tool_choice]
    if len(listed) == len(request.tools):
        return request.tools
    if any(tool.name == CALL_TOOL.name for tool in listed):
        raise SettingError(
            "Deferred tools need the name call_tool. Rename the tool that has it, or defer it."
        )
    return (*listed, CALL_TOOL)


def with_calls_wrapped(request: ModelRequest, sent: Sequence[Tool]) -> ModelRequest:
    """Return the request with the `sent` tools, and with earlier calls of others as the model made them."""
    listed = {tool.name for tool in sent}
    if any(tool.name == CALL_TOOL.name for tool in request.tools):
        listed.remove(CALL_TOOL.name)  # A deferred tool has this name too.
    return replace(request, tools=sent, messages=[_wrapped(message, listed) for message in request.messages])


def _wrapped(message: Message, listed: Collection[str]) -> Message:
    if message.role == "tool" and message.name and message.name not in listed:
        return replace(message, name=CALL_TOOL.name)
    if all(call.name in listed for call in message.tool_calls):
        return message
    calls = [call if call.name in listed else _wrapped_call(call) for call in message.tool_calls]
    return replace(message, tool_calls=calls)


def _wrapped_call(call: ToolCall) -> ToolCall:
    arguments = call.args if call.invalid_args is None else call.invalid_args
    return replace(
        call, name=CALL_TOOL.name, args={"name": call.name, "arguments": arguments}, invalid_args=None
    )


def unwrapped_call(call: ToolCall) -> ToolCall:
    """Return the call that a call of `call_tool` stands for. Any other is returned as it is."""
    name = call.args.get("name")
    if call.name != CALL_TOOL.name or not (name and isinstance(name, str)):
        return call
    # Small models put the arguments beside the name, or write them as text.
    beside = {key: value for key, value in call.args.items() if key not in ("name", "arguments")}
    arguments = call.args.get("arguments") or {}
    if not isinstance(arguments, Mapping):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        parsed = ToolCall.from_json(text, id=call.id, name=name)
        if parsed.invalid_args is not None:
            return replace(parsed, provider_data=call.provider_data)
        arguments = parsed.args
    return replace(call, name=name, args={**beside, **arguments})
