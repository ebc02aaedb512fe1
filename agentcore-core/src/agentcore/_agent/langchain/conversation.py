"""Reads conversations of our messages and of langchain-core's, and translates between the two."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._agent.langchain.bases import HAS_LANGCHAIN
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import Message, ToolCall, as_message, attribute_reader

CallDict = dict[str, Any]
"""A tool call as LangGraph programs know it. One of type "invalid_tool_call" has an "error"."""

_OURS = "agentcore"
"""The key in `additional_kwargs` of what langchain-core's messages have no field for."""
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_LIMITS = ("length", "max_tokens", "context_window", "incomplete")


def read_field(holder: Any, key: str, default: Any = None) -> Any:
    """An item of a state or a message, whether that is a dict or an object."""
    if isinstance(holder, (dict, Message, Mapping)):
        return holder.get(key, default)
    return getattr(holder, key, default)


def messages_of(state: Any, key: str) -> Any:
    """A state's conversation. The state may be just that."""
    return state if isinstance(state, list) else read_field(state, key) or ()


def is_from_model(message: Any) -> bool:
    return (read_field(message, "type") or read_field(message, "role")) in (
        "ai",
        "AIMessageChunk",
        "assistant",
    )


def last_model_message(messages: Sequence[Any]) -> Any:
    """The model's last message, or None."""
    return next(filter(is_from_model, reversed(messages)), None)


def calls_of(message: Any) -> list[CallDict]:
    """All of a message's calls, with those that must not run marked as invalid."""
    if isinstance(message, Mapping) and is_from_model(message):
        message = as_message(message)
    if isinstance(message, Message):
        calls = [
            {"name": call.name, "args": thaw(call.args), "id": call.id, "type": "tool_call"}
            for call in message.tool_calls
            if call.invalid_args is None
        ]
        broken = [
            {"name": call.name, "args": call.invalid_args, "id": call.id}
            for call in message.tool_calls
            if call.invalid_args is not None
        ]
    else:
        calls = [{**call, "type": "tool_call"} for call in getattr(message, "tool_calls", ())]
        broken = getattr(message, "invalid_tool_calls", [])
    # Some providers list a call twice. Two equal calls without ids may be meant.
    calls = [call for index, call in enumerate(calls) if not (call["id"] and call in calls[:index])]
    if (calls or broken) and is_cut_off(message):
        # langchain-core completes cut JSON, so 1250 can arrive as a well-formed 12.
        problem = "Your reply met its token limit, so this call may be incomplete and did not run."
        return [_invalid(call, problem) for call in (*calls, *broken)]
    problem = "The arguments are not a JSON object, so it did not run."
    return calls + [_invalid(call, problem) for call in broken]


def unanswered_calls(messages: Sequence[Any]) -> list[Any]:
    """The ids of the calls, anywhere in a conversation, that no message answers."""
    answered = set()
    asked: list[Any] = []
    for message in messages:
        if type(message) is Message:
            answered.add(message.tool_call_id)
            asked += message.tool_calls
        else:
            get = message.get if isinstance(message, Mapping) else attribute_reader(message)
            answered.add(get("tool_call_id"))
            asked += get("tool_calls") or ()
    ids = (call.id if type(call) is ToolCall else call.get("id") for call in asked)
    return [id for id in ids if (id or "") not in answered]


def _invalid(call: Mapping[str, Any], problem: str) -> CallDict:
    return {**call, "type": "invalid_tool_call", "error": problem}


def is_cut_off(message: Any) -> bool:
    """Whether a model's message stopped at its token limit, in any provider's words."""
    details = read_field(message, "response_metadata") or {}
    reasons = [read_field(message, "status"), *map(details.get, _STOP_KEYS)]
    return any(limit in str(reason).lower() for reason in reasons if reason for limit in _LIMITS)


def needs_langchain_reply(message: Any) -> bool:
    """Whether a reply to this message should be langchain-core's. The message may be None."""
    return HAS_LANGCHAIN and not isinstance(message, Message)


def translated(message: Any, *, to_langchain: bool) -> Any:
    """A message as langchain-core's, or else as ours. A round trip keeps its provider's data."""
    if to_langchain:
        return _to_langchain(message) if isinstance(message, Message) else message
    ours = as_message(message)
    kept = ours.extra.get("additional_kwargs", {}).get(_OURS) if ours.extra else None
    if kept:
        calls = [replace(call, provider_data=kept["calls"].get(call.id, {})) for call in ours.tool_calls]
        return replace(ours, tool_calls=calls, provider_data=kept["message"], reasoning=kept["reasoning"])
    return ours


def _to_langchain(message: Message) -> Any:
    """One of our messages as langchain-core's."""
    from langchain_core import messages

    extra = thaw(message.extra)
    fields = {key: extra.get(key, {}) for key in ("additional_kwargs", "response_metadata")}
    fields |= {"content": thaw(message.content), "id": message.id, "name": message.name}
    if message.role == "tool":
        status = "error" if message.status == "error" else "success"
        call_id = message.tool_call_id or ""
        return messages.ToolMessage(
            **fields, tool_call_id=call_id, status=status, artifact=extra.get("artifact")
        )
    if message.role != "assistant":
        message_class = messages.SystemMessage if message.role == "system" else messages.HumanMessage
        return message_class(**fields)
    signed = {call.id: thaw(call.provider_data) for call in message.tool_calls if call.provider_data}
    if signed or message.provider_data or message.reasoning:
        kept = {"calls": signed, "message": thaw(message.provider_data), "reasoning": message.reasoning}
        fields["additional_kwargs"][_OURS] = kept
    if message.status == "incomplete":
        fields["response_metadata"]["finish_reason"] = "length"
    if usage := message.usage:
        fields["usage_metadata"] = usage.to_langchain()
    valid = []
    invalid = []
    for call in message.tool_calls:
        if call.invalid_args is None:
            valid.append({"name": call.name, "args": thaw(call.args), "id": call.id})
        else:
            invalid.append({"name": call.name, "args": call.invalid_args, "id": call.id, "error": None})
    return messages.AIMessage(**fields, tool_calls=valid, invalid_tool_calls=invalid)
