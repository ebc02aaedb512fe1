"""A state's values as JSON, with messages in LangChain's shape, and without what is not for clients."""

from __future__ import annotations

import dataclasses
import json
from collections import deque
from collections.abc import Mapping
from typing import Any

import pydantic
from pydantic_core import to_jsonable_python

from agentcore import Approval, ClientCall, Decision, Message, ToolCall, as_message
from agentcore.chat_state import ChatState, is_notice
from agentcore.graph.message import RemoveMessage
from agentcore.types import Interrupt, UnknownEffect

AGENT_KEYS = frozenset(key for key in ChatState.__annotations__ if key.startswith("agent_"))
"""What an agent keeps in the state for itself, also where it is a node of a graph."""
FAILED = "The node failed. The server's log has the cause."
"""Stands in for an exception's text, which may quote a path or a key."""


def plain(value: Any) -> Any:
    """The value as data for JSON."""
    if value is None or type(value) in (str, int, bool):
        return value
    if is_message(value):
        return message_json(value) if is_shown(value) else None
    if isinstance(value, Mapping):
        hidden = (*AGENT_KEYS, "variables") if "agent_spent" in value else AGENT_KEYS
        return {str(key): plain(item) for key, item in value.items() if key not in hidden}
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return [plain(item) for item in value if not is_message(item) or is_shown(item)]
    return _object_json(value)


def _object_json(value: Any) -> Any:
    match value:
        case Interrupt():
            schema = {} if value.response_schema is None else {"response_schema": value.response_schema}
            return {"id": value.id, "value": plain(value.value), **schema}
        case Approval():
            terms = {"note": value.note, "expires_at": value.expires_at, "is_set_aside": value.is_set_aside}
            preview = {"preview": value.preview} if value.preview else {}
            outer = {"outer_call": plain(value.outer_call)} if value.outer_call else {}
            return {"type": "approval", "tool_call": plain(value.call), **terms, **preview, **outer}
        case ClientCall():  # The shape that the JavaScript client's `tools` option answers.
            return {"type": "tool", "tool_call": plain(value.call)}
        case UnknownEffect():
            return {"type": "unknown_effect", **dataclasses.asdict(value)}
        case Decision():
            return {"approved": value.approved, "reason": value.reason}
        case ToolCall():
            return {"type": "tool_call", "id": value.id, "name": value.name, "args": plain(value.args)}
        case RemoveMessage():
            return {"type": "remove", "id": value.id, "content": ""}
        case BaseException():
            return FAILED
        case pydantic.BaseModel():
            fields = type(value).model_fields
            return plain(
                {name: item for name, item in value if not (name in fields and fields[name].exclude)}
            )
    if dataclasses.is_dataclass(value):
        return plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    return to_jsonable_python(
        value, bytes_mode="base64", inf_nan_mode="null", fallback=lambda unknown: type(unknown).__name__
    )


def is_message(value: object) -> bool:
    """Whether it is a message of ours or of langchain-core's."""
    kind = type(value)
    return kind is Message or (
        kind.__module__.startswith("langchain_core.messages.") and hasattr(value, "type")
    )


def is_shown(message: Any) -> bool:
    """Whether a client may see a message. Instructions and notices are the application's own."""
    return message.type != "system" and not (message.type == "human" and is_notice(message))


def message_json(given: Any) -> dict[str, Any]:
    if given.type == "remove":
        return {"type": "remove", "id": given.id, "content": ""}
    message = as_message(given)
    data = {
        "type": message.type,
        "id": message.id,
        "name": message.name,
        "content": plain(message.content),
        "additional_kwargs": {"reasoning_content": message.reasoning} if message.reasoning else {},
        "response_metadata": {},
    }
    if message.role == "tool":
        data |= {"tool_call_id": message.tool_call_id, "status": message.status}
    elif message.role == "assistant":
        calls = message.tool_calls
        data["tool_calls"] = [plain(call) for call in calls if call.invalid_args is None]
        data["invalid_tool_calls"] = [
            call_as_text(call, "invalid_tool_call") for call in calls if call.invalid_args is not None
        ]
        data["usage_metadata"] = message.usage and message.usage.to_langchain()
        if message.status == "incomplete":
            data["response_metadata"] = {"status": "incomplete"}
    return data


def call_as_text(call: ToolCall, kind: str) -> dict[str, Any]:
    args = (
        json.dumps(plain(call.args), separators=(",", ":"))
        if call.invalid_args is None
        else call.invalid_args
    )
    return {"type": kind, "id": call.id, "name": call.name, "args": args}
