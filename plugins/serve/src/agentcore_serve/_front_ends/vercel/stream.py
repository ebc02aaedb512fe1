"""Writes a turn as `UIMessageChunk`s."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from agentcore import Message, ToolCall, ToolProgress

from ..._failures import Failure
from ..._values import plain
from ..chats import Conversation
from ..encoder import Encoder, to_json
from ..starting import Plan
from ..transcript import Questions, Result, Turn, reply_id
from .messages import INCOMPLETE, approval_descriptor, attachment_parts, interrupt_part

_RETRACTED = {"agentcore": {"retracted": True}}
"""The protocol cannot take a part back, so this marks it."""


class VercelEncoder(Encoder):
    can_redraw = False

    def __init__(self) -> None:
        super().__init__()
        self._turn_id: str | None = None
        self._parts: dict[tuple[str, str], str] = {}
        """The ids of the open parts, by their kind and their message."""
        self._part_count = 0
        self._is_in_step = False
        self._calls: set[str] = set()
        """The ids of the calls in the client's message. It fails on a result for any other."""
        self._rejected_calls: Collection[str] = ()
        self._handed_over: Collection[str] = ()
        """The ids of the interrupts whose calls the client is running already."""
        self._is_incomplete = False

    def begin(self, plan: Plan) -> None:
        if plan.turn_id:
            self._start(plan.turn_id)
        if paused := plan.continues:
            self._calls = {call.id for call in (*paused.turn.calls, *paused.asked.calls)}
            self._rejected_calls = paused.rejected_calls
            self._handed_over = paused.asked.client_calls.keys()
            for question in paused.answered:
                self._write(**interrupt_part(question, is_answered=True))

    def catch_up(self, conversation: Conversation, turn: Turn | None) -> None:
        if turn is None:
            return
        self._start(turn.id)
        for reply in turn.replies:
            if isinstance(reply, Result):
                self.result(reply)
                continue
            id = str(reply.id)
            if reply.reasoning:
                self.reasoning(id, reply.reasoning)
            if reply.text:
                self.text(id, reply.text)
            self.complete(id, reply)

    def reasoning(self, message_id: str, piece: str) -> None:
        self._write("reasoning-delta", id=self._part("reasoning", message_id), delta=piece)

    def text(self, message_id: str, piece: str) -> None:
        id = self._parts.get(("text", message_id)) or self._part("text", message_id)
        self._frames.append(f'data: {{"type":"text-delta","id":"{id}","delta":{to_json(piece)}}}\n\n')

    def complete(self, message_id: str, message: Message) -> None:
        self._start_step()
        self._end_parts(message_id)
        for part in attachment_parts(message):
            self._write(**part)
        for call in message.tool_calls:
            self.call(message_id, call)
        self._is_incomplete |= message.status == "incomplete"
        self._rejected_calls = ()  # A later call may have the same id.
        if not self._parts:  # Or a graph's other node is still writing.
            self._finish_step()

    def retract(self, message_id: str) -> None:
        self._end_parts(message_id, providerMetadata=_RETRACTED)

    def call(self, message_id: str, call: ToolCall) -> None:
        self._start_step()  # An inner call gets its own, since a client answers only once a step is complete.
        self._write_call(call, is_the_servers=True)

    def progress(self, progress: ToolProgress) -> None:
        if progress.call_id in self._calls:
            output = {"status": "running", "message": progress.message, "fraction": plain(progress.fraction)}
            self._write("tool-output-available", toolCallId=progress.call_id, output=output, preliminary=True)

    def result(self, result: Result) -> None:
        id = result.call_id
        if id not in self._calls:
            return
        if id in self._rejected_calls and result.is_error:
            self._write("tool-output-denied", toolCallId=id)
        elif result.is_error:
            self._write("tool-output-error", toolCallId=id, errorText=result.text, providerExecuted=True)
        else:  # Without `providerExecuted`, a page would send a client tool's result once more.
            self._write("tool-output-available", toolCallId=id, output=result.output, providerExecuted=True)

    def state(self, values: Any) -> None:
        pass

    def custom(self, data: Any) -> None:
        self._write("data-custom", data=data, transient=True)

    def finish(self, questions: Questions, *, is_stopped: bool) -> None:
        self._finish_step()
        for approval in questions.approvals:
            self._write(
                "tool-approval-request",
                approvalId=approval.id,
                toolCallId=approval.call.id,
                approvalDescriptor=approval_descriptor(approval),
            )
        for question in questions.others:
            self._write(**interrupt_part(question))
        for id, call in questions.client_calls.items():
            if id not in self._handed_over:
                self._write_call(call, is_the_servers=False)
        if self._is_incomplete:
            self._write("message-metadata", messageMetadata=INCOMPLETE)
        if is_stopped:
            self._write("abort")
        elif questions.calls:
            self._write("finish", finishReason="tool-calls")
        else:
            self._write("finish", finishReason="length" if self._is_incomplete else "stop")
        self._frames.append("data: [DONE]\n\n")

    def fail(self, failure: Failure) -> None:
        self._finish_step()
        self._write("error", errorText=failure.message)
        self._frames.append("data: [DONE]\n\n")

    def _start(self, turn_id: str) -> None:
        if turn_id != self._turn_id:
            self._finish_step()
            self._turn_id = turn_id
            self._calls = set()
            self._write("start", messageId=reply_id(turn_id))

    def _write_call(self, call: ToolCall, *, is_the_servers: bool) -> None:
        """Show a call. A client runs any that is not the server's, so only a pause hands one over."""
        self._calls.add(call.id)
        self._write(
            "tool-input-available",
            toolCallId=call.id,
            toolName=call.name,
            input=plain(call.args),
            providerExecuted=is_the_servers,
        )

    def _part(self, kind: str, message_id: str) -> str:
        """The id of a message's text or reasoning, which is opened if need be."""
        if (kind, message_id) not in self._parts:
            self._start_step()
            self._part_count += 1
            self._parts[kind, message_id] = str(self._part_count)
            self._write(f"{kind}-start", id=str(self._part_count))
        return self._parts[kind, message_id]

    def _end_parts(self, message_id: str, **fields: Any) -> None:
        for kind in ("reasoning", "text"):
            if id := self._parts.pop((kind, message_id), None):
                self._write(f"{kind}-end", id=id, **fields)

    def _start_step(self) -> None:
        if not self._is_in_step:
            self._is_in_step = True
            self._write("start-step")

    def _finish_step(self) -> None:
        for _, message_id in list(self._parts):
            self._end_parts(message_id)
        if self._is_in_step:
            self._is_in_step = False
            self._write("finish-step")
