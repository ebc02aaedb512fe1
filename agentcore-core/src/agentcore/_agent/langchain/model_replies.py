"""Reads a langchain-core chat model's reply as our chunks, and gives it the conversation back."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.messages.ai import add_ai_message_chunks
from pydantic_core import to_jsonable_python

from agentcore._agent.langchain.conversation import is_cut_off, translated
from agentcore._contract.attachments import Attachment, read_part
from agentcore._contract.chunks import AnsweredBy, Chunk, Incomplete, ProviderData, Reasoning
from agentcore._contract.errors import CutShortError, RefusedError
from agentcore._contract.frozen import thaw
from agentcore._contract.messages import Message, Source, ToolCall, usage_from_langchain
from agentcore._contract.models import Model

_KEPT = "langchain"
"""The key in a reply's `provider_data` of what the provider must get back, such as signed thinking."""
_TEXT_FIELDS = ("text", "annotations", "citations")
_CALL_BLOCKS = ("function_call", "tool_call", "tool_call_chunk", "tool_use")
_READ_KEYWORDS = ("function_call", "parsed", "refusal", "tool_calls")
"""Those `additional_kwargs` that only repeat the reply."""
_REFUSALS = ("content_filter", "refusal", "SAFETY")


class ReplyReader:
    """Reads one reply. A model that does not stream gives it as a single, whole message."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._pieces: list[Any] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._pieces)

    def read(self, piece: Any) -> Iterator[Chunk]:
        """The chunks that need not wait for the reply's end."""
        self._pieces.append(piece)
        if name := piece.response_metadata.get("model_name"):
            yield AnsweredBy(name)
        if piece.usage_metadata:
            yield usage_from_langchain(piece.usage_metadata)
        for block in piece.content_blocks:
            if block["type"] == "reasoning" and block.get("reasoning"):
                yield Reasoning(block["reasoning"])
            elif block["type"] == "text":
                yield str.__str__(block["text"])

    def finish(self) -> Iterator[Chunk]:
        """The other chunks. Raises ModelError for a reply that cannot be used."""
        name = self._model.name
        if not self._pieces:
            raise CutShortError(f"{name} hung up before its reply. Try again.")
        first, *others = self._pieces
        reply = add_ai_message_chunks(first, *others) if others else first
        blocks: list[Any] = reply.content_blocks
        reasons = map(reply.response_metadata.get, ("finish_reason", "stop_reason"))
        has_refusal = reply.additional_kwargs.get("refusal") or any(b["type"] == "refusal" for b in blocks)
        if has_refusal or any(reason in _REFUSALS for reason in reasons):
            raise RefusedError(f"{name} refused the request.")
        calls = _calls_of(reply)
        if calls and is_cut_off(reply):
            raise CutShortError(f"{name} met its token limit while calling a tool. Raise max_tokens.")
        for block in blocks:
            if isinstance(part := read_part(block), Attachment):
                yield part
            for note in block.get("annotations") or ():
                if note.get("url"):
                    yield Source(note["url"], note.get("title") or "")
        yield from calls
        if kept := _to_keep(reply):
            yield ProviderData({_KEPT: {"provider": self._model.provider, **kept}})
        if is_cut_off(reply):
            yield Incomplete()


def _calls_of(reply: Any) -> list[ToolCall]:
    """A reply's calls, from the text that the model wrote: langchain-core would complete JSON that is cut."""
    if isinstance(reply, AIMessageChunk) and reply.tool_call_chunks:
        given: Sequence[Any] = reply.tool_call_chunks
    else:
        given = [*reply.tool_calls, *reply.invalid_tool_calls]
    return [
        ToolCall.from_dict({**call, "id": call["id"] or f"call_{os.urandom(12).hex()}"}) for call in given
    ]


def _to_keep(reply: Any) -> dict[str, Any]:
    """What a reply has besides its text and its calls. The text is left out, since middleware may mask it."""
    blocks = [block for block in reply.content if isinstance(block, dict)]
    blocks = [
        {key: value for key, value in block.items() if key not in _TEXT_FIELDS} if _is_text(block) else block
        for block in blocks
    ]
    keywords = {key: value for key, value in reply.additional_kwargs.items() if key not in _READ_KEYWORDS}
    is_plain = all(block.keys() <= {"type", "index"} or block["type"] == "tool_use" for block in blocks)
    if is_plain and not keywords:
        return {}
    metadata = {key: reply.response_metadata.get(key) for key in ("id", "model_provider", "output_version")}
    kept = {"blocks": blocks, "keywords": keywords, "metadata": {k: v for k, v in metadata.items() if v}}
    plain: dict[str, Any] = to_jsonable_python(kept, bytes_mode="base64", fallback=lambda value: None)
    return plain


def _is_text(block: Mapping[str, Any]) -> bool:
    return block.get("type") == "text"


def as_prompt(conversation: Sequence[Message], provider: str) -> list[Any]:
    """The conversation as langchain-core's messages, for a model of that provider."""
    prompt: list[Any] = []
    shown: list[Any] = []
    for at, message in enumerate(conversation):
        if message.role == "assistant":
            prompt.append(_as_reply(message, provider))
            continue
        content = message.content if isinstance(message.content, str) else list(map(_block, message.parts))
        if message.role == "tool" and not isinstance(content, str):
            # Few providers take an image in a tool's result, and all take one from the user.
            shown += [block for block in content if not _is_text(block)]
            content = "\n".join(block["text"] for block in content if _is_text(block)) or "See below."
        name = message.name if message.role == "tool" else None
        prompt.append(translated(replace(message, content=content, name=name, extra={}), to_langchain=True))
        if shown and (at + 1 == len(conversation) or conversation[at + 1].role != "tool"):
            prompt.append(HumanMessage([_block("The tools' results came with these:"), *shown]))
            shown = []
    return prompt


def _block(part: str | Attachment | Mapping[str, Any]) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return part.to_dict() if isinstance(part, Attachment) else thaw(part)


def _as_reply(message: Message, provider: str) -> AIMessage:
    """An earlier reply, with what was kept of it if the same provider gave it."""
    # A call whose JSON was broken goes back without arguments, since its result must have a call.
    calls = [{"name": call.name, "args": thaw(call.args), "id": call.id} for call in message.tool_calls]
    kept = thaw(message.provider_data.get(_KEPT, {}))
    if kept.get("provider") != provider:
        return AIMessage(message.text, tool_calls=calls)
    ids = {call.id for call in message.tool_calls if call.invalid_args is None}
    content: list[Any] = []
    text = message.text
    for block in kept["blocks"]:
        if _is_text(block):
            content += [{**block, "text": text}] if text else []
            text = ""
        elif block.get("type") not in _CALL_BLOCKS or (block.get("call_id") or block.get("id")) in ids:
            content.append(block)
    return AIMessage(
        [*content, _block(text)] if content and text else content or text,
        tool_calls=calls,
        additional_kwargs=kept["keywords"],
        response_metadata=kept["metadata"],
    )
