"""A message from which a conversation is tried again: what came before it, and what came of it."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import Any

from agentcore import AgentCoreError, Message, Notice, ToolCall
from agentcore.chat_state import is_notice, read_notice
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore_console._chat.conversation import Conversation
from agentcore_console._chat.entries import Entry, MessagePlace
from agentcore_console._timeline.calls import CallReader
from agentcore_console._timeline.places import steps_at
from agentcore_console._web.values import conversation_in
from agentcore_console._web.views import Visit

_STEPS = 200
"""How many are read around the message, to find its turn."""
_KEPT_KEYS = ("variables", "agent_archive")
_INSTRUCTIONS = "agent_instructions"


class StartingPoint:
    """The message that an address names.

    A user's message is sent again, a tool's result is read again, and a model's reply is asked for again.
    """

    def __init__(self, saver: BaseCheckpointSaver, visit: Visit) -> None:
        self.thread = visit.query.get("id", "")
        cursor = visit.query.get("at", "")
        number = visit.number("message") or 0
        page = steps_at(saver, visit, _STEPS)
        steps = page.steps
        step = next((each for each in steps if each.cursor == cursor), None)
        if step is None or number >= len(step.messages):
            raise AgentCoreError("The thread has no such message. It may have been pruned.")
        self.place = MessagePlace(cursor, number)
        self.identity = (self.thread, self.place, step.ended)
        """The time tells it from the message that a deleted thread of the same name had there."""
        self.message = step.messages[number]
        values = step.read_values()
        self._state = {key: values[key] for key in _KEPT_KEYS if key in values}
        self._earlier = list(takewhile(lambda each: each.id != self.message.id, conversation_in(values)))

        # A result may be some steps after its call, so the steps before the message are read too.
        entries = Conversation.read(steps, CallReader(saver, self.thread, page.branch)).entries
        position = next(at for at, entry in enumerate(entries) if self._is_in(entry))
        self._entry = entries[position]
        following = takewhile(lambda entry: not entry.begins_turn, entries[position + 1 :])
        self.outcome = [self._entry, *following] if self.is_reply else list(following)
        """What the thread has of the turn from here on."""

        # What toolsets add to the prompt is stored with the turn's first reply.
        cursors = {entry.place.cursor for entry in self.outcome[:1] if entry.place}
        written = next((each for each in steps if each.cursor in cursors), step).read_values(_INSTRUCTIONS)
        self.state_for_instructions = {**self._state, **written, "messages": [*self._earlier, self.message]}

    @property
    def is_reply(self) -> bool:
        return self.message.role == "assistant"

    @property
    def text(self) -> str:
        """Its text, as a form sends that back."""
        text = read_notice(self.message).text if is_notice(self.message) else self.message.text
        return text.replace("\r\n", "\n")

    def opening_with(self, text: str) -> Message | Notice | None:
        """What begins the turn, if that is this message."""
        if self.message.role != "user":
            return None
        edited = self._edited(text)
        if not (text.strip() or any(not isinstance(part, str) for part in edited.parts)):
            raise AgentCoreError("The message is empty. Write one.")
        return Notice(text) if is_notice(self.message) else Message("user", edited.content, name=edited.name)

    def state_with(self, text: str) -> dict[str, Any]:
        """The state to go on from. After a tool's result, it has the other results of that reply too."""
        messages = list(self._earlier)
        if self.message.role == "tool":
            known = {message.id for message in messages} | {self.message.id}
            others = [call.result for call in self._entry.tool_calls if call.result]
            messages += [self._edited(text), *(each for each in others if each.id not in known)]
        return {**self._state, "messages": messages}

    def recorded_calls(self, text: str) -> list[tuple[ToolCall, Message]]:
        """The calls with results: those of the rest of the turn, and then earlier ones, the latest first."""
        before = Conversation()
        for message in self.state_with(text)["messages"]:
            before.add_message(message)
        later = [call for entry in self.outcome for call in entry.tool_calls]
        calls = (*later, *reversed(list(before.tool_calls)))
        return [(each.call, each.result) for each in calls if each.result]

    def _is_in(self, entry: Entry) -> bool:
        return entry.place == self.place or any(call.place == self.place for call in entry.tool_calls)

    def _edited(self, text: str) -> Message:
        """The message with another text, and the same attachments."""
        if text == self.text:
            return self.message
        attached = [part for part in self.message.parts if not isinstance(part, str)]
        return replace(self.message, content=[text, *attached] if attached else text)
