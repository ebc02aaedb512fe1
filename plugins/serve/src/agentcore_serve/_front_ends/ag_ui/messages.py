"""A stored thread as AG-UI's messages and interrupts."""

from __future__ import annotations

from datetime import datetime, timezone

from agentcore import Approval, Attachment, Message, ToolCall
from agentcore.types import Interrupt

from ..._values import plain
from ..asks import Json
from ..chats import Conversation
from ..encoder import to_json
from ..transcript import Questions, Result, Turn, files_of, sources_of

_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
    "additionalProperties": False,
}


def show(conversation: Conversation, running: Turn | None) -> Json:
    """List a thread's messages. Those of a running turn stay, since rejoining replaces them all."""
    return {
        "messages": messages_of(conversation),
        "state": conversation.state or {},
        "interrupts": interrupts_of(conversation.questions),
    }


def messages_of(conversation: Conversation) -> list[Json]:
    messages: list[Json] = []
    for turn in conversation.turns:
        if turn.question:
            messages.append({"id": turn.id, "role": "user", "content": _user_content(turn.question)})
        for reply in turn.replies:
            messages += [_tool_message(reply)] if isinstance(reply, Result) else _reply_messages(reply)
    return messages


def interrupts_of(questions: Questions) -> list[Json]:
    """What the client must answer before it sends anything else. So a reviewer's approvals are left out."""
    return [*map(_approval_interrupt, questions.approvals), *map(_other_interrupt, questions.others)]


def reasoning_id(message_id: str) -> str:
    return f"{message_id}:reasoning"


def arguments_of(call: ToolCall) -> str:
    return to_json(plain(call.args))


def metadata_of(reply: Message) -> Json:
    """What a reply has that AG-UI's message has no field for."""
    entries = {
        "files": [_file_part(file) for file in files_of(reply)],
        "sources": [source.to_dict() for source in sources_of(reply)],
        "incomplete": reply.status == "incomplete",
    }
    return {name: value for name, value in entries.items() if value}


def _user_content(message: Message) -> str | list[Json]:
    if isinstance(message.content, str):
        return message.content
    parts = (part for part in message.parts if isinstance(part, (str, Attachment)))
    return [{"type": "text", "text": part} if isinstance(part, str) else _file_part(part) for part in parts]


def _file_part(file: Attachment) -> Json:
    kind = file.media_type.partition("/")[0]
    head, _, data = file.url.partition(",")
    is_inline = head.startswith("data:") and head.endswith(";base64")
    source = {"type": "data", "value": data} if is_inline else {"type": "url", "value": file.url}
    part: Json = {
        "type": kind if kind in ("image", "audio", "video") else "document",
        "source": {**source, "mimeType": file.media_type},
    }
    if file.name:
        part["metadata"] = {"filename": file.name}
    return part


def _reply_messages(reply: Message) -> list[Json]:
    shown: Json = {"id": reply.id, "role": "assistant"}
    metadata = metadata_of(reply)
    if reply.text or metadata:
        shown["content"] = reply.text
    if metadata:
        shown["metadata"] = metadata
    if reply.tool_calls:
        shown["toolCalls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": arguments_of(call)},
            }
            for call in reply.tool_calls
        ]
    if not reply.reasoning:
        return [shown]
    return [{"id": reasoning_id(str(reply.id)), "role": "reasoning", "content": reply.reasoning}, shown]


def _tool_message(result: Result) -> Json:
    shown = {"id": result.id, "role": "tool", "toolCallId": result.call_id, "content": result.text}
    return {**shown, "error": result.text, "metadata": {"isError": True}} if result.is_error else shown


def _approval_interrupt(approval: Approval) -> Json:
    interrupt = {
        "id": approval.id,
        "reason": "tool_call",
        "message": approval.note or f"Approve the call to {approval.name}?",
        "toolCallId": approval.call.id,
        "responseSchema": _VERDICT_SCHEMA,
    }
    if approval.preview:
        interrupt["metadata"] = {"preview": approval.preview}
    if approval.expires_at is not None:
        interrupt["expiresAt"] = datetime.fromtimestamp(approval.expires_at, timezone.utc).isoformat()
    return interrupt


def _other_interrupt(question: Interrupt) -> Json:
    value = plain(question.value)
    interrupt = {"id": question.id, "reason": "input_required", "metadata": {"value": value}}
    if isinstance(value, str):
        interrupt["message"] = value
    if question.response_schema:
        interrupt["responseSchema"] = question.response_schema
    return interrupt
