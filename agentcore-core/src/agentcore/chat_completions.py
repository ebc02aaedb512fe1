"""The Chat Completions wire format, as plain dicts, for any adapter whose provider speaks it.

An adapter adds the transport: it sends `encode_request(request)`, and decodes the chunks that come back.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._contract import errors
from ._contract.chunks import Chunk, Incomplete, Reasoning
from ._contract.frozen import thaw
from ._contract.messages import Message, ToolCall, Usage, as_message
from ._contract.requests import ModelRequest
from ._contract.tools import Tool

__all__ = ["StreamDecoder", "decode_error", "decode_stream", "encode_request"]


def encode_request(request: ModelRequest) -> dict[str, Any]:
    """The body of a streamed request, but for its "model". Settings that are None are left out."""
    body: dict[str, Any] = {
        "messages": [_encode_message(as_message(message)) for message in request.messages],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        body["tools"] = [_encode_tool(tool) for tool in request.tools]
    if request.max_tokens is not None:
        body["max_tokens"] = request.max_tokens
    if request.temperature is not None:
        body["temperature"] = request.temperature
    return body


def _encode_message(message: Message) -> dict[str, Any]:
    encoded = {"role": message.role, "content": message.content}
    if not isinstance(message.content, str):
        parts = thaw(message.content)
        encoded["content"] = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
    if message.role == "tool":
        encoded["tool_call_id"] = message.tool_call_id
    elif message.name:
        encoded["name"] = re.sub(r"[^\w-]", "_", message.name)
    if message.tool_calls:
        encoded["tool_calls"] = [_encode_call(call) for call in message.tool_calls]
        encoded["content"] = encoded["content"] or None
    return encoded


def _encode_call(call: ToolCall) -> dict[str, Any]:
    # Broken arguments go back as "{}": a server that parses the history would refuse every later turn.
    function = {"name": call.name, "arguments": json.dumps(call.args, ensure_ascii=False)}
    encoded = {"id": call.id, "type": "function", "function": function}
    if "extra_content" in call.provider_data:  # Gemini's signature.
        encoded["extra_content"] = thaw(call.provider_data["extra_content"])
    return encoded


def _encode_tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": thaw(tool.parameters)}
    return {"type": "function", "function": {**function, "strict": False}}


def decode_stream(chunks: Iterable[Mapping[str, Any]], source: str = "The model") -> Iterator[Chunk]:
    """Turn a whole stream of Chat Completions chunks into ours. `source` is the subject of error messages."""
    decoder = StreamDecoder(source)
    for chunk in chunks:
        yield from decoder.feed(chunk)
    yield from decoder.finish()


@dataclass(slots=True)
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    provider_data: dict[str, Any] = field(default_factory=dict)

    def whole(self, id: str) -> ToolCall:
        text = "".join(self.arguments)
        return ToolCall.from_json(text, id=id, name=self.name, provider_data=self.provider_data)


class StreamDecoder:
    """Decodes one reply, and does no I/O: `feed` it each chunk, then call `finish`.

    Text comes out at once. Tool calls come out only from `finish`, when they are known to be whole.
    """

    def __init__(self, source: str = "The model") -> None:
        self._source = source
        self._calls: list[_PartialCall] = []
        self._by_id: dict[str, _PartialCall] = {}
        self._by_index: dict[int, _PartialCall] = {}
        self._refusal: list[str] = []
        self._usage: Mapping[str, Any] | None = None
        self._finish_reason: str | None = None

    def feed(self, chunk: Mapping[str, Any]) -> list[Chunk]:
        """Return what one chunk delivers, or raise the error that it carries."""
        try:
            if chunk.get("error"):
                raise decode_error(chunk, self._source)
            self._usage = chunk.get("usage") or self._usage  # Some servers send a running total.
            return self._read_choice(chunk["choices"][0]) if chunk.get("choices") else []
        except (AttributeError, KeyError, TypeError) as error:
            raise errors.ModelError(f"{self._source} sent something that is not Chat Completions.") from error

    def finish(self) -> Iterator[Chunk]:
        """Yield the usage and the tool calls, or raise if the reply did not end well."""
        source, reason = self._source, self._finish_reason
        if self._usage:
            yield _decode_usage(self._usage)
        if reason is None:
            raise errors.CutShortError(f"{source} stopped before the end of its reply. Try again.")
        if self._refusal or reason == "content_filter":
            why = _one_line("".join(self._refusal)) or "its content filter stopped the reply."
            raise errors.RefusedError(f"{source} refused: {why}")
        if reason in ("error", "abort", "insufficient_system_resource"):
            raise errors.UnavailableError(f"{source} broke off its reply ({reason}). Try again.")
        if reason in ("length", "model_length"):
            if self._calls:
                raise errors.CutShortError(
                    f"{source} met its token limit inside a tool call, which did not run. Raise max_tokens."
                )
            yield Incomplete()
        for call in self._calls:
            # A result finds its call by id, so each needs one of its own.
            yield call.whole(call.id if self._by_id.get(call.id) is call else f"call_{os.urandom(12).hex()}")

    def _read_choice(self, choice: Mapping[str, Any]) -> list[Chunk]:
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        chunks: list[Chunk] = []
        if (reasoning := delta.get("reasoning_content") or delta.get("reasoning")) and isinstance(
            reasoning, str
        ):
            chunks.append(Reasoning(reasoning))
        if content := delta.get("content"):
            chunks.append(content if isinstance(content, str) else Message("assistant", content).text)
        if refusal := delta.get("refusal"):
            self._refusal.append(str(refusal))
        for fragment in delta.get("tool_calls") or ():
            self._read_fragment(fragment)
        return chunks

    def _read_fragment(self, fragment: Mapping[str, Any]) -> None:
        id, index, function = fragment.get("id") or "", fragment.get("index"), fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._call_continued_by(id, index)
        # With neither a new id nor a new index, a second call shows only by starting after a whole one.
        if call is None or (name and arguments.startswith("{") and _is_whole(call)):
            self._calls.append(call := _PartialCall(id))
        if id:
            self._by_id[id] = call
        if index is not None:
            self._by_index[index] = call
        if name != call.name:
            call.name += name
        if arguments:
            call.arguments.append(arguments)
        if fragment.get("extra_content"):
            call.provider_data["extra_content"] = fragment["extra_content"]

    def _call_continued_by(self, id: str, index: int | None) -> _PartialCall | None:
        """Servers omit or reuse `index`, and omit or repeat `id`."""
        if index is None:
            return self._by_id.get(id) if id else next(reversed(self._calls), None)
        call = self._by_index.get(index)
        return self._by_id.get(id) if call and id and id != call.id else call


def _is_whole(call: _PartialCall) -> bool:
    return bool(call.arguments) and call.whole(call.id).invalid_args is None


def _decode_usage(usage: Mapping[str, Any]) -> Usage:
    prompt, total = usage.get("prompt_tokens") or 0, usage.get("total_tokens")
    return Usage(
        input_tokens=prompt,
        # Some providers leave reasoning out of completion_tokens, but none leaves it out of the total.
        output_tokens=total - prompt if total else usage.get("completion_tokens") or 0,
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


_QUOTA = re.compile(r"insufficient_quota|credit_balance_exhausted|billing_not_active|_spend_limit_exceeded")
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
)
_FILTERED = re.compile(r"content_filter|content_policy_violation")


def decode_error(
    body: object,
    source: str = "The model",
    *,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    key: str | None = None,
) -> errors.ModelError:
    """The error for a failed response or an error chunk. Its message is one line, and never holds `key`."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, Mapping):
        body = body.get("error") or body
    details: Mapping[str, Any] = body if isinstance(body, Mapping) else {"message": body}
    text = str(details.get("message") or details.get("detail") or "")
    codes = f"{details.get('type')} {details.get('code')}"
    if status is None and isinstance(details.get("code"), int):
        status = details["code"]
    said = _one_line(_without_key(text, key)) if not text.lstrip().startswith("<") else ""  # Not a web page.
    cause = ": ".join(filter(None, [f"HTTP {status}" if status else "", said]))
    cause = f" ({cause})" if cause else ""

    if status == 402 or _QUOTA.search(codes):
        return errors.QuotaError(
            f"{source} says that the quota is spent{cause}. Check the account's billing."
        )
    if _FILTERED.search(codes):
        return errors.RefusedError(f"{source} refused the request{cause}.")
    if status in (401, 403) or "invalid_api_key" in codes:
        return errors.AuthenticationError(f"{source} refused the API key{cause}.")
    if status == 429 or "rate_limit" in codes:
        wait = _retry_after(headers or {})
        when = "later" if wait is None else f"in {wait:g} s"
        return errors.RateLimitError(
            f"{source} is limiting requests{cause}. Try again {when}.", retry_after=wait
        )
    if _TOO_LONG.search(f"{codes} {text}"):
        return errors.ContextTooLongError(
            f"{source} cannot take a conversation this long{cause}. Shorten it, or start a new one."
        )
    if status == 408 or (status or 0) >= 500 or "server_error" in codes or "overloaded" in codes:
        return errors.UnavailableError(f"{source} failed{cause}. Try again later.")
    return errors.ModelError(f"{source} rejected the request{cause}.")


def _without_key(text: str, key: str | None) -> str:
    """Hide the key, and any word that shows a long piece of it or its masked form."""
    if not key:
        return text
    size = min(len(key), 8)
    pieces = {key[start : start + size] for start in range(len(key) - size + 1)}
    words = text.replace(key, "***").split(maxsplit=200)[:200]
    return " ".join("***" if "***" in word or any(p in word for p in pieces) else word for word in words)


def _one_line(text: str, limit: int = 300) -> str:
    line = "".join(filter(str.isprintable, " ".join(text[: 4 * limit].split())))
    return line if len(line) <= limit else f"{line[:limit]}..."


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    values = {name.lower(): value.strip() for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", values.get(name, "")):
            return float(values[name]) / per_second
    try:
        return max(round(parsedate_to_datetime(values["retry-after"]).timestamp() - time.time()), 0)
    except (KeyError, ValueError):
        return None
