"""Chat Completions: the core's translation, with what one provider needs back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from agentcore import Chunk, Message, ModelRequest, ProviderData, ToolCall
from agentcore.chat_completions import StreamDecoder, encode_request

from ._ownership import Owner
from ._preset import Preset
from ._strict import StrictSchema
from ._vendors import COMPATIBLE

_KEPT_FIELDS = frozenset({"reasoning", "reasoning_content", "reasoning_details", "extra_content"})


def encode_chat(
    request: ModelRequest, output: StrictSchema | None, preset: Preset, owner: Owner
) -> dict[str, Any]:
    """The body of a request, but for its model and options."""
    body = encode_request(replace(request, options=None))
    replies = (message for message in request.messages if message.role == "assistant")
    encoded_replies = (message for message in body["messages"] if message["role"] == "assistant")
    for reply, encoded in zip(replies, encoded_replies, strict=True):
        _restore_provider_data(reply, encoded, owner, may_be_gemini=preset is COMPATIBLE)
        if preset._quirks.needs_reasoning:
            encoded.setdefault("reasoning_content", "")
    if output:
        body["response_format"]["json_schema"].update(schema=output.schema, strict=output.is_strict)
    if "max_tokens" in body:
        body[preset._quirks.max_tokens_field] = body.pop("max_tokens")
    return preset._quirks.rewrite_chat(body) if preset._quirks.rewrite_chat else body


def _restore_provider_data(
    reply: Message, encoded: dict[str, Any], owner: Owner, *, may_be_gemini: bool
) -> None:
    """Add to an encoded reply the reasoning and the signatures that this provider sent with it."""
    own = owner.find(reply.provider_data)
    if own.get("wants_reasoning"):
        encoded["reasoning_content"] = reply.reasoning
    if own.get("wants_reasoning_with_calls") and reply.tool_calls:
        encoded["reasoning"] = reply.reasoning
    if "thinking" in own and reply.reasoning:
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reply.reasoning}]}
        said = [{"type": "text", "text": reply.text}] if reply.text else []
        encoded["content"] = [{**thinking, **own["thinking"]}, *said]
    encoded.update((key, own[key]) for key in ("reasoning_details", "extra_content") if key in own)
    for call, encoded_call in zip(reply.tool_calls, encoded.get("tool_calls", ()), strict=True):
        if not may_be_gemini:  # An imported conversation's signature does not say whose it is.
            encoded_call.pop("extra_content", None)
        if signature := owner.find(call.provider_data).get("extra_content"):
            encoded_call["extra_content"] = signature


class ChatDecoder:
    """Decodes one reply, and keeps what the provider must get back in later requests."""

    def __init__(self, source: str, owner: Owner) -> None:
        self._decoder = StreamDecoder(source)
        self._owner = owner
        self._kept: dict[str, Any] = {}
        self._has_plain_reasoning = False
        """Whether it has come as `reasoning`, which Ollama and vLLM expect back between calls."""

    def feed(self, event: Any) -> list[Chunk]:
        try:
            delta = event["choices"][0]["delta"]
            if not _KEPT_FIELDS.isdisjoint(delta) or type(delta.get("content")) is list:
                self._keep(delta)
        except (LookupError, TypeError, AttributeError):
            match event:
                case {"choices": [{"message": dict(message)} as choice, *_]}:  # Not streamed, so it is whole.
                    reason = choice.get("finish_reason") or "stop"
                    return self.feed({**event, "choices": [{"delta": message, "finish_reason": reason}]})
        return self._decoder.feed(event)

    def finish(self) -> Iterator[Chunk]:
        has_calls = False
        for chunk in self._decoder.finish():
            has_calls |= isinstance(chunk, ToolCall)
            if isinstance(chunk, ToolCall) and chunk.provider_data:
                chunk = replace(chunk, provider_data=self._owner.mark(chunk.provider_data))
            yield chunk
        if self._has_plain_reasoning and has_calls and "reasoning_details" not in self._kept:
            self._kept["wants_reasoning_with_calls"] = True
        if self._kept:
            yield ProviderData(self._owner.mark(self._kept))

    def _keep(self, delta: Mapping[str, Any]) -> None:
        if delta.get("reasoning_content"):
            self._kept["wants_reasoning"] = True  # The text itself is in the message.
        if delta.get("reasoning"):
            self._has_plain_reasoning = True
        if isinstance(delta.get("content"), list):
            self._keep_thinking(delta["content"])
        if delta.get("extra_content"):
            self._kept["extra_content"] = delta["extra_content"]
        for piece in delta.get("reasoning_details") or ():
            _add_detail(self._kept.setdefault("reasoning_details", []), piece)

    def _keep_thinking(self, parts: list[Any]) -> None:
        """Note that the reasoning has come as a part of the content, as Mistral's does, and its signature."""
        for part in parts:
            if isinstance(part, Mapping) and part.get("type") == "thinking":
                kept = self._kept.setdefault("thinking", {})
                if part.get("signature"):
                    kept["signature"] = part["signature"]


def _add_detail(details: list[dict[str, Any]], piece: Mapping[str, Any]) -> None:
    """Add a piece of reasoning to the block that it continues, or else as a new block.

    OpenRouter streams a block in pieces, and its signature holds only for the whole.
    """
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    is_same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not field or not is_same_block or last.get("signature"):
        details.append(dict(piece))
        return
    text = (last.get(field) or "") + (piece.get(field) or "")
    last.update({key: value for key, value in piece.items() if value}, **{field: text})
