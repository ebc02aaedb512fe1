"""Turns what tools return into a node's result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agentcore._agent.conversation.tool_messages import after_edit_note, capped_text, result_message
from agentcore._agent.langchain.conversation import read_field, translated
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._types.controls import Command, Send
from agentcore.graph.message import REMOVE_ALL_MESSAGES


@dataclass(frozen=True, slots=True)
class ReplyFormat:
    """Makes replies in the form that a node's state takes."""

    messages_key: str
    is_list: bool
    """Whether the state is just the list of messages."""
    is_langchain: bool

    def storable(self, call: ToolCall, result: Any) -> Any:
        """A tool's result as a tool message, a Command, or a list of those."""
        if isinstance(result, list) and is_reply(result):
            return [self.storable(call, item) for item in result]
        if isinstance(result, Command):
            return result
        is_agents_answer = type(result) is Message and not result.tool_call_id  # It names no call yet.
        message = result if is_reply(result) and not is_agents_answer else result_message(call, result)
        return translated(message, to_langchain=self.is_langchain)

    def checked(self, call: ToolCall, result: Any) -> Any:
        """The result as a reply. Raises if it leaves the call unanswered, which providers refuse."""
        result = self.storable(call, result)
        if not isinstance(result, (list, Command)):
            return result
        items = [self._named(call, item) for item in (result if isinstance(result, list) else [result])]
        written = [message for item in items for message in self.messages_in(item)]
        answers = sum(read_field(message, "tool_call_id") == call.id for message in written)
        if answers != 1 and not _is_exempt(result, written, answers):
            raise ValueError(
                f"The tool {call.name!r} returned {answers} tool messages for its call, and must return one. "
                f"Put one with tool_call_id={call.id!r} in the Command's update of {self.messages_key!r}."
            )
        return items if isinstance(result, list) else items[0]

    def capped(self, call: ToolCall, reply: Any, limit: int) -> Any:
        """The reply with at most `limit` characters of text in the call's tool message."""
        return self._change_tool_message(call, reply, partial(_capped, limit=limit))

    def with_edit_note(self, call: ToolCall, reply: Any, edit: Mapping[str, Any]) -> Any:
        """The reply with a note of a reviewer's arguments in the call's tool message."""

        def add_note(message: Any) -> Any:
            return _with_fields(message, content=after_edit_note(read_field(message, "content") or "", edit))

        return self._change_tool_message(call, reply, add_note)

    def combined(self, results: list[Any]) -> Any:
        """The node's result, from the replies to all its calls."""
        items = [item for each in results for item in (each if isinstance(each, (list, tuple)) else [each])]
        if not any(isinstance(item, Command) for item in items):
            return self._update(items)
        sends = [send for item in items if _only_sends_to_parent(item) for send in item.goto]
        rest = [
            item if isinstance(item, Command) else self._update([item])
            for item in items
            if not _only_sends_to_parent(item)
        ]
        return [*rest, Command(graph=Command.PARENT, goto=sends)] if sends else rest

    def _update(self, messages: list[Any]) -> Any:
        return messages if self.is_list else {self.messages_key: messages}

    def messages_in(self, item: Any) -> list[Any]:
        """The messages that one reply writes to the state."""
        if not isinstance(item, Command):
            return [item]
        written = item.update.get(self.messages_key) if isinstance(item.update, dict) else item.update
        if written is None:
            return []
        return written if isinstance(written, list) else [written]

    def _named(self, call: ToolCall, item: Any) -> Any:
        """The item, with the tool's name on the reply in its update if it is a Command."""
        if not isinstance(item, Command) or not isinstance(item.update, (dict, list)):
            return item
        if item.graph is None and isinstance(item.update, list) != self.is_list:
            wanted = "a list of messages" if self.is_list else "a dict"
            raise ValueError(f"The state is {wanted}, so the update of {call.name!r}'s Command must be too.")
        return self._change_in_command(call, item, partial(renamed, name=call.name))

    def _change_tool_message(self, call: ToolCall, reply: Any, change: Callable[[Any], Any]) -> Any:
        """A reply of any form, with `change` applied to its tool message."""
        if isinstance(reply, list):
            return [self._change_tool_message(call, item, change) for item in reply]
        if isinstance(reply, Command):
            return self._change_in_command(call, reply, change)
        return change(reply) if read_field(reply, "tool_call_id") is not None else reply

    def _change_in_command(self, call: ToolCall, command: Command[Any], change: Callable[[Any], Any]) -> Any:
        """The command, with `change` applied to the call's tool message in its update."""
        if not isinstance(command.update, (dict, list)):
            return command
        messages = self.messages_in(command)
        if not any(read_field(message, "tool_call_id") == call.id for message in messages):
            return command
        changed = [change(each) if read_field(each, "tool_call_id") == call.id else each for each in messages]
        if isinstance(command.update, list):
            return replace(command, update=changed)
        return replace(command, update={**command.update, self.messages_key: changed})


def _is_exempt(result: Any, written: list[Any], answers: int) -> bool:
    """Whether a result is a lone Command of a kind that need not hold exactly one reply, as in LangGraph."""
    if not isinstance(result, Command):
        return False
    if answers or result.graph is not None or not isinstance(result.update, (dict, list)):
        return True
    return any(read_field(message, "id") == REMOVE_ALL_MESSAGES for message in written)


def renamed(message: Any, name: str | None) -> Any:
    """A copy of a message of any kind, with this `name`."""
    return _with_fields(message, name=name)


def _capped(message: Any, limit: int) -> Any:
    """A message of any kind with its text cut to `limit`. Its other parts stay."""
    ours = as_message(message)
    if len(ours.text) <= limit:
        return message
    text = capped_text(ours.text, limit)
    parts = () if isinstance(ours.content, str) else read_field(message, "content")
    others = [part for part in parts if not isinstance(part, str) and read_field(part, "type") != "text"]
    return _with_fields(message, content=[{"type": "text", "text": text}, *others] if others else text)


def _with_fields(message: Any, **fields: Any) -> Any:
    if isinstance(message, dict):
        return {**message, **fields}
    if isinstance(message, Message):
        return replace(message, **fields)
    return message.model_copy(update=fields)


def is_reply(result: Any) -> bool:
    """Whether a result is already a reply: a tool message, a Command, or a list of those."""
    if isinstance(result, list):
        return bool(result) and all(map(_is_message_or_command, result))
    return _is_message_or_command(result)


def _is_message_or_command(value: Any) -> bool:
    return isinstance(value, Command) or (
        getattr(value, "type", None) == "tool" and hasattr(value, "tool_call_id")
    )


def _only_sends_to_parent(item: Any) -> bool:
    """Whether an item is a Command that does nothing but Send to the parent graph."""
    if not isinstance(item, Command) or item.graph != Command.PARENT or item.update is not None or item.wait:
        return False
    return isinstance(item.goto, list) and bool(item.goto) and all(isinstance(to, Send) for to in item.goto)
