"""Writes a run as AG-UI's events."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from agentcore import Message, ToolCall, ToolProgress

from ..._failures import Failure
from ..._values import plain
from ..asks import Json, objects_in
from ..chats import Conversation
from ..encoder import Encoder, to_json
from ..starting import Plan
from ..transcript import Questions, Result, Turn
from .messages import arguments_of, interrupts_of, messages_of, metadata_of, reasoning_id
from .requests import last_tool_messages

_PROGRESS = "tool_progress"
_DROPS_PROGRESS = {"@ag-ui/client": {"authoritativeActivityTypes": [_PROGRESS]}}
"""Without this metadata, a client keeps its activities through a snapshot."""


class AgUiEncoder(Encoder):
    can_redraw = True

    def __init__(self, thread_id: str, run_id: str, history: Sequence[Json]) -> None:
        super().__init__()
        self._ids = {"threadId": thread_id, "runId": run_id}
        self._held = {str(message.get("id")) for message in history}
        """The ids of the messages that the client has."""
        self._calls = _call_ids(history)
        self._clients_results = last_tool_messages(history)
        """The stored result of each of these calls takes the place of the client's own."""
        self._open_texts: dict[str, str] = {}
        """By a message's id, the frame of a piece of its text, up to that piece."""
        self._open_reasonings: set[str] = set()
        self._state: Any = None

    def begin(self, plan: Plan) -> None:
        self._write("RUN_STARTED", **self._ids, protocolVersion="1.0")

    def catch_up(self, conversation: Conversation, turn: Turn | None) -> None:
        messages = messages_of(conversation)
        # A client puts what it lacks at the end. To fill a gap, it must first drop what comes after that.
        before_gap = list(takewhile(lambda message: message["id"] in self._held, messages))
        if any(message["id"] in self._held for message in messages[len(before_gap) :]):
            self._write("MESSAGES_SNAPSHOT", messages=before_gap)
        self._write("MESSAGES_SNAPSHOT", messages=messages, metadata=_DROPS_PROGRESS)
        self._held = {message["id"] for message in messages}
        self._calls = _call_ids(messages)
        self._clients_results = {}
        self.needs_redraw = False
        if conversation.state is not None:
            self.state(conversation.state)

    def reasoning(self, message_id: str, piece: str) -> None:
        id = reasoning_id(message_id)
        if message_id not in self._open_reasonings:
            self._open_reasonings.add(message_id)
            self._held.add(id)
            self._write("REASONING_START", messageId=id)
            self._write("REASONING_MESSAGE_START", messageId=id, role="reasoning")
        self._write("REASONING_MESSAGE_CONTENT", messageId=id, delta=piece)

    def text(self, message_id: str, piece: str) -> None:
        start = self._open_texts.get(message_id) or self._start_text(message_id)
        self._frames.append(f"{start}{to_json(piece)}}}\n\n")

    def complete(self, message_id: str, message: Message) -> None:
        metadata = metadata_of(message)
        if message_id not in self._open_texts and (metadata or not message.tool_calls):
            self._start_text(message_id)
        self._end(message_id, **({"metadata": metadata} if metadata else {}))
        for call in message.tool_calls:
            self.call(message_id, call)

    def retract(self, message_id: str) -> None:
        self._end(message_id)
        self.needs_redraw = True

    def call(self, message_id: str, call: ToolCall) -> None:
        if call.id in self._calls:  # Some models use an id again, and the client would change the old call.
            self.needs_redraw = True
            return
        self._calls.add(call.id)
        self._held.add(message_id)
        self._write("TOOL_CALL_START", toolCallId=call.id, toolCallName=call.name, parentMessageId=message_id)
        self._write("TOOL_CALL_ARGS", toolCallId=call.id, delta=arguments_of(call))
        self._write("TOOL_CALL_END", toolCallId=call.id)

    def progress(self, progress: ToolProgress) -> None:
        id = progress.call_id
        content = {"toolCallId": id, "message": progress.message, "fraction": plain(progress.fraction)}
        self._write("ACTIVITY_SNAPSHOT", messageId=f"{id}:progress", activityType=_PROGRESS, content=content)

    def result(self, result: Result) -> None:
        fields: Json = {"metadata": {"isError": True}} if result.is_error else {}
        id = str(self._clients_results.pop(result.call_id, {}).get("id", result.id))
        self._held.add(id)
        self._write(
            "TOOL_CALL_RESULT", messageId=id, toolCallId=result.call_id, content=result.text, **fields
        )

    def state(self, values: Any) -> None:
        if values != self._state:
            self._state = values
            self._write("STATE_SNAPSHOT", snapshot=values)

    def custom(self, data: Any) -> None:
        self._write("CUSTOM", name="custom", value=data)

    def finish(self, questions: Questions, *, is_stopped: bool) -> None:
        self._end_all()
        outcome: Json = {"type": "cancelled" if is_stopped else "success"}
        if interrupts := interrupts_of(questions):
            outcome = {"type": "interrupt", "interrupts": interrupts}
        elif questions.client_calls:
            outcome["pendingToolCallIds"] = [call.id for call in questions.client_calls.values()]
        self._write("RUN_FINISHED", **self._ids, outcome=outcome)

    def fail(self, failure: Failure) -> None:
        self._end_all()
        self._write("RUN_ERROR", message=failure.message, code=failure.code)

    def _start_text(self, message_id: str) -> str:
        self._end_reasoning(message_id)
        self._held.add(message_id)
        self._write("TEXT_MESSAGE_START", messageId=message_id, role="assistant")
        start = f'data: {{"type":"TEXT_MESSAGE_CONTENT","messageId":{to_json(message_id)},"delta":'
        self._open_texts[message_id] = start
        return start

    def _end_reasoning(self, message_id: str) -> None:
        if message_id in self._open_reasonings:
            self._open_reasonings.remove(message_id)
            self._write("REASONING_MESSAGE_END", messageId=reasoning_id(message_id))
            self._write("REASONING_END", messageId=reasoning_id(message_id))

    def _end(self, message_id: str, **fields: Any) -> None:
        self._end_reasoning(message_id)
        if self._open_texts.pop(message_id, None):
            self._write("TEXT_MESSAGE_END", messageId=message_id, **fields)

    def _end_all(self) -> None:
        for message_id in [*self._open_reasonings, *self._open_texts]:
            self._end(message_id)


def _call_ids(messages: Sequence[Json]) -> set[str]:
    return {str(call.get("id")) for message in messages for call in objects_in(message.get("toolCalls"))}
