"""A stored thread as `UIMessage`s. All of a turn's replies are one message, with a step for each."""

from __future__ import annotations

from agentcore import Approval, Attachment, Message, ToolCall
from agentcore.types import Interrupt

from ..._values import plain
from ..asks import Json
from ..chats import Conversation
from ..transcript import Questions, Result, Turn, files_of, sources_of

INCOMPLETE = {"incomplete": True}
"""The metadata of a reply that was stopped, or met its token limit."""


def show(conversation: Conversation, running: Turn | None) -> Json:
    """List a thread's messages. The running turn's reply is left to the stream, which tells it whole."""
    messages = []
    for turn in conversation.turns:
        if turn.question:
            messages.append({"id": turn.id, "role": "user", "parts": _user_parts(turn.question)})
        questions = conversation.questions if turn is conversation.turns[-1] else Questions()
        if turn is not running and (reply := _reply(turn, questions))["parts"]:
            messages.append(reply)
    return {"messages": messages}


def attachment_parts(message: Message) -> list[Json]:
    """A reply's files and sources, which have the same shape in a stream."""
    sources = (
        {"type": "source-url", "sourceId": source.url, "url": source.url, "title": source.title}
        for source in sources_of(message)
    )
    return [*map(_file_part, files_of(message)), *sources]


def interrupt_part(question: Interrupt, *, is_answered: bool = False) -> Json:
    data = {
        "value": plain(question.value),
        "responseSchema": question.response_schema,
        "answered": is_answered,
    }
    return {"type": "data-interrupt", "id": question.id, "data": data}


def approval_descriptor(approval: Approval) -> Json:
    preview = {"preview": approval.preview} if approval.preview else {}
    return {"note": approval.note, "expiresAt": approval.expires_at, **preview}


def _user_parts(message: Message) -> list[Json]:
    parts: list[Json] = []
    for part in message.parts:
        if isinstance(part, str):
            parts.append({"type": "text", "text": part})
        elif isinstance(part, Attachment):
            parts.append(_file_part(part) | ({"filename": part.name} if part.name else {}))
    return parts


def _file_part(file: Attachment) -> Json:
    return {"type": "file", "mediaType": file.media_type, "url": file.url}


def _reply(turn: Turn, questions: Questions) -> Json:
    parts: list[Json] = []
    reply: Json = {"id": turn.reply_id, "role": "assistant", "parts": parts}
    calls: dict[str, Json] = {}
    for each in turn.replies:
        if isinstance(each, Result):
            calls[each.call_id].update(_outcome(each))
            continue
        calls = {call.id: _call_part(call) for call in each.tool_calls}
        parts += [{"type": "step-start"}, *_written_parts(each), *attachment_parts(each), *calls.values()]
        if each.status == "incomplete":
            reply["metadata"] = INCOMPLETE
    if inner := {call.id: _call_part(call) for call in questions.calls if call.id not in calls}:
        calls |= inner
        parts += [{"type": "step-start"}, *inner.values()]
    for approval in questions.reviews:
        calls[approval.call.id].update(_outcome(Result.waiting(approval)))
    for approval in questions.approvals:
        asked = {"id": approval.id, "descriptor": approval_descriptor(approval)}
        calls[approval.call.id].update(state="approval-requested", approval=asked)
    for call in questions.client_calls.values():
        calls[call.id]["providerExecuted"] = False
    parts += map(interrupt_part, questions.others)
    return reply


def _written_parts(message: Message) -> list[Json]:
    texts = {"reasoning": message.reasoning, "text": message.text}
    return [{"type": kind, "text": text, "state": "done"} for kind, text in texts.items() if text]


def _call_part(call: ToolCall) -> Json:
    return {
        "type": f"tool-{call.name}",
        "toolCallId": call.id,
        "state": "input-available",
        "input": plain(call.args),
        "providerExecuted": True,
    }


def _outcome(result: Result) -> Json:
    if result.is_error:
        return {"state": "output-error", "errorText": result.text}
    return {"state": "output-available", "output": result.output}
