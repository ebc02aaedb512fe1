"""What a model is not shown of a conversation, because it was refused or did not fit.

A message keeps all its content. An entry in its `extra` names the model, and what is left out for it.
So later turns do not meet the refusal again, and another model still reads the whole.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, TypedDict

from agentcore._agent.conversation.extras import with_extra
from agentcore._contract.cleaning import text_part
from agentcore._contract.fallbacks import members_of
from agentcore._contract.frozen import EMPTY_DICT
from agentcore._contract.messages import Message, ToolCall
from agentcore._contract.models import Model

# Stored keys of a message's `extra`.
LEFT_OUT = "agentcore.left_out"
"""Holds an Omission for each model that has needed one."""
WITHDRAWN = "agentcore.withdrawn"
"""On a user's message that was refused, after which the user sent another. No model is shown it."""

_REFUSED = "[This is left out, because the model's provider refused it.]"
_ATTACHMENT_REFUSED = "[An attachment is left out, because the model's provider refused it.]"
_HAS_RUN = "[The call has run. Do not repeat it.]"
_LISTED_CALLS = 10
_LISTED_CHARACTERS = 100

_extra_of = attrgetter("extra")


class Omission(TypedDict, total=False):
    """What is left out of one message."""

    message: bool
    """All of it, with the results of its calls."""
    text: bool
    """Its text, and the arguments of its calls."""
    attachments: bool
    reasoning: bool
    """Its reasoning, and all else that its provider asked to get back, which may have expired."""
    characters: int
    """Its attachments, and whatever its text or an argument has beyond so many characters."""


class ModelView:
    """A conversation as one model is shown it."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def key(self) -> str:
        """The model's name in what is stored. It includes `max_tokens`, which takes room from the context."""
        names = []
        for member in members_of(self._model):
            max_tokens = member._request_defaults.get("max_tokens")
            name = f"{member.provider}:{member.name or type(member).__name__}"
            names.append(f"{name} max_tokens={max_tokens}" if max_tokens else name)
        return ", ".join(names)

    def omission(self, message: Message) -> Omission:
        """What is left out of the message for this model."""
        omission: Omission = message.extra.get(LEFT_OUT, EMPTY_DICT).get(self.key, {})
        return omission

    def leave_out(self, message: Message, omission: Omission) -> Message:
        """A copy of the message, from which this is left out as well."""
        by_model = {**message.extra.get(LEFT_OUT, {}), self.key: {**self.omission(message), **omission}}
        return with_extra(message, {LEFT_OUT: by_model})

    def messages(self, history: Sequence[Message]) -> Sequence[Message]:
        """The messages that the model is sent, with a note of all that is missing."""
        if not has_omissions(history):
            return history
        indexes = self.shown_indexes(history)
        shown = [self.abridged(history[index]) for index in indexes]
        missing = sorted(set(range(len(history))).difference(indexes))
        if hidden := [history[index] for index in missing if WITHDRAWN not in history[index].extra]:
            start = next((index for index, message in enumerate(shown) if message.role != "system"), 0)
            # A whole exchange, since some chat templates insist that the roles take turns.
            note = Message("user", self._gap_note(hidden))
            shown[start:start] = [note, Message("assistant", "Understood.")]
        return shown

    def shown_indexes(self, history: Sequence[Message]) -> list[int]:
        """The indexes of the messages that are not left out whole."""
        indexes = []
        is_hidden = False
        for index, message in enumerate(history):
            if message.role != "tool":  # A result goes with its call.
                is_hidden = WITHDRAWN in message.extra or "message" in self.omission(message)
            if not is_hidden:
                indexes.append(index)
        return indexes

    def abridged(self, message: Message) -> Message:
        """One message without the parts that are left out of it."""
        if WITHDRAWN in message.extra:
            return Message(message.role, id=message.id)
        omission = self.omission(message)
        if omission.get("reasoning") or omission.get("text"):
            message = _without_reasoning(message)
        if omission.get("text"):
            message = _without_text(message)
        if omission.get("attachments"):
            message = _without_attachments(message, _ATTACHMENT_REFUSED)
        if "characters" in omission:
            message = _shortened(message, omission["characters"])
        if message.role == "tool" and message.status == "success" and omission:
            message = _with_note(message, _HAS_RUN)
        return message

    def is_finished_unseen(self, history: Sequence[Message], call: ToolCall) -> bool:
        """Whether the same call has run since the model's last answer, and is not shown to it in full."""
        results: dict[str | None, Message] = {}
        for message in reversed(history):
            if message.role == "tool":
                results[message.tool_call_id] = message
            elif message.role == "assistant" and not message.tool_calls:
                break
            for earlier in message.tool_calls:
                result = results.get(earlier.id)
                is_same = (earlier.name, earlier.args) == (call.name, call.args)
                if is_same and result and result.status == "success":
                    return bool(self.omission(result) or self.omission(message))
        return False

    def _gap_note(self, hidden: Sequence[Message]) -> str:
        """The note for a gap. It lists the latest calls, so that the model does not make them again."""
        finished = []
        calls: dict[str | None, ToolCall] = {}
        for message in hidden:
            if message.tool_calls:
                calls = {call.id: call for call in self.abridged(message).tool_calls}
            elif message.status == "success" and (call := calls.get(message.tool_call_id)):
                finished.append(f"{call.name} {dict(call.args)}"[:_LISTED_CHARACTERS])
        note = "Some earlier messages are left out, because the model could not take them."
        if finished:
            note += " Their tool calls have run, and must not be repeated. The latest were: "
            note += "; ".join(finished[-_LISTED_CALLS:])
        return f"[{note}]"


def has_omissions(history: Sequence[Message]) -> bool:
    """Whether anything is left out of the conversation, for any model."""
    return any(LEFT_OUT in extra or WITHDRAWN in extra for extra in filter(None, map(_extra_of, history)))


def has_attachments(message: Message) -> bool:
    """Whether a message has any part that is not text."""
    return not isinstance(message.content, str) and not all(map(_is_text, message.content))


def has_reasoning(message: Message) -> bool:
    """Whether a message has data that its provider asked to get back, such as signed reasoning."""
    return bool(message.provider_data) or any(call.provider_data for call in message.tool_calls)


def _is_text(part: object) -> bool:
    return isinstance(part, str) or (isinstance(part, Mapping) and part.get("type") == "text")


def _with_note(message: Message, note: str) -> Message:
    if isinstance(message.content, str):
        return replace(message, content=f"{message.content}\n{note}" if message.content else note)
    return replace(message, content=[*message.content, text_part(f"\n{note}")])


def _without_reasoning(message: Message) -> Message:
    calls = [replace(call, provider_data=EMPTY_DICT) for call in message.tool_calls]
    return replace(message, reasoning="", provider_data=EMPTY_DICT, tool_calls=calls)


def _without_text(message: Message) -> Message:
    note = f"Error: {_REFUSED}" if message.status == "error" else _REFUSED
    attachments = [part for part in message.content if not _is_text(part)] if has_attachments(message) else []
    return replace(
        message,
        content=[text_part(note), *attachments] if attachments else note,
        tool_calls=[replace(call, args=EMPTY_DICT) for call in message.tool_calls],
    )


def _without_attachments(message: Message, note: str) -> Message:
    if not has_attachments(message):
        return message
    return _with_note(replace(message, content=message.text), note)


def _shortened(message: Message, characters: int) -> Message:
    shorter = replace(
        message,
        content=_cut(message.text, characters),
        tool_calls=[replace(call, args=_cut_arguments(call, characters)) for call in message.tool_calls],
    )
    if has_attachments(message):
        return _with_note(shorter, "[An attachment is left out, to fit the model's context.]")
    return shorter


def _cut_arguments(call: ToolCall, characters: int) -> dict[str, Any]:
    return {
        name: value if len(str(value)) <= characters else _cut(str(value), characters)
        for name, value in call.args.items()
    }


def _cut(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    left_out = len(text) - characters
    return f"{text[:characters]}\n[{left_out} more characters are left out, to fit the model's context.]"
