"""Makes the tool messages that reply to a call."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcore._contract.attachments import Attachment
from agentcore._contract.deferred_tools import CALL_TOOL
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.suggestions import offer_tools
from agentcore._contract.text_files import with_files_as_text

_SHOWN_ARGUMENT = 200


def no_such_tool(call: ToolCall, offered: Iterable[str]) -> str:
    """The text which tells the model that its call names none of the offered tools."""
    if call.name == CALL_TOOL.name:  # With a name, it would have become a call of that tool.
        return 'There is no tool to call. Give one JSON object: {"name": "a_tool", "arguments": {...}}.'
    return f"There is no tool named {call.name!r}. {offer_tools(call.name, offered)}"


def as_reply(call: ToolCall, recorded: object, edit: Mapping[str, Any] | None = None) -> Message:
    """The tool message for an effect's result, which is one already unless a person has reconciled it."""
    if isinstance(recorded, Message):
        return recorded
    return with_edit_note(result_message(call, stated_result(recorded, done=True)), edit)


def stated_result(result: object, *, done: bool | None) -> object:
    """A person's result for a call that was cut off. If they gave none, the model reads their verdict."""
    is_blank = result is None or (isinstance(result, str) and not result.strip())
    if done is None or not is_blank:
        return result
    return "The call took effect. Its result is not known." if done else "The call did not take effect."


def with_edit_note(reply: Message, edit: Mapping[str, Any] | None) -> Message:
    """The reply with a note of a reviewer's arguments, since the conversation keeps the model's own call."""
    if edit is None:
        return reply
    return replace(reply, content=after_edit_note(reply.content, edit))


def after_edit_note(content: str | Sequence[Any], edit: Mapping[str, Any]) -> str | list[Any]:
    """A tool message's content, after a note that tells the model of a reviewer's arguments."""
    note = f"The reviewer changed the arguments to {_to_json(edit)}.\n"
    return note + content if isinstance(content, str) else [note, *content]


def with_text_after(reply: Message, text: str) -> Message:
    """The reply with some more lines at its end."""
    if isinstance(reply.content, str):
        return replace(reply, content=f"{reply.content}\n{text}")
    return replace(reply, content=[*reply.content, {"type": "text", "text": text}])


def describe_call(call: ToolCall) -> str:
    """A call on one line, as code would make it. Long arguments are cut."""
    texts = {name: _to_json(value) for name, value in call.args.items()}
    shown = (
        text if len(text) <= _SHOWN_ARGUMENT else f"{text[:_SHOWN_ARGUMENT]}…" for text in texts.values()
    )
    return f"{call.name}({', '.join(map('{}={}'.format, texts, shown))})"


def result_message(call: ToolCall, result: object) -> Message:
    """The tool message for a tool's result. Text and attachments stay, and the rest becomes JSON.

    The tool has run, so no value is refused.
    """
    if type(result) is Message:  # An agent's answer.
        reply = replace(result, role="tool", id=None, name=call.name, tool_call_id=call.id, tool_calls=())
        return with_files_as_text(reply)
    items = [result] if type(result) is Attachment else result
    if isinstance(items, (list, tuple)) and Attachment in map(type, items):
        parts = [_part(item) for item in items]
        return with_files_as_text(Message("tool", parts, name=call.name, tool_call_id=call.id))
    return Message("tool", _text(result), name=call.name, tool_call_id=call.id)


def capped_text(text: str, limit: int) -> str:
    """At most `limit` characters of a result, and a note of how many more there were."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[{len(text) - limit} more characters are left out.]"


def is_capped(text: str, limit: int) -> bool:
    """Whether `capped_text` has made the text for this limit, perhaps after a line of its own."""
    kept, _, note = text.rpartition("\n[")
    is_within = limit in (len(kept), len(kept.partition("\n")[2]))
    return is_within and note.endswith(" more characters are left out.]")


def error_message(call: ToolCall, error: object) -> Message:
    """The tool message which tells the model that a call failed, or did not run."""
    return Message("tool", f"Error: {error}", name=call.name, tool_call_id=call.id, status="error")


def _part(item: object) -> object:
    return item if type(item) is Attachment else {"type": "text", "text": _text(item)}


def _text(result: object) -> str:
    """A tool's result as text: JSON where possible, and otherwise its `str`."""
    if isinstance(result, str):
        return str.__str__(result)  # Of a subclass, such as an enum's member, the plain text.
    if type(result) is int:
        return str(result)
    try:
        return _to_json(result)
    except (TypeError, ValueError, RecursionError):  # Such as a tuple for a key, or a list inside itself.
        return _text(str(result))


def _as_plain_data(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str)


_to_json = json.JSONEncoder(ensure_ascii=False, default=_as_plain_data).encode
