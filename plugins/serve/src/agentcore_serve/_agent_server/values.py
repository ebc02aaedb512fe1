"""A state's values as JSON, with messages in LangChain's shape, and without what is not for clients."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic
from pydantic_core import to_jsonable_python

from agentcore import Approval, ClientCall, Decision, Message, ToolCall, Usage, as_message
from agentcore.chat_state import ChatState, is_notice
from agentcore.graph.message import RemoveMessage
from agentcore.types import Interrupt, UnknownEffect

from .._served import Served
from .responses import Json, to_json

AGENT_KEYS = frozenset(key for key in ChatState.__annotations__ if key.startswith("agent_"))
"""What an agent keeps in the state for itself, also where it is a node of a graph."""
FAILED = "The node failed. The server's log has the cause."
"""Stands in for an exception's text, which may quote a path or a key."""


def state_json(served: Served, values: Any) -> Any:
    """A state or an update of one. Of an agent's, a client sees only the conversation."""
    if served.agent and isinstance(values, Mapping):
        return {"messages": plain(values.get("messages", ()))}
    return plain(values)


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
            return {"type": "approval", "tool_call": plain(value.call), **terms}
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


def interrupts_json(interrupts: Sequence[Interrupt], approvals: Sequence[Approval] = ()) -> list[Json]:
    """All that a thread waits for. An approval that is set aside pauses nothing, but is listed here too."""
    questions = [*interrupts, *(Interrupt(approval, approval.id) for approval in approvals)]
    return list({question.id: plain(question) for question in questions}.values())


def is_message(value: object) -> bool:
    """Whether it is a message of ours or of langchain-core's."""
    kind = type(value)
    return kind is Message or (
        kind.__module__.startswith("langchain_core.messages.") and hasattr(value, "type")
    )


def is_shown(message: Any) -> bool:
    """Whether a client may see a message. Instructions and notices are the application's own."""
    return message.type != "system" and not (message.type == "human" and is_notice(message))


def message_json(given: Any) -> Json:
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
            _call_as_text(call, "invalid_tool_call") for call in calls if call.invalid_args is not None
        ]
        data["usage_metadata"] = message.usage and _usage_json(message.usage)
        if message.status == "incomplete":
            data["response_metadata"] = {"status": "incomplete"}
    return data


def chunk_json(given: Any) -> Json:
    """A message as the `messages` modes stream it. A client adds up the model's that have one id."""
    data = message_json(given)
    if data["type"] != "ai":
        return data
    if hasattr(given, "tool_call_chunks"):
        calls = plain(given.tool_call_chunks)
    else:
        calls = [_call_as_text(call, "tool_call_chunk") for call in as_message(given).tool_calls]
    return data | {"type": "AIMessageChunk", "tool_call_chunks": calls}


def _call_as_text(call: ToolCall, kind: str) -> Json:
    args = to_json(plain(call.args)) if call.invalid_args is None else call.invalid_args
    return {"type": kind, "id": call.id, "name": call.name, "args": args}


def _usage_json(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "input_token_details": {
            "cache_read": usage.cached_tokens,
            "cache_creation": usage.cache_write_tokens,
        },
        "output_token_details": {"reasoning": usage.reasoning_tokens},
    }
